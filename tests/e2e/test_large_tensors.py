"""Tensors that pass a binding or the memory limit."""

import itertools
import json

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import vkc
from e2e.harness import (
    FP16,
    FP32,
    Case,
    applied,
    as_array,
    assert_matches,
    eager,
    exported,
    load,
)
from vkc._cli import run_cli

BINDING = 256 << 10


@pytest.fixture
def small(tmp_path):
    """A target with the four bindings that every GPU has, each of 256 KiB."""
    path = tmp_path / "small.json"
    path.write_text(json.dumps({"name": "small", "limits": {"storage_buffer_bytes": BINDING}}))
    return str(path)


def convolutions(*channels):
    pairs = itertools.pairwise(channels)
    layers = [layer for a, b in pairs for layer in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def program_of(graph):
    text = run_cli("inspect", str(graph.with_suffix(".vkb")), "--json")
    return json.loads(text)["programs"][0]


def styled(first, norm, last, x):
    """The norm and the skip need a tensor twice, so it is stored in pieces."""
    y = first(x)
    return last(F.interpolate(norm(y).relu() + y, scale_factor=1.5, mode="bilinear"))


CASES = {
    "chain": lambda: applied(convolutions(3, 16, 16, 3), 1, 3, 90, 101),
    "pieces": lambda: Case(
        styled,
        torch.randn(1, 3, 88, 70),
        layers=[convolutions(3, 16), nn.InstanceNorm2d(16), convolutions(16, 1)],
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "flags",
    [{}, pytest.param({"precision": "fp16", "storage": "texture"}, marks=pytest.mark.full)],
)
def test_no_binding_passes_the_limit(name, flags, small):
    case = CASES[name]()
    with exported(case, case.inputs) as graph:
        actual = load(graph, target=small, **flags)(*map(as_array, case.inputs))
        assert program_of(graph)["requirements"]["storage_buffer_bytes"] <= BINDING
    assert_matches(actual, eager(case, case.inputs), FP16 if flags else FP32)


@pytest.mark.full
def test_bands_of_a_dynamic_height(small):
    model = applied(convolutions(2, 16, 2), 1, 2, 9, 64)
    with exported(model, model.inputs, (({2: Dim("height", min=2, max=100)},),)) as graph:
        run = load(graph, target=small)
        for height in 2, 29, 57, 100:
            x = torch.randn(1, 2, height, 64)
            assert_matches(run(as_array(x)), eager(model, (x,)))


def test_an_input_and_an_output_that_pass_the_limit(small):
    """Each plane of the output fits a binding, but no two do."""
    model = applied(nn.Sequential(convolutions(3, 12), nn.PixelShuffle(2)), 1, 3, 75, 163)
    wide = Case(lambda x: x.flip(1) * 2, torch.randn(5, 31, 1000))
    for case in model, wide:
        with exported(case, case.inputs) as graph:
            actual = load(graph, target=small)(*map(as_array, case.inputs))
            assert program_of(graph)["requirements"]["storage_buffer_bytes"] <= BINDING
        assert_matches(actual, eager(case, case.inputs))


def planned_bytes(graph, *arrays):
    program = program_of(graph)
    return sum(program[kind + "_bytes"] for kind in ("arena", "weight", "state")) + sum(
        array.nbytes for array in arrays
    )


def test_the_least_memory_limit_is_enough():
    case = applied(convolutions(1, 32, 1), 1, 1, 256, 128)
    with exported(case, case.inputs) as graph:
        with pytest.raises(vkc.Error, match="least that would do is --memory-limit 1,"):
            load(graph, memory_limit=0)
        x = as_array(case.inputs[0])
        actual = load(graph, memory_limit=1)(x)
        assert planned_bytes(graph, x, *actual) <= 1 << 20
        whole, banded = (
            run_cli("opt", str(graph), "--passes=all", *flags).count("= contract")
            for flags in ([], ["--memory-limit=1"])
        )
        assert whole < banded
        with pytest.raises(vkc.Error, match="needs --passes=all"):
            run_cli("opt", str(graph), "--memory-limit=1")
    assert_matches(actual, eager(case, case.inputs))


REAL = {
    "1080p": lambda: applied(convolutions(3, 64, 64, 3), 1, 3, 1080, 1920),
    "720p by four": lambda: applied(
        nn.Sequential(convolutions(3, 64, 48), nn.PixelShuffle(4)), 1, 3, 720, 1280
    ),
    "12 megapixels": lambda: applied(convolutions(3, 16, 3), 1, 3, 3000, 4000),
}


@pytest.mark.full
@pytest.mark.parametrize("name", REAL)
def test_real_sizes(name):
    case = REAL[name]()
    limit = 128 if name == "1080p" else None
    x = as_array(case.inputs[0])
    with exported(case, case.inputs) as graph:
        for target in "adreno", "mali":
            vkc.compile(graph, graph.with_suffix(".vkb"), target=target, memory_limit=limit)
        actual = load(graph, target="portable", memory_limit=limit)(x)
        assert limit is None or planned_bytes(graph, x, *actual) <= limit << 20
    assert_matches(actual, eager(case, case.inputs))


@pytest.mark.full
def test_a_narrow_output_of_bands(small):
    case = Case(lambda f, x: f(x) > 0, torch.randn(1, 2, 99, 63), layers=[convolutions(2, 16, 1)])
    with exported(case, case.inputs) as graph:
        actual = load(graph, target=small, narrow_io=True)(as_array(case.inputs[0]))
    assert_matches(actual, eager(case, case.inputs))


@pytest.mark.full
def test_bands_of_causal_queries(small):
    def block(up, down, x, keys):
        queries = up(x).view(1, -1, 12, 32).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(queries, keys, keys, is_causal=True, enable_gqa=True)
        return down(mixed.transpose(1, 2).flatten(2)) + x

    def inputs(n):
        return torch.randn(1, n, 16), torch.randn(1, 1, 300, 32)

    model = Case(block, layers=[nn.Linear(16, 384), nn.Linear(384, 16)])
    with exported(model, inputs(9), (({1: Dim("n", min=2, max=300)}, None),)) as graph:
        run = load(graph, target=small)
        for size in 3, 150, 300:
            given = inputs(size)
            assert_matches(run(*map(as_array, given)), eager(model, given))
