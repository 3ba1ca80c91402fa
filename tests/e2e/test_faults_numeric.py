"""Kinds of numerical fault that GPU engines are known for, each over shapes, axes and types."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F

from e2e.harness import Case, check

INF, NAN = math.inf, math.nan
BOTH_PRECISIONS = ({}, {"precision": "fp16"})


def test_activations_saturate_and_stay_finite():
    x = torch.tensor([-3e4, -1e4, -95, -44.5, -14, -1e-3, 0, 1e-3, 14, 44.5, 95, 1e4, 3e4])
    functions = {
        "gelu": F.gelu,
        "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
        "tanh": torch.tanh,
        "sigmoid": torch.sigmoid,
        "silu": F.silu,
        "mish": F.mish,
        "elu": F.elu,
        "softplus": F.softplus,
        "log_sigmoid": F.logsigmoid,
        "erf": torch.erf,
        "asinh": torch.asinh,
        "atan": torch.atan,
    }
    check({name: Case(function, x) for name, function in functions.items()}, BOTH_PRECISIONS)


def test_the_driver_does_not_rearrange_sums():
    near_a_million = torch.arange(-4, 5) / 16 + 1e6
    magic = 1.5 * 2**23
    cases = {
        "distributed": Case(lambda x: (x - 1e6) * 0.01, near_a_million),
        "constants cancelled": Case(lambda x: (x + magic) - magic, torch.randn(9) * 4),
        "terms cancelled": Case(lambda x, y: (x + y) - y, torch.randn(9), near_a_million),
    }
    check(cases, [{}, {"target": "portable"}])


def test_hardshrink():
    check({"at the threshold": Case(F.hardshrink, torch.tensor([-0.5, 0.4, 0.6, math.nan]))})


def test_functions_at_the_edges_of_their_domains():
    x = torch.tensor([-INF, -1e30, -89, -2, -1, -1e-20, -0.0, 0, 1e-20, 1, 2, 89, 1e30, INF, NAN])
    names = "sqrt rsqrt log log2 log1p exp expm1 sinh cosh asin acos acosh atanh reciprocal sign"
    cases = {name: Case(getattr(torch, name), x) for name in names.split()}
    cases["trigonometry"] = Case(
        lambda x: (x.sin(), x.cos()), torch.tensor([-9e4, -1234.5, 100.25, 8191.0, INF, NAN])
    )
    cases["propagation"] = Case(
        lambda x: (x.relu(), x.clamp(-1, 1), x.maximum(x.flip(0)), x.amax(), x * 0, x.isinf()), x
    )
    check(cases)


def test_softmax_survives_large_and_masked_scores():
    cases = {}
    for shape, dim in [((3, 5), -1), ((5, 3), 0), ((2, 67, 3), 1), ((2, 301), 1)]:
        x = torch.randn(shape) * 60
        mask = torch.arange(x.numel()).reshape(shape) % 2 == 1
        cases[f"{shape} {dim}"] = Case(
            lambda x, mask, dim=dim: (
                x.softmax(dim),
                x.log_softmax(dim),
                x.logsumexp(dim),
                x.masked_fill(mask, -INF).softmax(dim),
                (x / 60 + torch.where(mask, torch.finfo(torch.float32).min, 0)).softmax(dim),
            ),
            x,
            mask,
        )
    cases["no score"] = Case(lambda x: x.softmax(-1), torch.full((2, 3), -INF))
    check(cases)


def test_attention_with_large_scores_and_masks():
    attend = F.scaled_dot_product_attention
    cases = {}
    for queries, keys, width in [(3, 3, 16), (1, 37, 6), (19, 7, 32)]:
        q, k = torch.full((2, 4, queries, width), 8.0), torch.full((2, 4, keys, width), 8.0)
        v, mask = torch.randn(2, 4, keys, 5), torch.rand(2, 1, queries, keys) < 0.6
        mask[0, 0, 0] = False
        cases[f"large {queries}x{keys}"] = Case(attend, q, k, v)
        cases[f"masked {queries}x{keys}"] = Case(
            lambda q, k, v, mask: (
                attend(q, k, v, mask),
                attend(q, k, v, mask.float() * 3, scale=0.5),
                attend(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True),
            ),
            torch.randn_like(q),
            torch.randn_like(k),
            v,
            mask,
        )
    check(cases, BOTH_PRECISIONS)


def test_squares_do_not_overflow_half_precision():
    def spelled_out_layer_norm(x, dim):
        centred = x - x.mean(dim, True)
        return centred / (centred.pow(2).mean(dim, True) + 1e-5).sqrt()

    cases = {}
    for shape, dim in [((2, 96), -1), ((37, 3), 0), ((2, 7, 5), 1)]:
        x = 900 * (torch.arange(math.prod(shape)).reshape(shape) % 11 == 0)
        cases[f"{shape} {dim}"] = Case(
            lambda x, dim=dim: (
                spelled_out_layer_norm(x, dim),
                x * (x.pow(2).mean(dim, True) + 1e-6).rsqrt(),
                F.layer_norm(x, x.shape[-1:]),
                F.rms_norm(x, x.shape[-1:]),
                F.normalize(x, dim=dim),
                x.std(dim),
                x / (x.square().sum(dim, True) + 1),
            ),
            x.float(),
        )
    check(cases, BOTH_PRECISIONS)


def test_powers_of_negative_bases():
    pairs = torch.cartesian_prod(
        torch.tensor([-3, -2, -1, -0.5, 0, 1, 2.5, INF]), torch.tensor([-3, -1, 0, 0.5, 2, 3, 4])
    )
    whole = torch.cartesian_prod(torch.tensor([-3, -1, 0, 1, 2]), torch.tensor([-3, -2, 0, 1, 5]))
    exponents = (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 5, 1.5)
    check(
        {
            "tensors": Case(torch.pow, *pairs.unbind(1)),
            "numbers": Case(lambda x: [x.pow(e) for e in exponents], pairs[:, 0]),
            "base": Case(lambda e: (-2.0) ** e, pairs[:, 1]),
            "int64": Case(torch.pow, *whole.unbind(1)),
            "int32": Case(torch.pow, *whole.int().unbind(1)),
        }
    )


def test_signs_of_quotients_and_remainders():
    pairs = torch.cartesian_prod(torch.tensor([-7, -6, -1, 0, 5, 7]), torch.tensor([-3, -2, 2, 4]))

    def divide(a, b):
        rounded = [torch.div(a, b, rounding_mode=mode) for mode in (None, "trunc", "floor")]
        return *rounded, a % b, a.fmod(b), a // -2, a % -4

    dtypes = (torch.float32, torch.int64, torch.int32, torch.int8)
    check({str(dtype): Case(divide, *pairs.to(dtype).unbind(1)) for dtype in dtypes})


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
def test_the_first_of_ties_wins(dtype):
    cases = {}
    for length, dim in itertools.product((3, 301), (0, 1)):
        x = torch.full((2, length), -4, dtype=dtype)
        x[:, [length // 3, length // 2, length - 1]] = -2
        cases[f"{length} {dim}"] = Case(
            lambda x, dim=dim: (x.argmax(dim), (-x).argmin(dim), x.max(dim), x.argmax()),
            x.movedim(1, dim).contiguous(),
        )
    x = torch.tensor([[1, NAN, 5, NAN, 5], [2, 7, 7, 0, 0]]).nan_to_num(
        NAN if dtype.is_floating_point else 3
    )
    cases["orders"] = Case(
        lambda x: (x.argmax(1), x.argmin(1), x.sort(stable=True, descending=True), x.cummax(1)),
        x.to(dtype),
    )
    check(cases)


INTEGER_OPERATORS = [
    lambda a, b: -a,
    lambda a, b: a.abs(),
    lambda a, b: ~a,
    lambda a, b: a * -1,
    lambda a, b: 0 - a,
    lambda a, b: a.clamp(-7, 9),
    lambda a, b: a.clamp(min=0),
    lambda a, b: a >> 2,
    lambda a, b: a // -3,
    lambda a, b: a % 5,
    lambda a, b: a.flip(1),
    lambda a, b: a.amin(1, keepdim=True) + b,
    lambda a, b: torch.maximum(-a, -b),
    lambda a, b: torch.minimum(-a, -b),
    lambda a, b: torch.where(a < b, -a, b),
    *(torch.add, torch.sub, torch.bitwise_xor, torch.minimum, torch.maximum),
]


def integer_expression(seed):
    def body(*values):
        choose = random.Random(seed).choice

        def tree(depth):
            if depth == 0:
                return choose(values)
            return choose(INTEGER_OPERATORS)(tree(depth - 1), tree(choose([0, depth - 1])))

        return tree(3)

    return Case(body, *torch.randint(-40, 40, (3, 5, 3), dtype=torch.int32))


def test_integer_operators_compose():
    """Drivers go wrong where they make one instruction of several."""
    check({f"seed {seed}": integer_expression(seed) for seed in range(40)})


def test_an_integer_linspace_truncates_its_ends_first():
    ranges = [(4.3, -3, 50), (-2.7, 9.9, 8), (0, 49, 50), (1.5, 7, 1)]
    check(
        {
            f"{ends} {dtype}": Case(
                lambda x, ends=ends: x + torch.linspace(*ends, dtype=x.dtype),
                torch.zeros(1, dtype=dtype),
            )
            for ends, dtype in itertools.product(ranges, (torch.int64, torch.float32))
        }
    )


def test_promotion_and_narrow_types():
    small = torch.tensor([0, 1, 100, 200, 255], dtype=torch.uint8)
    signed, flags = small.to(torch.int8), small > 50
    halves = torch.tensor([0.1, -2.5, 1000.3, 3.5, 0.3])
    check(
        {
            "wrapping": Case(
                lambda u, s: (u + u, u * 3, -u, ~u, s + s, s * s, s.abs()), small, signed
            ),
            "mixed": Case(
                lambda u, s, f: (u + s, u / 2, f + f, f * 2.5, f + s, u > s), small, signed, flags
            ),
            "sums": Case(lambda u, f: (u.sum(), f.sum(), f.cumsum(0), u.amax()), small, flags),
            "casts": Case(
                lambda x: (x.int(), x.bool(), x.half().float(), x.bfloat16().float(), x.round()),
                halves,
            ),
            "compared": Case(
                lambda h, x: (h == 0.1, x.int() < 0.5, x.double() + 1), halves.half(), halves
            ),
        }
    )
