"""Bit casts, special functions, histograms and fake quantisation."""

import math

import torch
import torch.ao.quantization.fx._decomposed  # Defines quantized_decomposed.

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
