"""Operators whose plain form does far more work than they need, or does it in one workgroup."""

import math
import re

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from e2e.harness import Case, Together, as_array, assert_matches, check, eager, exported, load
from vkc._cli import run_cli


def with_ties(*shape):
    values = torch.randint(-300, 300, shape) / 4
    values.view(-1)[torch.randperm(values.numel())[:9]] = torch.tensor(
        [math.nan, math.inf, -math.inf] * 3
    )
    return values


def stable_topk(x, k):
    """PyTorch leaves the order of equal elements open in topk itself."""
    values, positions = x.sort(stable=True, descending=True)
    return values[..., :k], positions[..., :k]


def upsampled(conv, x, factor=2):
    return conv(F.interpolate(x, scale_factor=factor)).relu()


def transposed(layer, *shape):
    return Case(lambda conv, x: conv(x).relu(), torch.randn(shape), layers=[layer])


def test_long_sorts():
    check(
        {
            "sort": Case(lambda x: x.sort(dim=0, stable=True), with_ties(2501, 2)),
            "slice of a sort": Case(lambda x: stable_topk(x, 37), with_ties(9001)),
            "topk": Case(lambda x: x.topk(300), torch.randperm(8400).float()),
        }
    )


def test_long_rows():
    n = 40_003
    masked = torch.randn(2, n).masked_fill(torch.arange(n) < 3000, -math.inf)
    check(
        {
            "softmax": Case(lambda x: (x.softmax(1) * n, x.log_softmax(1)), masked),
            "cumsum": Case(lambda x: x.cumsum(0), torch.randint(-9, 9, (n, 2))),
            "group norm": Case(
                lambda norm, x: norm(x), torch.randn(1, 8, 97, 101) + 3, layers=[nn.GroupNorm(2, 8)]
            ),
        }
    )


def test_searches():
    edges = torch.randint(99, (2, 77)).float()
    counts = torch.randint(4, (50,))
    total = int(counts.sum())
    check(
        {
            "sorter": Case(
                lambda e, x, order: torch.searchsorted(e, x, right=True, sorter=order),
                edges,
                torch.randint(-2, 102, (2, 30)).float(),
                edges.argsort(),
            ),
            "repeats": Case(
                lambda x, n: x.repeat_interleave(n, output_size=total), torch.randn(50), counts
            ),
        }
    )


def test_phases():
    check(
        {
            "even": transposed(nn.ConvTranspose2d(8, 8, 4, 2, 1), 1, 8, 5, 6),
            "uneven": transposed(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), 2, 4, 5, 3),
            "gaps": transposed(nn.ConvTranspose1d(3, 2, 2, 5, 1, 3), 1, 3, 7),
            "dilated": transposed(nn.ConvTranspose2d(3, 5, 4, (3, 2), 2, dilation=2), 1, 3, 4, 5),
            "fold": Case(
                lambda x: F.fold(x, (11, 12), (5, 3), (1, 2), 1, (3, 3)), torch.randn(30, 12)
            ),
            "doubled": Case(upsampled, torch.randn(1, 8, 7, 9), layers=[nn.Conv2d(8, 8, 3, 1, 1)]),
            "by four": Case(
                lambda conv, x: upsampled(conv, x, 4),
                torch.randn(1, 4, 21),
                layers=[nn.Conv1d(4, 5, 7, padding=3)],
            ),
        }
    )


def crowded(count, groups):
    """One group spans many blocks, and some are empty."""
    return torch.randint(-groups, groups - 2, (count,)).clamp(min=3)


def test_long_scatters():
    n = 3001
    index = crowded(n, 40)
    check(
        {
            "index_add": Case(
                lambda x, i, y: x.index_add(0, i, y),
                torch.randn(40, 5),
                index,
                torch.randint(-9, 9, (n, 5)) / 8,
            ),
            "last wins": Case(
                lambda x, i, y: x.scatter(1, i, y),
                torch.randn(2, 40),
                torch.stack([index, index.flip(0)]),
                torch.randn(2, n),
            ),
        }
    )


@pytest.mark.full
def test_dynamic_sizes():
    def body(conv, x, i, picture):
        total = torch.zeros(50).index_add(0, i, x)
        peaks = torch.zeros(50).scatter_reduce(0, i, x, "amax")
        order = x.sort(stable=True)
        found = torch.searchsorted(order.values, x)
        rows = x.cumsum(0), x.softmax(0) * 1000, F.layer_norm(x, x.shape)
        return total, peaks, order, found, stable_topk(x, 3), rows, conv(picture)

    def inputs(n):
        return torch.randint(-8, 8, (n,)) / 2, crowded(n, 50), torch.randn(1, 4, 2 + n % 7, 3)

    model = Case(body, layers=[nn.ConvTranspose2d(4, 4, (3, 4), 2, 1)])
    n, rows = Dim("n", min=4, max=200_000), Dim("rows", min=2, max=9)
    with exported(model, inputs(9), (({0: n}, {0: n}, {2: rows}),)) as graph:
        run = load(graph)
        for size in 4, 513, 4096, 70_001:
            given = inputs(size)
            assert_matches(run(*map(as_array, given)), eager(model, given))


def planned(case):
    """Each dispatch's primitive, its results, the steps for each, and the loads in a step."""
    with exported(case, case.inputs) as graph:
        text = run_cli("opt", str(graph), "--passes=all")
    pattern = r"= (?!input|constant)(\w+) \w+\[([\d, ]*)\](?: over \[([\d, ]*)\])?(.*)"
    for primitive, shape, inner, rest in re.findall(pattern, text):
        results, steps = (math.prod(map(int, re.findall(r"\d+", s))) for s in (shape, inner))
        if primitive == "sort":
            levels = math.log2(int(shape.split(",")[int(re.search(r"axes=\[(\d+)", rest)[1])]))
            steps = levels * (levels + 1) / 2
        loads = set(re.findall(r"%[\w.]+(?:\[[^\]]*\])?", rest))
        yield primitive, 1 if primitive == "scatter" else results, steps, max(len(loads), 1)


GROWING = {
    "sort": lambda n: Case(torch.sort, torch.zeros(n)),
    "topk": lambda n: Case(lambda x: x.topk(50), torch.zeros(n)),
    "searchsorted": lambda n: Case(torch.searchsorted, torch.zeros(n), torch.zeros(n)),
    "repeat_interleave": lambda n: Case(
        lambda x: x.repeat_interleave(x, output_size=n), torch.ones(n, dtype=torch.int32)
    ),
    "rows": lambda n: Case(lambda x: (x.softmax(0), x.cumsum(0)), torch.zeros(n)),
    "index_add": lambda n: Case(
        lambda x, i, y: x.index_add(0, i, y),
        torch.zeros(n // 20, 16),
        torch.zeros(n, dtype=torch.long),
        torch.zeros(n, 16),
    ),
    # The window and its stride grow, as those of an inverse STFT would.
    "fold": lambda n: Case(
        lambda x: F.fold(x, (1, n // 100 * 103), (1, n // 25), stride=(1, n // 100)),
        torch.zeros(n // 25, 100),
    ),
}


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_no_faster_than_n_log_n(name):
    small, large = 100_000, 1_000_000
    plans = [list(planned(GROWING[name](n))) for n in (small, large)]
    work = [sum(math.prod(dispatch[1:]) for dispatch in plan) for plan in plans]
    assert work[0] >= small
    assert work[1] / work[0] <= large * math.log(large) / (small * math.log(small))


def test_windows_multiply_only_what_they_need():
    layers = [
        transposed(nn.ConvTranspose1d(16, 8, 16, 8, 4), 1, 16, 50),
        transposed(nn.ConvTranspose2d(16, 8, 3, 2, 1, 1), 1, 16, 9, 9),
        Case(upsampled, torch.zeros(1, 16, 9, 9), layers=[nn.Conv2d(16, 8, 3, 1, 1)]),
    ]
    products = sum(
        results * steps for kind, results, steps, _ in planned(Together(layers)) if kind != "map"
    )
    assert products == 16 * 8 * (50 * 16 + 81 * 9 + 18 * 18 * 4)
