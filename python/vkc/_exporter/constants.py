"""Evaluates at export what depends on weights alone, where the compiler could not."""

from __future__ import annotations

import operator
from collections.abc import Container
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg

from vkc._error import Error
from vkc._exporter import names
from vkc._exporter.decompose import supported_operators
from vkc._exporter.states import STORED_INPUTS, stored_tensor


class Constants:
    def __init__(self, program: ExportedProgram, states: Container[str]) -> None:
        inputs = program.graph.find_nodes(op="placeholder")
        self._weights = {
            node: stored_tensor(program, spec.target)
            for node, spec in zip(inputs, program.graph_signature.input_specs, strict=True)
            if spec.kind in STORED_INPUTS and spec.target not in states
        }
        self._nodes = set(self._weights)
        self._values: dict[Node, Any] = {}
        for node in program.graph.nodes:
            if _is_pure(node) and self._nodes.issuperset(node.all_input_nodes):
                self._nodes.add(node)

    def __contains__(self, node: Any) -> bool:
        return isinstance(node, Node) and node in self._nodes

    def must_evaluate(self, node: Node) -> bool:
        """The compiler folds the rest itself, and leaves quantised weights as they are."""
        if node not in self or not isinstance(node.target, torch._ops.OpOverload):
            return False
        result = node.meta.get("val")
        if result is None:
            return False
        is_sized_by_data = not isinstance(result, bool | int | float) and free_unbacked_symbols(
            result
        )
        return str(node.target) not in supported_operators() or bool(is_sized_by_data)

    def value(self, node: Node) -> Any:
        needed, unvisited = set(), [node]
        while unvisited:
            each = unvisited.pop()
            if each not in needed and each not in self._values:
                needed.add(each)
                unvisited += each.all_input_nodes
        values = self._weights | self._values
        for each in sorted(needed - self._weights.keys()):
            args, kwargs = map_arg((each.args, each.kwargs), values.__getitem__)
            try:
                with torch.no_grad():
                    values[each] = each.target(*args, **kwargs)
            except Exception as error:
                raise Error(f"{names.source_line(each)}: {each.target} fails: {error}") from error
        self._values[node] = values[node]
        return values[node]


def _is_pure(node: Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        is_unset = "empty" in str(node.target)
        return not is_unset and torch.Tag.nondeterministic_seeded not in node.target.tags
    is_arithmetic = getattr(node.target, "__module__", "") in (
        operator.add.__module__,
        "torch",
        "math",
    )
    return node.op == "call_function" and is_arithmetic
