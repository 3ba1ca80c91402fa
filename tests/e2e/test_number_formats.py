"""Bit casts, special functions, histograms and fake quantisation."""

import math

import torch
import torch.ao.quantization.fx._decomposed  # Defines quantized_decomposed.
from torch import special

from e2e.harness import Case, check

INF, NAN = math.inf, math.nan


def test_bit_casts():
    floats = torch.tensor([[1.5, -0.0, 3e-7, -INF], [65504, -2.7e-5, 1e-30, 7]])
    every_half = torch.arange(-(2**15), 2**15, 7).short()

    def from_floats(x):
        types = (torch.int32, torch.uint8, torch.int16)
        halves = [x.to(t).view(torch.int16) for t in (torch.float16, torch.bfloat16)]
        return [x.view(t) for t in types], halves, x.view(torch.int64) >> 40

    def from_bytes(x):
        return x.view(torch.int8), x.view(torch.int32), (x.long() - 9).view(torch.int16)

    cases = {
        "floats": Case(from_floats, floats),
        "bytes": Case(from_bytes, torch.randint(256, (2, 8), dtype=torch.uint8)),
        "halves": Case(lambda x: x.view(torch.float16).float() * 1e5, every_half),
        "exponent": Case(lambda x: (x << 23).view(torch.float32), torch.arange(1, 255).int()),
    }
    check(cases)


def test_bits_are_not_taken_from_halves():
    case = Case(
        lambda x: x.cumsum(1).amax(0).view(torch.int32), torch.randint(999, (3, 5)) / 1024 + 9
    )
    check({"mantissa": case}, [{"precision": "fp16"}])


def test_special_functions():
    x = torch.cat([torch.linspace(-9.03, 30, 300), torch.tensor([-3, 0, 1e-6, 1, 2, 80, NAN])])
    within = torch.cat([torch.linspace(-1, 1, 99), 1 - 0.1 ** torch.arange(8.0), x[:1]])
    functions = (torch.erfc, torch.lgamma, torch.digamma, torch.i0, torch.special.i0e)
    cases = {function.__name__: Case(function, x) for function in functions}
    cases["far tail"] = Case(lambda x: x.erfc().log(), torch.linspace(1, 9, 30))
    check(cases | {"erfinv": Case(torch.erfinv, within)})


def test_tails_keep_their_digits():
    x = torch.cat([torch.linspace(-40, 40, 201), torch.tensor([1e-6, 1e9, -1e9, INF, -INF, NAN])])
    p = torch.cat([torch.linspace(0, 1, 41), 0.1 ** torch.arange(37.0), torch.tensor([-1, 2, NAN])])
    cases = {name: Case(getattr(special, name), x) for name in ("erfcx", "log_ndtr", "i1", "i1e")}
    cases["ndtri"] = Case(special.ndtri, p)
    cases["logit"] = Case(lambda p: (p.logit(), p.logit(0.01)), p)
    cases["logcumsumexp"] = Case(
        lambda x: x.logcumsumexp(1), torch.tensor([[-INF, -INF, -300, -299, 0, 500, 500, INF, 1]])
    )
    check(cases)


def test_histograms():
    cases = {
        "whole numbers": Case(lambda x: x.histc(7, 0, 6), torch.randint(-1, 9, (5, 9)).float()),
        "own range": Case(lambda x: (x.histc(5), x[:1].histc(4)), torch.randn(99)),
    }
    check(cases)


def test_quantised_graphs():
    q = torch.ops.quantized_decomposed

    def fake(x, scales, zeros):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.05, 3, -16, 15),
            torch.fake_quantize_per_tensor_affine(x, scales[:1], zeros[:1], 0, 255),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7),
            q.quantize_per_channel(x, scales, zeros, 1, -128, 127, torch.int8),
            q.quantize_per_tensor(x, 1e-4, 5, -32767, 32767, torch.int16),
        )

    def dynamic(x):
        choices = (q.choose_qparams.tensor, q.choose_qparams_symmetric.tensor)
        return [choose(x, 0, 255, 1e-5, torch.uint8) for choose in choices]

    x = 2 * torch.randn(5, 3, 4)
    scales, zeros = torch.tensor([0.1, 0.03, 0.5]), torch.tensor([4, 0, -2], dtype=torch.int32)
    check({"fake": Case(fake, x, scales, zeros), "dynamic": Case(dynamic, x)})


def test_activations_by_token_and_weights_by_group():
    q, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)

    def body(layer, x):
        how = q.choose_qparams_per_token_asymmetric(x, torch.int8)
        x = q.dequantize_per_token(q.quantize_per_token(x, *how, *limits), *how, *limits, x.dtype)
        groups = layer.scales, layer.zeros, -8, 7, torch.int8, 8
        weight = q.dequantize_per_channel_group(layer.levels, *groups, x.dtype)
        return (
            x @ weight.T,
            torch.zeros(2, 3, 1).copy_(q.choose_qparams_per_token(x, torch.int8)[0]),
            q.quantize_per_channel_group(x[0], *groups),
        )

    layer = torch.nn.Module()
    layer.levels = torch.randint(-8, 8, (3, 16), dtype=torch.int8)
    layer.scales, layer.zeros = torch.rand(3, 2), torch.randint(-2, 3, (3, 2))
    x = torch.randn(2, 3, 16) + torch.tensor([[-4], [0], [4]])
    check({"8da4w": Case(body, x, layers=[layer])})
