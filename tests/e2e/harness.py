"""Export, compile, run, and compare with eager PyTorch.

With VKC_TEST_ON_CPU=1 the CPU evaluator stands in for the GPU, which tells a wrong lowering from a
wrong kernel.
"""

import functools
import json
import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

import vkc
from barrier_verifier import verify_barriers
from hooks import poison
from vkc._cli import run_cli

ON_CPU = os.environ.get("VKC_TEST_ON_CPU") == "1"


@dataclass(frozen=True)
class Tolerance:
    """An element matches within `absolute + relative * |expected| + of_largest * max|expected|`."""

    relative: float
    absolute: float
    of_largest: float = 0.0


# Integers and booleans match exactly, and so do the places of NaNs and infinities.
FP32 = Tolerance(relative=1e-4, absolute=1e-5)
# Half precision rounds each input and each stored value, so a sum's error follows its largest term.
FP16 = Tolerance(relative=4e-3, absolute=1e-4, of_largest=4e-3)
BF16 = Tolerance(relative=3e-2, absolute=1e-3, of_largest=3e-2)
# For whole models: the L2 norm of the error over that of the result.
RELATIVE_L2 = {"fp32": 1e-4, "fp16": 1e-2}


class Case(nn.Module):
    """`body(*layers, *inputs)` as a module, with its inputs."""

    def __init__(self, body, *inputs, layers=()):
        super().__init__()
        self.body, self.inputs = body, inputs
        self.layers = nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs):
        return self.body(*self.layers, *inputs)


class Together(nn.Module):
    """Many cases as one graph, which costs far less than a graph for each."""

    def __init__(self, cases):
        super().__init__()
        self.cases = nn.ModuleList(cases)
        self.inputs = tuple(tensor for case in cases for tensor in case.inputs)
        self.eval()

    def forward(self, *inputs):
        left = iter(inputs)
        return [case(*(next(left) for _ in case.inputs)) for case in self.cases]


def as_array(value):
    """As it crosses the boundary: bfloat16 is float32."""
    tensor = torch.as_tensor(value).detach()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def flatten(result):
    leaves = pytree.tree_leaves(result)
    return [torch.as_tensor(x) for x in leaves if isinstance(x, torch.Tensor | int | float)]


def eager(module, inputs):
    copies = pytree.tree_map_only(torch.Tensor, torch.clone, inputs)
    with torch.no_grad():
        return flatten(module(**copies) if isinstance(copies, dict) else module(*copies))


def evaluate(model_file, *inputs, method=None):
    """Runs the bytes of a model.fb on the CPU evaluator."""
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.fb")
        graph.write_bytes(model_file)
        arguments = ["--method", method] if method else []
        for i, value in enumerate(inputs):
            np.save(f"{folder}/input{i}.npy", as_array(value))
            arguments += ["-i", f"{folder}/input{i}.npy"]
        run_cli("eval", str(graph), "-o", folder, *arguments)
        count = len(list(Path(folder).glob("output*.npy")))
        return [np.load(f"{folder}/output{i}.npy") for i in range(count)]


def compile_bundle(graph, **flags):
    """Compiles beside `graph`, and proves that the bundle has no race."""
    bundle = Path(graph).with_suffix(".vkb")
    vkc.compile(graph, bundle, **flags)
    verify_barriers(bundle)
    return bundle


class Poisoned:
    """A model whose scratch memory is all NaN at the start of each run."""

    def __init__(self, model):
        self.model = model

    def __getattr__(self, name):
        return getattr(self.model, name)

    def __call__(self, *inputs, **named):
        poison(self.model)
        return self.model(*inputs, **named)


def applied(layer, *shape):
    return Case(lambda f, x: f(x), torch.randn(shape), layers=[layer])


def load(graph, **flags):
    if ON_CPU:
        return functools.partial(evaluate, Path(graph).read_bytes())
    return Poisoned(vkc.load(compile_bundle(graph, **flags)))


@contextmanager
def exported(module, inputs, dynamic_shapes=None):
    with tempfile.TemporaryDirectory() as folder:
        vkc.export(module, inputs, Path(folder, "model.fb"), dynamic_shapes=dynamic_shapes)
        yield Path(folder, "model.fb")


def build(module, inputs, dynamic_shapes=None, **flags):
    with exported(module, inputs, dynamic_shapes) as graph:
        return load(graph, **flags)


def dispatches(graph):
    """Those of the best program of the bundle that `load` made."""
    description = json.loads(run_cli("inspect", str(Path(graph).with_suffix(".vkb")), "--json"))
    return description["programs"][0]["dispatches"]


def mismatch(actual, expected, tolerance=None):
    """What is wrong with an array, or None."""
    by_type = {torch.float16: FP16, torch.bfloat16: BF16}
    tolerance = by_type.get(expected.dtype, tolerance or FP32)
    wanted = as_array(expected)
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        return f"{actual.dtype}{list(actual.shape)} instead of {wanted.dtype}{list(wanted.shape)}"
    if expected.is_floating_point():
        actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        absolute = tolerance.absolute + tolerance.of_largest * largest
        right = np.isclose(actual, wanted, tolerance.relative, absolute, equal_nan=True)
    else:
        right = actual == wanted
    if right.all():
        return None
    first = tuple(int(i) for i in np.argwhere(~np.asarray(right))[0])
    return (
        f"{right.size - right.sum()} of {right.size} elements differ; "
        f"{list(first)} is {actual[first]}, not {wanted[first]}"
    )


def assert_matches(actual, expected, tolerance=None, labels=None):
    labels = labels or [f"output {i}" for i in range(len(expected))]
    faults = [
        f"{label}: {fault}"
        for label, got, wanted in zip(labels, actual, expected, strict=True)
        if (fault := mismatch(got, wanted, tolerance))
    ]
    assert not faults, "\n".join(faults)


def relative_l2(actual, expected):
    wanted = as_array(expected).astype(np.float64)
    assert actual.shape == wanted.shape
    return float(np.linalg.norm(actual - wanted) / np.linalg.norm(wanted))


def check(cases, variants=({},)):
    """Checks a dict of named cases as one graph, compiled with each dict of flags."""
    together = Together(list(cases.values()))
    results = {name: eager(case, case.inputs) for name, case in cases.items()}
    expected = [tensor for tensors in results.values() for tensor in tensors]
    with exported(together, together.inputs) as graph:
        for flags in variants:
            labels = [
                f"{name}, output {i} {flags or ''}"
                for name, tensors in results.items()
                for i in range(len(tensors))
            ]
            actual = load(graph, **flags)(*map(as_array, together.inputs))
            tolerance = FP16 if flags.get("precision") == "fp16" else FP32
            assert_matches(actual, expected, tolerance, labels)
