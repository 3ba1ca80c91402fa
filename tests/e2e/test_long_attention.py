"""Attention whose keys are shared among workgroups, or lie in a sliding window."""

import math

import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F

from e2e.harness import (
    FP16,
    FP32,
    Case,
    as_array,
    assert_matches,
    build,
    dispatches,
    eager,
    exported,
    load,
)

CACHE = 4096


def attend(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def flops_of_attention(graph):
    return [d["flops"] for d in dispatches(graph) if "attention" in d["kernel"]]


@pytest.mark.parametrize(
    "flags", [{}, pytest.param({"precision": "fp16", "target": "mali"}, marks=pytest.mark.full)]
)
def test_decoding_splits_the_live_keys(flags):
    def step(q, k, v, bias, position):
        last = position.item()
        torch._check(last >= 0)
        torch._check(last < CACHE)
        keys = torch.arange(CACHE)[None]
        window = (keys <= last) & (keys > last - 1500)
        return attend(q, k, v, bias.masked_fill(keys > last, -math.inf)), attend(q, k, v, window)

    # One head sees nothing, one misses whole parts, and one has only the lowest scores.
    bias = torch.randn(8, 1, CACHE)
    bias[0], bias[1, :, :700], bias[2] = -math.inf, -math.inf, torch.finfo(torch.float32).min
    tensors = torch.randn(1, 8, 1, 32), *torch.randn(2, 1, 2, CACHE, 32), bias
    model = Case(step)
    with exported(model, (*tensors, torch.tensor(9))) as graph:
        run = load(graph, **flags)
        assert sum(d["kernel"].startswith("2 dots") for d in dispatches(graph)) == 2
        for position in 0, 255, 256, 2000, CACHE - 1:
            inputs = *tensors, torch.tensor(position)
            actual = run(*map(as_array, inputs))
            assert_matches(actual, eager(model, inputs), FP16 if flags else FP32)


def test_a_window_reads_only_the_keys_that_it_spans():
    def encode(q, k, v, real):
        at = torch.arange(q.shape[2])
        return attend(q, k, v, ((at[:, None] - at).abs() <= 20) & real)

    def inputs(n):
        return *torch.randn(3, 1, 2, n, 8), torch.arange(n) < n - 3

    model, n = Case(encode), Dim("n", min=4, max=512)
    with exported(model, inputs(9), (({2: n}, {2: n}, {2: n}, {0: n}),)) as graph:
        run = load(graph)
        assert flops_of_attention(graph) == [2 * 2 * 512 * (41 + 15) * 16]
        for size in 5, 37, 512:
            given = inputs(size)
            assert_matches(run(*map(as_array, given)), eager(model, given))


def test_a_bias_of_two_tables_is_never_stored():
    def encode(q, k, v, down, across):
        return attend(q, k, v, (down[..., None] + across[..., None, :]).flatten(-2))

    inputs = *torch.randn(3, 1, 2, 576, 64), *torch.randn(2, 1, 2, 576, 24)
    model = Case(encode)
    with exported(model, inputs) as graph:
        actual = load(graph, target="mali")(*map(as_array, inputs))
        assert max(d["bytes"] for d in dispatches(graph)) < 2 * 576 * 576 * 4
    assert_matches(actual, eager(model, inputs))


def test_keys_far_from_the_first_ones_on_matrix_units(tmp_path):
    """Late blocks are weighed by the maximum of earlier ones, unless they hold such a key."""
    q, k, v = torch.rand(1, 6, 16, 16), torch.randn(1, 6, 200, 16), torch.randn(1, 6, 200, 16)
    case = Case(F.scaled_dot_product_attention, q, k, v)
    model = build(case, case.inputs, target="native", precision="fp16")
    for head, value in enumerate([math.nan, math.inf, -math.inf, 40, -4000]):
        k[0, head, 170, 3] = value
    expected = ((q @ k.mT) / 4).softmax(-1) @ v
    assert expected[0, :, 0, 0].isnan().tolist() == [True] * 2 + [False] * 4
    assert_matches(model(q, k, v), [expected], FP16)
