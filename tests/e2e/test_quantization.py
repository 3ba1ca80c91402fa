"""Quantised layers against dequantising first and then computing in PyTorch."""

import copy
import itertools
import json

import pytest
import torch
from torch import nn
from torch.export import Dim
from torchao import quantization as ao

from e2e.harness import FP16, Case, Together, assert_matches, dispatches, eager, exported, load
from this_gpu import native_with_dot_products
from vkc._cli import run_cli

ROWS = (1, 3, 129)
LAYOUTS = [
    {"storage": storage, "packed_dim": packed}
    for storage in ("buffer", "texture")
    for packed in ("width", "height", "channels")
]
SCHEMES = [("q8", None), *itertools.product(("q4", "dq8q4"), (32, 64, 128))]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return native_with_dot_products(tmp_path_factory.mktemp("target"))


def on_the_grid(shape, group):
    """Weights that are integers times scales already, with the extreme integer in each group, so
    that any sound quantiser gives them back. The noise is far too small to change an integer."""
    rows, length = shape[0], torch.Size(shape[1:]).numel()
    extreme = -8 if group else 127
    integers = torch.randint(1 - abs(extreme), abs(extreme), (rows, length)).float()
    integers[:, :: group or length] = extreme
    scales = (torch.rand(rows, length) + 0.5).div(abs(extreme) * length**0.5).half().float()
    scales = scales[:, torch.arange(length) // (group or length) * (group or length)]
    return (integers * scales).reshape(shape)


def activations(rows, length):
    """Rounding these to bytes loses nothing."""
    return on_the_grid((rows, length), None)[None] * length**0.5


def kernels(graph):
    return {word for dispatch in dispatches(graph) for word in dispatch["kernel"].split()}


def gridded(layer, group):
    layer.weight.data = on_the_grid(layer.weight.shape, group)
    return layer


def apply(layer, x):
    return layer(x)


def weight_types(graph, quantize=None, group_size=None):
    """The types of the constants that are left after all passes."""
    flags = [f"--quantize={quantize}"] * bool(quantize)
    flags += [f"--group-size={group_size}"] * bool(group_size)
    lines = run_cli("opt", str(graph), "--passes=all", *flags).splitlines()
    return [line.split()[3].partition("[")[0] for line in lines if " = constant " in line]


def check_scheme(quantize, group, variants):
    def x(rows):
        return activations(rows, 256) if quantize == "dq8q4" else torch.randn(1, rows, 256)

    cases = {
        f"{rows} rows, bias {bias}": Case(
            apply, x(rows), layers=[gridded(nn.Linear(256, 22, bias), group)]
        )
        for rows, bias in itertools.product(ROWS, (False, True))
    }
    # An odd length splits a byte between two rows, and leaves a short last group.
    cases["ragged"] = Case(apply, torch.randn(3, 139), layers=[gridded(nn.Linear(139, 67), group)])
    cases["embedding"] = Case(
        apply, torch.randint(11, (2, 5)), layers=[gridded(nn.Embedding(11, 160), group)]
    )
    if quantize == "q8":
        convolution = gridded(nn.Conv2d(6, 10, 3, padding=1, groups=2), None)
        cases["convolution"] = Case(apply, torch.randn(1, 6, 7, 5), layers=[convolution])
    together = Together(list(cases.values()))
    expected = eager(together, together.inputs)
    with exported(together, together.inputs) as graph:
        assert weight_types(graph, quantize, group).count("i4" if group else "i8") == len(cases)
        for flags in variants:
            actual = load(graph, quantize=quantize, group_size=group, **flags)(*together.inputs)
            tolerance = FP16 if "precision" in flags else None
            assert_matches(actual, expected, tolerance, [f"{name} {flags}" for name in cases])


@pytest.mark.parametrize(("quantize", "group"), SCHEMES)
def test_layers_match_their_dequantised_weights(quantize, group, native):
    check_scheme(quantize, group, [{"subgroup_size": 0}, {"precision": "fp16", "target": native}])


@pytest.mark.full
@pytest.mark.parametrize(("quantize", "group"), SCHEMES)
def test_layers_match_on_every_layout(quantize, group, native):
    check_scheme(quantize, group, [{"target": native, **layout} for layout in LAYOUTS])


@pytest.mark.parametrize("rounds", [True, False])
def test_dq8q4_rounds_each_row_where_the_target_has_integer_dot_products(rounds, native):
    layer = gridded(nn.Linear(96, 10), 32).eval()
    target = native if rounds else "portable"
    with exported(layer, (torch.randn(3, 96),), ({0: Dim("rows", max=40)},)) as graph:
        model = load(graph, quantize="dq8q4", target=target)
        assert ("integer" in kernels(graph)) == rounds
    for rows in 37, 1, 5:
        exact = activations(rows, 96)[0] * torch.logspace(-3, 0, rows)[:, None]
        step = exact[:, :1] / 127
        noisy = exact + step * torch.empty(rows, 96).uniform_(-0.4, 0.4) * (exact != exact[:, :1])
        assert_matches(model(noisy), eager(layer, (exact if rounds else noisy,)))

    unusual = activations(4, 96)[0]
    unusual[0], unusual[1, 5], unusual[2, 5] = 0, torch.nan, torch.inf
    [actual], [expected] = model(unusual), eager(layer, (unusual,))
    assert_matches([actual[[0, 1, 3]]], [expected[[0, 1, 3]]])
    assert not torch.from_numpy(actual[2]).isfinite().any()


@pytest.mark.parametrize("quantize", ["q8", "q4", "dq8q4"])
def test_layers_with_one_input_are_one_dispatch(quantize):
    group = None if quantize == "q8" else 32
    case = Case(
        lambda q, k, v, x: (q(x) * 0.5).mT @ k(x) @ v(x).mT,
        activations(5, 64),
        layers=[gridded(nn.Linear(64, width, width == 8), group) for width in (12, 8, 8)],
    )
    with exported(case, case.inputs) as graph:
        assert_matches(load(graph, quantize=quantize)(*case.inputs), eager(case, case.inputs))
        assert sum("matmul" in dispatch["kernel"] for dispatch in dispatches(graph)) == 3


def test_a_dynamic_row_count_and_a_width_that_is_no_multiple_of_four():
    layer = gridded(nn.Linear(32, 8198), 32).eval()
    with exported(layer, (torch.randn(3, 32),), ({0: Dim("rows", max=129)},)) as graph:
        model = load(graph, quantize="q4")
    for rows in 129, 1, 3, 9:
        x = torch.randn(rows, 32)
        assert_matches(model(x), eager(layer, (x,)))


@pytest.mark.parametrize(
    ("quantize", "group", "integers"), [("q8", None, torch.int8), ("q4", 32, torch.int4)]
)
def test_rounding_is_no_worse_than_torchaos(quantize, group, integers):
    layer = nn.Sequential(nn.Embedding(64, 256)).eval()
    rows = (torch.arange(64),)
    theirs = copy.deepcopy(layer)
    granularity = ao.PerGroup(group) if group else ao.PerAxis(0)
    ao.quantize_(theirs, ao.IntxWeightOnlyConfig(integers, granularity), is_weighted)
    with exported(layer, rows) as graph:
        [ours] = load(graph, quantize=quantize)(*rows)
    [exact], [rounded] = eager(layer, rows), eager(theirs, rows)
    # torchao spreads 8 bits over 127.5 steps and clips; vkc takes 127.
    allowed = (rounded - exact).norm() * (1 if group else 127.5 / 127)
    assert 0 < (torch.from_numpy(ours) - exact).norm() <= allowed


def test_tied_weights_are_stored_once():
    embedding, head = nn.Embedding(1024, 256), nn.Linear(256, 1024, bias=False)
    head.weight = embedding.weight
    with exported(nn.Sequential(embedding, head).eval(), (torch.tensor([1, 2]),)) as graph:
        load(graph, quantize="q4")
        packed = 1024 * 256 * (1 / 2 + 2 / 32)
        assert packed < graph.with_suffix(".vkb").stat().st_size < 1.5 * packed


@pytest.mark.parametrize("rows", [1000, 3000], ids=["fits without its scales", "three bindings"])
def test_a_tied_table_may_outgrow_a_binding(rows, tmp_path):
    embedding, head = gridded(nn.Embedding(rows, 128), 32), nn.Linear(128, rows, bias=False)
    head.weight = embedding.weight
    case = Case(
        lambda embed, mix, head, tokens: head(embed(tokens) + mix(embed(tokens))),
        torch.tensor([rows - 1, 0, 800]),
        layers=[embedding, gridded(nn.Linear(128, 128), 32), head],
    )
    target = tmp_path / "small.json"
    target.write_text(json.dumps({"limits": {"storage_buffer_bytes": 65536}}))
    with exported(case, case.inputs) as graph:
        actual = load(graph, quantize="q4", target=target, subgroup_size=0)(*case.inputs)
    assert_matches(actual, eager(case, case.inputs))


def is_weighted(module, _name):
    return isinstance(module, nn.Linear | nn.Embedding)


@pytest.mark.parametrize(
    ("config", "stored"),
    [
        (ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0)), "i8"),
        (ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)), "i4"),
        (ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(64), ao.MappingType.ASYMMETRIC), "i4"),
        (ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)), "i4"),
        (ao.Int8WeightOnlyConfig(), "i8"),
    ],
    ids=["q8", "q4", "asymmetric", "dq8q4", "int8_weight_only"],
)
def test_torchao_models_keep_their_weights(config, stored, native):
    cases = [
        Case(apply, torch.randn(1, rows, 128), layers=[nn.Linear(128, 70, bias=rows > 1)])
        for rows in (1, 19)
    ]
    if isinstance(config, ao.IntxWeightOnlyConfig):
        cases.append(Case(apply, torch.tensor([4, 0, 10]), layers=[nn.Embedding(11, 128)]))
    together = Together(cases)
    ao.quantize_(together, config, is_weighted)
    with exported(together, together.inputs) as graph:
        assert weight_types(graph).count(stored) == len(cases)
        rounds_activations = isinstance(config, ao.Int8DynamicActivationIntxWeightConfig)
        for target in (None, native) if rounds_activations else (None,):
            actual = load(graph, target=target)(*together.inputs)
            assert_matches(actual, eager(together, together.inputs))
        assert ("integer" in kernels(graph)) == rounds_activations
