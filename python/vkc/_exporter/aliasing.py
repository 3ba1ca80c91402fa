"""Writes that a graph lets reach other tensors than the model would.

`reshape` and `contiguous` give a view at some sizes and a copy at others. If the model writes to
one side and then reads the other, the graph is right only where they do as for the example.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from vkc._exporter import names
from vkc._exporter.guards import Cause, Guard, packet_of

aten = torch.ops.aten

_VIEWS_IF_POSSIBLE = (aten.reshape, aten.reshape_as, aten.flatten)
_VIEWS_IF_DENSE = (aten.contiguous, aten.ravel)


def aliasing_guards(program: ExportedProgram) -> Iterator[Guard]:
    """`program` still has its in-place writes."""
    nodes = list(program.graph.nodes)
    if not any(map(_written_by, nodes)):
        return
    signature = program.graph_signature
    lasting = signature.inputs_to_buffers | signature.inputs_to_parameters
    place = {node: i for i, node in enumerate(nodes)}
    for node in nodes:
        packet = packet_of(node)
        if packet not in _VIEWS_IF_POSSIBLE + _VIEWS_IF_DENSE:
            continue
        owner = _owner_of(node)
        result_side = _views_of(node)
        source_side = _views_of(owner) - result_side
        for written, read in itertools.permutations((result_side, source_side)):
            writes = [
                place[user]
                for each in written
                for user in each.users
                if place[user] > place[node] and each in _written_by(user)
            ]
            reads = [place[user] for each in read for user in each.users]
            lasts = owner in read and owner.name in lasting
            if writes and (lasts or max(reads, default=0) >= min(writes)):
                yield _as_in_the_example(node, may_have_gaps=packet in _VIEWS_IF_POSSIBLE)


def keeping_old_values(module: GraphModule) -> GraphModule:
    """PyTorch ends a graph with a write for each assignment such as `self.p = new`. In Python that
    leaves the old tensor as it was, so whatever is still to be read of that is cloned first."""
    graph = module.graph
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    # Those that the model makes itself are named copy_, copy__1 and so on.
    assignments = sorted(node for node in writes if node.name.startswith("copy__default"))
    assigned = {_owner_of(node.args[0]) for node in assignments}

    def kept(node: Node) -> Node:
        if _owner_of(node) not in assigned or node in assignments:
            return node
        with graph.inserting_before(assignments[0]):
            clone = graph.call_function(aten.clone.default, (node,))
        clone.meta = dict(assignments[0].meta)
        return clone

    for node in assignments:
        node.update_arg(1, map_arg(node.args[1], kept))
    graph.output_node().args = map_arg(graph.output_node().args, kept)
    module.recompile()
    return module


def _written_by(node: Node) -> list[Any]:
    formals = node.target._schema.arguments if hasattr(node.target, "_schema") else []
    given = dict(zip((formal.name for formal in formals), node.args, strict=False)) | node.kwargs
    return [given.get(formal.name) for formal in formals if formal.is_write]


def _base_of(node: Node) -> Node | None:
    """The argument whose memory the result may share."""
    if node.target is operator.getitem:
        return node.args[0] if _base_of(node.args[0]) else None
    formals = node.target._schema.arguments if hasattr(node.target, "_schema") else []
    is_alias = formals and formals[0].alias_info and isinstance(node.args[0], Node)
    return node.args[0] if is_alias else None


def _owner_of(node: Node) -> Node:
    while (base := _base_of(node)) is not None:
        node = base
    return node


def _views_of(node: Node) -> set[Node]:
    views, unvisited = set(), [node]
    while unvisited:
        view = unvisited.pop()
        views.add(view)
        unvisited += [user for user in view.users if _base_of(user) is view]
    return views


def _as_in_the_example(node: Node, may_have_gaps: bool) -> Guard:
    source, result = node.args[0].meta["val"], node.meta["val"]
    sizes = [*map(sympy.sympify, source.shape)]
    strides = [*map(sympy.sympify, source.stride())]
    breaks = list(itertools.accumulate(map(sympy.sympify, result.shape), operator.mul))
    if not may_have_gaps:
        # The last axis must have the stride 1, as if another followed it.
        sizes, strides, breaks = [*sizes, sympy.Integer(2)], [*strides, sympy.S.Half], []

    # Two neighbouring axes, not counting those of size 1, must be one run of memory unless the
    # result keeps them apart.
    is_view = sympy.And(
        *(
            sympy.Or(
                sympy.Eq(sizes[i], 1),
                sympy.Eq(sizes[j], 1),
                sympy.Ne(math.prod(sizes[i + 1 : j]), 1),
                sympy.Eq(strides[i], sizes[j] * strides[j]),
                *(sympy.Eq(math.prod(sizes[: i + 1]), each) for each in breaks),
            )
            for i, j in itertools.combinations(range(len(sizes)), 2)
        )
    )
    was_view = result.untyped_storage()._cdata == source.untyped_storage()._cdata
    is_empty = sympy.Eq(sympy.sympify(source.numel()), 0)
    condition = sympy.Or(is_view if was_view else sympy.Not(is_view), is_empty)
    return Guard(condition, Cause.OPERATOR, names.source_line(node))
