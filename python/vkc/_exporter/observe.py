"""Runs the decomposed programs on samples, and records statistics of each floating value."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Interpreter, Node

from vkc._error import Error
from vkc._exporter import control_flow, statistics
from vkc._exporter.graph import Graph, Method, Statistics
from vkc._exporter.samples import Sample

aten = torch.ops.aten

# The relative L2 error that a float32 model may have.
_TOLERANCE = 1e-4
# Below this, a float64 result is the rounding of float64 itself.
_FLOAT64_NOISE = 1e-12
_STATE_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)

# By index into Graph.states. One that is absent has its first value.
_States = dict[int, torch.Tensor]


def observe(
    graph: Graph,
    programs: Mapping[str, ExportedProgram],
    examples: Iterable[Sample],
    calibration: Iterable[Sample],
) -> None:
    """Each sample starts from the state that the last one left."""
    runner = _Runner(graph, programs)
    for sample in examples:
        try:
            runner.run(sample)
        except _CannotRun as error:
            warnings.warn(f"{error}; so --precision fp16 will lack that evidence", stacklevel=4)
    for sample in calibration:
        runner.run(sample)
    for observer in runner.observers.values():
        observer.annotate()


class _CannotRun(Error):
    pass


class _Runner:
    """Runs a model with float64 inputs twice: as it is, and on the inputs as the GPU has them."""

    def __init__(self, graph: Graph, programs: Mapping[str, ExportedProgram]) -> None:
        self.observers = {x.name: _Observer(programs[x.name], x) for x in graph.methods}
        self.float64_inputs = dict.fromkeys(
            f"'{port.name}'"
            for method in graph.methods
            for port in method.inputs
            if method.values[port.value].dtype == torch.float64
        )
        self.states: _States = {}
        self.narrowed_states: _States = {}

    def run(self, sample: Sample) -> None:
        observer = self.observers[sample.method]
        try:
            outputs = moved = observer.call(sample.inputs, self.states, record=True)
            if self.float64_inputs:
                narrowed = [_as_the_gpu_has_it(x) for x in sample.inputs]
                moved = observer.call(narrowed, self.narrowed_states, record=False)
        except Exception as error:
            if not self.states:
                raise _CannotRun(f"PyTorch cannot run {sample.label}: {error}") from error
            # The samples before it may have filled a cache.
            self.states, self.narrowed_states = {}, {}
            self.run(sample)
            return
        if change := next(filter(None, map(_change, outputs, moved)), None):
            raise Error(
                f"the GPU has the float64 input {', '.join(self.float64_inputs)} as float32, and "
                f"for {sample.label} that {change}; pass values that need at most 7 digits, such "
                "as times since a start"
            )


class _Observer(Interpreter):
    def __init__(self, program: ExportedProgram, method: Method) -> None:
        super().__init__(program.graph_module)
        self.extra_traceback = False
        self.program, self.method = program, method
        self.placeholders = list(
            zip(
                program.graph.find_nodes(op="placeholder"),
                program.graph_signature.input_specs,
                strict=True,
            )
        )
        states = {value.name: value.state for value in method.values if value.state >= 0}
        self.states = {
            spec.target: (node.name, states[node.name])
            for node, spec in self.placeholders
            if node.name in states
        }
        # The compiler reads these for itself.
        self.weights = {
            node
            for node, spec in self.placeholders
            if spec.kind != InputKind.USER_INPUT and node.name not in states
        }
        # By the name of a node, and the number of its result.
        self.seen: dict[tuple[str, int], Statistics] = {}
        self.names = {value.name for value in method.values}
        self.recording = False

    def call(self, inputs: list[Any], states: _States, record: bool) -> list[Any]:
        """Gives the outputs, and updates `states`."""
        stored = self.program.constants | dict(self.program.state_dict)
        stored |= {name: states[i] for name, (_, i) in self.states.items() if i in states}
        given = iter(inputs)
        arguments = [
            next(given) if spec.kind == InputKind.USER_INPUT else stored.get(spec.target)
            for _, spec in self.placeholders
        ]
        self.recording = record
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            results = list(self.run(*arguments, enable_io_processing=False))
        outputs = []
        for result, spec in zip(results, self.program.graph_signature.output_specs, strict=True):
            if spec.kind in _STATE_MUTATIONS and spec.target in self.states:
                name, index = self.states[spec.target]
                states[index] = torch.empty_like(stored[spec.target]).copy_(result)
                self.record(name, states[index])
            elif spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(result)
        return outputs

    def run_node(self, node: Node) -> Any:
        result = super().run_node(node)
        if getattr(node.target, "is_view", False) and node.args[0] in self.weights:
            self.weights.add(node)
        # A weight that is unpacked or cast is the same in every sample, and large.
        is_fixed = node.op == "call_function" and self.weights.issuperset(node.all_input_nodes)
        is_known = is_fixed and node.all_input_nodes and (node.name, 0) in self.seen
        if node.op != "output" and node not in self.weights and not is_known:
            self.record(node.name, result)
        return result

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if control_flow.is_control_flow(target):
            bodies = [self.body(x) if isinstance(x, GraphModule) else x for x in args]
            return control_flow.run(target, bodies)
        # Whether a view is possible depends on strides, which the bundle does not have.
        result = (aten.reshape.default if target is aten.view.default else target)(*args, **kwargs)
        # What memory happens to hold would make each export differ.
        is_unset = str(target).startswith(("aten.empty", "aten.new_empty"))
        return result.zero_() if is_unset else result

    def body(self, graph: GraphModule) -> control_flow.Body:
        """Runs the graph of a branch or a loop, and records what it sees beside the rest."""
        inner = copy.copy(self)
        Interpreter.__init__(inner, graph)
        inner.extra_traceback = False
        return functools.partial(inner.run, enable_io_processing=False)

    def record(self, name: str, result: Any) -> None:
        for number, each in enumerate(result if isinstance(result, list | tuple) else [result]):
            if not self.recording or name not in self.names or not isinstance(each, torch.Tensor):
                continue
            if each.is_floating_point() or each.is_complex():
                new = statistics.measure(each)
                self.seen[name, number] = statistics.join(self.seen.get((name, number), new), new)

    def annotate(self) -> None:
        earlier: Counter[str] = Counter()
        for value in self.method.values:
            if seen := self.seen.get((value.name, earlier[value.name])):
                value.statistics = statistics.blurred(seen)
            earlier[value.name] += 1


def _as_the_gpu_has_it(value: Any) -> Any:
    is_float64 = isinstance(value, torch.Tensor) and value.dtype == torch.float64
    return value.float().double() if is_float64 else value


def _change(exact: Any, moved: Any) -> str | None:
    """What has become of an output, if that is beyond tolerance."""
    if exact is moved or not isinstance(exact, torch.Tensor | int | float):
        return None
    exact, moved = torch.as_tensor(exact), torch.as_tensor(moved)
    if exact.shape != moved.shape or not exact.is_floating_point():
        return None if torch.equal(exact, moved) else "changes an output"
    if not torch.equal(exact.isfinite(), moved.isfinite()):
        return "changes which outputs are finite"
    a, b = (each.double().nan_to_num(0, 0, 0) for each in (exact, moved))
    gap, size = float((a - b).norm()), float(a.norm())
    # An output of fewer bits may round to its neighbour.
    if gap <= max(max(_TOLERANCE, torch.finfo(exact.dtype).eps) * size, _FLOAT64_NOISE):
        return None
    return f"moves an output by {gap / max(size, gap):.2g} of its size"
