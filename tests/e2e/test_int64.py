"""int64 is exact within a model, and an output that needs more than 32 bits fails the run."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, assert_matches, build, check, eager, evaluate, exported
from vkc._cli import run_cli

GREATEST, LEAST = torch.iinfo(torch.int64).max, torch.iinfo(torch.int64).min


def words(x):
    """All 64 bits, as outputs that fit."""
    return x >> 32, x.int()


def large(*shape):
    return torch.randint(-(2**31), 2**31, shape)


def test_sums_that_become_floats_or_small_again():
    bright = torch.randint(2**14, 2**15, (3, 150_000), dtype=torch.int16)
    group = torch.randint(0, 3, (50,))
    cases = {
        "mean": Case(lambda x: (x.sum() / x.numel(), x.sum() // x.numel()), bright),
        "brightest": Case(lambda x: (x.sum(1).argmax(), x.sum(1).max().float()), bright),
        "energy": Case(lambda x: (x[:, :99].long() ** 2).sum(1).double().sqrt(), bright),
        "cancelling": Case(lambda x: torch.cat([x, 1 - x.flip(0)]).sum(), large(700).abs()),
        "running": Case(lambda x: words(x.cumsum(1)), large(2, 37)),
        "grouped": Case(lambda x, i: words(x[:3].index_add(0, i, x)), large(50), group),
        "matrices": Case(lambda a, b: words(a @ b), large(3, 9), large(9, 2)),
        "pooled": Case(lambda x: F.avg_pool2d(x, 2), large(1, 4, 4)),
        "compared": Case(lambda x, y: (x + y > 0, x - y < y, (x + y) / 2), large(19), large(19)),
    }
    check(cases)


def test_arithmetic_beyond_32_bits():
    x, y = large(11), large(11)
    cases = {
        "hash": Case(lambda x: (x * 2654435761 % 1000003, (x * 6364136223846793005) >> 40), x),
        "low bits": Case(lambda x, y: ((x + y).int(), (x * y) & 0xFFFF), x, y),
        "milliseconds": Case(lambda x: (x * 1000 + 1_700_000_000_123) // 86_400_000, x),
        "packed": Case(lambda x: words((x[:, None] > x).long() @ 2 ** torch.arange(30, 41)), x),
        "from floats": Case(lambda x: words((x * 1e12).long()), torch.randn(9)),
        "product": Case(lambda x: words(x.cumprod(0)), torch.tensor([-70001, 90007, -3, 0])),
        "table": Case(lambda i: words(torch.tensor([3, 10**18 + 1, -(2**40)])[i]), x % 3),
        "scalar": Case(lambda x: (x == 2**32 + 5, x.int() == torch.tensor(2**32 + 5)), x * 0 + 5),
    }
    check(cases)


@pytest.mark.parametrize(
    "sentinel", [GREATEST, *(pytest.param(n, marks=pytest.mark.full) for n in (LEAST, 10**18 + 1))]
)
def test_a_sentinel(sentinel):
    x, hide = torch.randint(-9, 9, (3, 7)), torch.rand(3, 7) < 0.5
    hide[0], hide[1], x[1, 2] = True, False, 2**31 - 1

    def scattered(y):
        reduce = "amin" if sentinel > 0 else "amax"
        places = (torch.arange(7) % 3).expand(3, 7)
        start = torch.full((3, 4), sentinel)
        return [start.scatter_reduce(1, places, y, reduce, include_self=s) for s in (True, False)]

    def uses(x, hide):
        y = x.masked_fill(hide, sentinel)
        wide = [y.amin(1), y.amax(1), y.sort(1)[0], y.cummin(1)[0], *scattered(y)]
        exact = [y.argmin(1), y.argsort(dim=1, descending=True, stable=True), y.cummax(1)[1]]
        tests = [y == sentinel, y < sentinel - sentinel // abs(sentinel), y.float()]
        return [words(z) for z in wide], exact, tests, y.clamp(-5, 5)

    check({"sentinel": Case(uses, x, hide)})


def test_products_of_sizes():
    case = Case(lambda x: (torch.arange(x.shape[0]) * 10**9 // 7).float() + x, torch.randn(5))
    model = build(case, case.inputs, {"inputs": ({0: Dim("n", max=512)},)})
    x = torch.randn(500)
    assert_matches(model(x), eager(case, (x,)))


class Totals(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor(0))
        self.register_buffer("least", torch.full((4,), GREATEST))

    def forward(self, x):
        before = self.least == GREATEST
        self.total += x.sum()
        self.least.copy_(torch.minimum(self.least, x))
        return words(self.total), before, self.least.clone()


def test_state_holds_64_bits():
    model, module = build(Totals().eval(), (large(4),)), Totals()
    for _ in range(6):
        x = large(4).abs()
        assert_matches(model(x), eager(module, (x,)))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x + x,
        lambda x: (-x - x).cumsum(0),
        lambda x: x.masked_fill(x > 9, GREATEST),
        lambda x: x.repeat(2).prod().float(),
    ],
)
def test_what_cannot_be_right_fails_the_run(body):
    case = Case(body, torch.tensor([1, 2]))
    model = build(case, case.inputs)
    with pytest.raises(vkc.Error, match=r"int64 result does not fit.*\(aten\..*\.py:\d+"):
        model(torch.tensor([2**30, 2**30]))
    assert_matches(model(*case.inputs), eager(case, case.inputs))


def test_known_bounds_need_no_check_and_no_second_word():
    def body(image, logits):
        best = logits.argmax(1) * 100 + (logits > 0).sum(1)
        return image.sum(), image.cumsum(0), best, (logits.sigmoid() * 255).long() ** 2

    case = Case(body, torch.zeros(99, dtype=torch.uint8), torch.randn(3, 5))
    with exported(case, case.inputs) as graph:
        before = run_cli("opt", str(graph), "--passes=eliminate_dead_code")
        after = run_cli("opt", str(graph), "--passes=narrow_integers")
    assert "map i64" in before
    assert after.count("\n") == before.count("\n")


def test_the_evaluator_has_64_bits():
    case = Case(lambda x: x * x - 1, large(5))
    with exported(case, case.inputs) as graph:
        assert_matches(evaluate(graph.read_bytes(), *case.inputs), eager(case, case.inputs))
