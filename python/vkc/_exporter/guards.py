"""A program's guards: the conditions on sizes under which its graph is the model."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from vkc._exporter import names

aten = torch.ops.aten

_META_KEY = "vkc.guards"


class Cause(enum.Enum):
    # The model's own code depends on it.
    BRANCH = enum.auto()
    # An operator would give another shape, or be decomposed in another way.
    OPERATOR = enum.auto()
    # An operator would raise an error.
    REQUIREMENT = enum.auto()


class Guard(NamedTuple):
    condition: sympy.Basic
    cause: Cause
    # Such as "model.py:41", or empty.
    line: str


def has_guards(program: ExportedProgram) -> bool:
    """False for a program that vkc has neither traced nor decomposed."""
    return _META_KEY in program.graph_module.meta


def guards_of(program: ExportedProgram) -> list[Guard]:
    return list(program.graph_module.meta.get(_META_KEY, []))


def attach_guards(program: ExportedProgram, guards: Iterable[Guard]) -> None:
    program.graph_module.meta[_META_KEY] = list(dict.fromkeys(guards))


def shape_environment(values: Iterable[Any]) -> ShapeEnv | None:
    """That of the first dynamic size among some tensors and numbers."""
    sizes = (size for value in values for size in getattr(value, "shape", [value]))
    return next((size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)), None)


def examples_of(environment: ShapeEnv) -> dict[sympy.Symbol, sympy.Expr]:
    """The value that each symbol has in the example inputs."""
    has_new_name = hasattr(environment, "backed_var_to_val")
    return environment.backed_var_to_val if has_new_name else environment.var_to_val


def environment_of(program: ExportedProgram) -> ShapeEnv | None:
    inputs = program.graph.find_nodes(op="placeholder")
    return shape_environment(node.meta.get("val") for node in inputs)


def squeeze_guards(program: ExportedProgram) -> Iterator[Guard]:
    """`squeeze` drops a dynamic axis only where it is 1. A reshape may follow one that it kept."""
    for node in program.graph.nodes:
        is_reshaped = all(packet_of(user) in (aten.view, aten.reshape) for user in node.users)
        for size in squeezed_sizes(node).values():
            is_dynamic = isinstance(size, torch.SymInt) and not size.node.expr.is_number
            if is_dynamic and (is_one_in_example(size) or not is_reshaped):
                relation = sympy.Eq if is_one_in_example(size) else sympy.Ne
                yield Guard(relation(size.node.expr, 1), Cause.OPERATOR, names.source_line(node))


def squeezed_sizes(node: Node) -> dict[int, Any]:
    """By axis, the sizes that a `squeeze` drops if they are 1. Any other node has none."""
    if packet_of(node) not in (aten.squeeze, aten.squeeze_):
        return {}
    shape = node.args[0].meta["val"].shape
    axes = pytree.tree_leaves((node.args[1:], node.kwargs)) or range(len(shape))
    return {axis % len(shape): shape[axis] for axis in axes if shape}


def is_one_in_example(size: Any) -> bool:
    return bool((size.node.hint if isinstance(size, torch.SymInt) else size) == 1)


def packet_of(node: Node) -> Any:
    """The operator, whichever its overload, or None."""
    return getattr(node.target, "overloadpacket", None)
