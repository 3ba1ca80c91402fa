"""PyTorch's operators that take graphs: cond, while_loop, scan and map.

Each is recorded flat, as the calls of its graphs between the markers that
compiler/import/lower/control_flow.cpp describes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from vkc._exporter.graph import Value, ValueRef

# A sample that needs more is left without statistics, so that an export always ends.
_MOST_TRIPS = 10_000

# Takes the values of a graph's placeholders, and gives those of its results.
Body = Callable[..., Sequence[Any]]


class Recorder(Protocol):
    def argument(self, given: Any) -> Any: ...
    def describe(self, name: str, example: Any) -> Value: ...
    def inline(self, graph: GraphModule, arguments: Sequence[Any]) -> list[Any]: ...
    def append(
        self, node: Node, op: str, arguments: list[Any], results: Sequence[Value] = ()
    ) -> list[ValueRef]: ...


def is_control_flow(target: Any) -> bool:
    return isinstance(target, torch._ops.HigherOrderOperator) and target.name() in _OPERATORS


def record(recorder: Recorder, node: Node) -> list[ValueRef]:
    results = [recorder.describe(node.name, each) for each in node.meta["val"]]
    write, _ = _OPERATORS[node.target.name()]
    return write(recorder, node, results, *map(recorder.argument, node.args))


def run(target: Any, arguments: Sequence[Any]) -> list[Any]:
    """Runs the operator eagerly, with a `Body` in place of each graph."""
    return list(_OPERATORS[target.name()][1](*arguments))


def graphs_in(module: GraphModule) -> Iterator[tuple[str, GraphModule]]:
    """The module itself, with an empty path, and those that its operators take."""
    return ((path, each) for path, each in module.named_modules() if isinstance(each, GraphModule))


def name_apart(module: GraphModule) -> None:
    """Each graph has numbered its nodes for itself."""
    for path, graph in graphs_in(module):
        for node in graph.graph.nodes if path else ():
            node.name = f"{path.replace('.', '_')}_{node.name}"


def _record_cond(
    recorder: Recorder,
    node: Node,
    results: list[Value],
    condition: Any,
    if_true: GraphModule,
    if_false: GraphModule,
    operands: list[Any],
) -> list[ValueRef]:
    recorder.append(node, "control.if", [condition])
    recorder.append(node, "control.else", [recorder.inline(if_true, operands)])
    return recorder.append(node, "control.end_if", [recorder.inline(if_false, operands)], results)


def _begin_loop(
    recorder: Recorder, node: Node, body: GraphModule, trips: Any, condition: Any, firsts: list[Any]
) -> list[ValueRef]:
    carried = [_parameter(recorder, x) for x in body.graph.find_nodes(op="placeholder")]
    trip = Value(f"{node.name}_trip", torch.int64, [])
    return recorder.append(
        node, "control.loop", [trips, condition, firsts], [trip, *carried[: len(firsts)]]
    )


def _parameter(recorder: Recorder, placeholder: Node) -> Value:
    return recorder.describe(placeholder.name, placeholder.meta.get("val"))


def _record_while(
    recorder: Recorder,
    node: Node,
    results: list[Value],
    test: GraphModule,
    body: GraphModule,
    firsts: list[Any],
    others: list[Any],
) -> list[ValueRef]:
    [starts] = recorder.inline(test, firsts + others)
    _, *carried = _begin_loop(recorder, node, body, None, starts, firsts)
    nexts = recorder.inline(body, carried + others)
    [goes_on] = recorder.inline(test, nexts + others)
    return recorder.append(node, "control.end_loop", [nexts, goes_on, []], results)


def _record_scan(
    recorder: Recorder,
    node: Node,
    results: list[Value],
    body: GraphModule,
    firsts: list[Any],
    tensors: list[Any],
    others: list[Any],
) -> list[ValueRef]:
    [trips] = recorder.append(node, "aten.sym_size.int", [tensors[0], 0], [Value("trips")])
    trip, *carried = _begin_loop(recorder, node, body, trips, None, firsts)
    parameters = body.graph.find_nodes(op="placeholder")[len(firsts) :]
    rows = [
        recorder.append(node, "control.row", [tensor, trip], [_parameter(recorder, parameter)])[0]
        for tensor, parameter in zip(tensors, parameters, strict=False)
    ]
    given = recorder.inline(body, carried + rows + others)
    nexts, stacked = given[: len(firsts)], given[len(firsts) :]
    return recorder.append(node, "control.end_loop", [nexts, None, stacked], results)


def _record_map(
    recorder: Recorder, node: Node, results: list[Value], body: GraphModule, *rest: list[Any]
) -> list[ValueRef]:
    return _record_scan(recorder, node, results, body, [], *rest)


def _run_cond(condition: Any, if_true: Body, if_false: Body, operands: Any) -> Sequence[Any]:
    return (if_true if condition else if_false)(*operands)


def _run_while(test: Body, body: Body, carried: Sequence[Any], others: Any) -> Sequence[Any]:
    for _ in range(_MOST_TRIPS):
        if not all(tree_leaves(test(*carried, *others))):
            return carried
        carried = body(*carried, *others)
    raise RuntimeError(f"a while_loop has not ended after {_MOST_TRIPS} trips")


def _run_scan(body: Body, carried: Sequence[Any], tensors: Any, others: Any) -> Sequence[Any]:
    rows = []
    for row in zip(*tensors, strict=True):
        given = body(*carried, *row, *others)
        carried, stacked = given[: len(carried)], given[len(carried) :]
        rows.append(stacked)
    return [*carried, *(torch.stack(each) for each in zip(*rows, strict=True))]


# How to record each, and how to run it.
_OPERATORS: dict[str, tuple[Callable[..., list[ValueRef]], Callable[..., Sequence[Any]]]] = {
    "cond": (_record_cond, _run_cond),
    "while_loop": (_record_while, _run_while),
    "scan": (_record_scan, _run_scan),
    "map_impl": (_record_map, lambda body, *rest: _run_scan(body, [], *rest)),
}
