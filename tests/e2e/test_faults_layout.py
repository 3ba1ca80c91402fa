"""Kinds of fault in indexing, packing and fusion, each under several forced layouts."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from e2e.harness import Case, check

LAYOUTS = (
    {},
    {"storage": "texture", "packed_dim": "channels"},
    {"storage": "buffer", "packed_dim": "height"},
)


def ramp(*shape):
    """No two elements are alike and none is zero, so that a misplaced one shows."""
    return 1 + torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape)


def stored(x):
    """`x` itself, but as a reduction's result, which has to be stored in a packed layout."""
    return torch.stack([x, x]).amax(0)


def test_broadcasts_over_packed_lanes():
    whole = (2, 7, 3, 5)
    shapes = [(1, 1, 3, 5), (1, 7, 1, 1), (2, 1, 3, 1), (5,), ()]
    cases = {
        str(shape): Case(
            lambda a, b: (stored(a * stored(b) + 1).sum((1, 3)), stored(b).expand(whole) + 1),
            ramp(*whole),
            ramp(*shape),
        )
        for shape in shapes
    }
    check(cases, LAYOUTS)


def test_padding_of_every_axis_in_every_mode():
    x = ramp(2, 3, 5, 6)
    amounts = [(1, 2), (0, 0, 2, 1), (0, 0, 0, 0, 3, 0), (-1, 3, 1, -2, 0, 0, 1, 1)]
    cases = {
        str(pad): Case(lambda x, pad=pad: F.pad(stored(x), pad, value=7), x) for pad in amounts
    }
    for mode in ("reflect", "replicate", "circular"):
        cases[mode] = Case(lambda x, mode=mode: F.pad(stored(x), (1, 3, 2, 0), mode), x)
    check(cases, LAYOUTS)


def test_cat_and_split_at_odd_offsets():
    def rejoin(*parts, dim):
        return stored(torch.cat([stored(part) for part in parts], dim)).split([5, 2, 3], dim)

    cases = {}
    for dim, dtype in [(1, torch.float32), (2, torch.int32), (3, torch.float32)]:
        parts = [(ramp(2, n, 2, 5) * n).movedim(1, dim).to(dtype) for n in (3, 1, 6)]
        cases[f"{dim} {dtype}"] = Case(lambda *xs, dim=dim: rejoin(*xs, dim=dim), *parts)
    check(cases, LAYOUTS)


def test_more_inputs_than_bindings():
    tensors = [torch.randn(2, 3) for _ in range(37)]
    check(
        {
            "cat": Case(lambda *xs: torch.cat([*xs, xs[0]], 1), *tensors),
            "stack": Case(lambda *xs: torch.stack(xs).softmax(0), *tensors[:11]),
            "sum": Case(lambda *xs: sum(xs), *tensors[:13]),
        },
        ({}, {"target": "portable"}),
    )


def test_views_of_high_rank():
    def partition(x):
        return stored(x).view(1, 2, 3, 2, 5, 3).permute(0, 1, 3, 2, 4, 5).reshape(4, 15, 3) + 1

    check(
        {
            "windows": Case(partition, ramp(1, 6, 10, 3)),
            "shifted": Case(lambda x: partition(x.roll((-1, -2), (1, 2))), ramp(1, 6, 10, 3)),
            "shuffles": Case(
                lambda x: F.pixel_shuffle(F.channel_shuffle(stored(x), 3), 2), ramp(1, 12, 3, 5)
            ),
            "rank 8": Case(
                lambda x: x.permute(7, 5, 3, 1, 6, 4, 2, 0).sum(2).flip(1),
                ramp(2, 1, 3, 2, 1, 3, 2, 5),
            ),
            "strided": Case(lambda x: x.t()[1:].as_strided((2, 3), (1, 4)), ramp(5, 4)),
        },
        LAYOUTS,
    )


def test_convolutions_with_odd_geometry():
    layers = {
        "depthwise stride": (nn.Conv2d(6, 6, 3, 2, 1, 1, 6), (1, 6, 13, 11)),
        "depthwise dilation": (nn.Conv2d(6, 6, 3, 1, 2, 2, 6), (1, 6, 13, 11)),
        "depthwise multiplier": (nn.Conv2d(3, 9, (3, 2), (1, 3), (0, 1), (2, 1), 3), (2, 3, 9, 8)),
        "grouped": (nn.Conv2d(10, 6, 3, groups=2), (1, 10, 5, 7)),
        "transposed groups": (nn.ConvTranspose2d(14, 6, 3, stride=2, groups=2), (1, 14, 4, 5)),
        "transposed 1-D": (nn.ConvTranspose1d(3, 5, 4, 3, 2, 1, dilation=2), (2, 3, 7)),
        "transposed 3-D": (nn.ConvTranspose3d(2, 3, 2, 2), (1, 2, 2, 3, 2)),
        "valid": (nn.Conv2d(3, 5, 4, 4, padding="valid"), (1, 3, 12, 12)),
        "same": (nn.Conv2d(3, 5, 4, padding="same"), (1, 3, 12, 12)),
        "reflected 1-D": (nn.Conv1d(5, 3, 3, padding=2, padding_mode="reflect"), (5, 9)),
        "3-D": (nn.Conv3d(3, 5, (2, 3, 1), (1, 2, 1), 1, bias=False), (2, 3, 3, 5, 4)),
    }
    cases = {
        name: Case(lambda layer, x: layer(x), torch.randn(shape), layers=[layer])
        for name, (layer, shape) in layers.items()
    }
    check(cases, (*LAYOUTS[:2], {"precision": "fp16"}))


def test_negative_and_omitted_arguments():
    calls = {
        "pool": lambda x: (
            F.avg_pool1d(x, 2),
            F.max_pool2d(x, 2),
            F.max_pool1d(x, 3, ceil_mode=True),
        ),
        "squeeze": lambda x: (
            x[..., :1].squeeze(-1),
            x[:1].squeeze(),
            x.squeeze(1),
            x.unsqueeze(-2),
        ),
        "reduce": lambda x: (
            x.amax(),
            x.sum(()),
            x.mean((-1, -3)),
            x.var(),
            x.argmin(keepdim=True),
        ),
        "norm": lambda x: (F.layer_norm(x, (11,)), F.group_norm(x, 1), F.instance_norm(x)),
        "slice": lambda x: (
            x[:, -3:],
            x[..., -99:99:4],
            x[:, 4:2],
            x[-1, :, -2],
            x.narrow(-1, -4, 3),
        ),
        "clamp": lambda x: (x.clamp(min=0.1), x.clamp(max=-0.1), x.clamp(1, -1)),
    }
    check({name: Case(call, torch.randn(2, 5, 11)) for name, call in calls.items()})


def test_reductions_with_few_outputs():
    cases = {
        f"{shape} {dim}": Case(
            lambda x, dim=dim: (x.sum(dim, True), x.softmax(dim), x.var(dim), (-x.abs()).amax(dim)),
            torch.randn(shape),
        )
        for shape, dim in [((1, 77), 1), ((3, 130), 1), ((1031, 2), 0), ((1, 5, 1), 1)]
    }
    check(cases, LAYOUTS[:2])


def test_tensors_past_the_limits_of_textures_and_dispatches():
    ids = torch.tensor([[3, 2049, 16383, 16384, 20010]])
    check(
        {
            "tall table": Case(lambda table, i: table(i), ids, layers=[nn.Embedding(20011, 6)]),
            "wide gather": Case(lambda x, i: stored(x)[:, i], torch.randn(2, 20011), ids),
            "many rows": Case(lambda x: (x.softmax(-1), x.amax(-1)), torch.randn(70001, 3)),
        },
        LAYOUTS[:2],
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_tensors_without_dimensions_or_elements(dtype):
    x, scalar = ramp(2, 3).to(dtype), torch.tensor(3, dtype=dtype)
    cases = {
        "to rank 0": Case(lambda x: (x.sum() * x.min(), x[1, 2], x.argmax()), x),
        "from rank 0": Case(
            lambda s, x: (s * x, s.sum(0), s.cumsum(0), s[None], s.sort()), scalar, x
        ),
    }
    for shape in [(2, 0), (0, 3)]:
        dim = shape.index(0)
        cases[str(shape)] = Case(
            lambda x, e, dim=dim: (
                torch.cat([e, x], dim),
                torch.where(e > 0, e, -e),
                e.sum(dim),
                e.prod(dim),
                e.float().mean(),
                e.any(),
                e @ e.t(),
            ),
            x,
            torch.empty(shape, dtype=dtype),
        )
    check(cases)


def test_results_that_share_a_tensor():
    def repeats(layer, x):
        y = x.sigmoid()
        return y, y, y.reshape(5, 3), y.t(), x, x, layer.weight, y[1]

    check({"all": Case(repeats, torch.randn(3, 5), layers=[nn.Linear(2, 3)])}, LAYOUTS[:2])


def test_fusion_keeps_what_a_second_consumer_needs():
    producers = {
        "conv": (nn.Conv2d(3, 5, 1), (1, 3, 6, 6)),
        "linear": (nn.Linear(7, 5), (3, 7)),
        "norm": (nn.LayerNorm(7), (3, 7)),
    }
    consumers = {
        "twice": lambda y: y.relu() - 2 * y,
        "returned": lambda y: (y.relu(), y),
        "moved": lambda y: y.relu() + y.flip(-1),
    }
    cases = {
        f"{p} {c}": Case(
            lambda layer, x, c=c: consumers[c](layer(x)),
            torch.randn(producers[p][1]),
            layers=[producers[p][0]],
        )
        for p, c in itertools.product(producers, consumers)
    }
    check(cases)
