"""Proves that two traces of a model compute the same when some of its sizes are 1.

Each node gets a number, and nodes of one number are equal. With the sizes known, what follows from
them alone is computed: a causal mask then turns out to be all zeros, and adding it changes nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_aggregate, map_arg

from vkc._exporter.graph import bytes_of
from vkc._exporter.guards import packet_of

aten = torch.ops.aten

_SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
# These keep the elements in their order, provided that they keep their number.
_KEEP_THE_ORDER = (
    aten.alias, aten.clone, aten.view, aten._unsafe_view, aten.squeeze, aten.unsqueeze,
    aten.expand, aten.slice, aten.select,
)  # fmt: skip
# The value of the second operand that leaves the first as it is.
_NEUTRAL = {aten.add: 0, aten.sub: 0, aten.mul: 1, aten.div: 1}
_MAX_COMPUTED_ELEMENTS = 1 << 16


def is_same_code(a: ExportedProgram, b: ExportedProgram) -> bool:
    return (a.call_spec, _code_of(a)) == (b.call_spec, _code_of(b)) and _constants_of(
        a
    ) == _constants_of(b)


def agree_at_one(a: ExportedProgram, b: ExportedProgram, ones: Sequence[sympy.Expr]) -> bool:
    """The programs are decomposed. False means only that there is no proof."""
    numbers: dict[Hashable, int] = {}
    outputs = [_Numbering(program, ones, numbers).outputs for program in (a, b)]
    return a.call_spec == b.call_spec and outputs[0] == outputs[1]


def _code_of(program: ExportedProgram) -> list[str]:
    """A region such as `with torch.no_grad()` is a graph of its own."""
    return [part.code for part in program.graph_module.modules()]


def _constants_of(program: ExportedProgram) -> dict[str, Hashable]:
    return {name: _content_of(value) for name, value in program.constants.items()}


def _content_of(value: Any) -> Hashable:
    if not isinstance(value, torch.Tensor):
        return id(value)
    return value.dtype, value.shape, bytes(bytes_of(value))


class _Numbering:
    def __init__(
        self, program: ExportedProgram, ones: Sequence[sympy.Expr], numbers: dict[Hashable, int]
    ) -> None:
        self._ones = dict.fromkeys(ones, sympy.S.One)
        self._numbers = numbers
        # The number of a tensor's elements in row-major order, whatever its shape.
        self._elements: dict[Node, int] = {}
        self._known: dict[Node, Any] = {}

        signature = program.graph_signature
        written = {spec.target for spec in signature.output_specs}
        stored = program.state_dict | program.constants
        inputs = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(inputs, signature.input_specs, strict=True):
            key: Hashable = spec.target or node.name
            if spec.kind == InputKind.CONSTANT_TENSOR:
                key = _content_of(stored[spec.target])
            is_fixed = spec.kind in (InputKind.CONSTANT_TENSOR, InputKind.BUFFER)
            if is_fixed and spec.target not in written:
                self._known[node] = stored[spec.target]
            self._elements[node] = self._number(key)
        for node in program.graph.nodes:
            if node.op in ("call_function", "get_attr"):
                self._add(node)
        results = self._key(program.graph.output_node().args[0])
        self.outputs = results, [spec.target for spec in signature.output_specs]

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _size(self, size: Any) -> sympy.Basic:
        return sympy.sympify(size).xreplace(self._ones)

    def _shape(self, node: Node) -> tuple[sympy.Basic, ...]:
        return tuple(map(self._size, getattr(node.meta.get("val"), "shape", ())))

    def _key(self, arguments: Any) -> str:
        def key(node: Node) -> Any:
            value = node.meta.get("val")
            if isinstance(value, _SYMBOLIC) and not free_unbacked_symbols(value):
                return self._size(value)
            return self._elements[node], self._shape(node), getattr(value, "dtype", None)

        return repr(map_aggregate(arguments, lambda x: key(x) if isinstance(x, Node) else x))

    def _add(self, node: Node) -> None:
        self._compute(node)
        same = self._operand_that_it_equals(node)
        if isinstance(self._known.get(node), torch.Tensor):
            self._elements[node] = self._number(_content_of(self._known[node].flatten()))
        elif same is not None:
            self._elements[node] = self._elements[same]
        elif node.op == "get_attr":
            self._elements[node] = self._number(node)
        else:
            self._elements[node] = self._number((node.target, self._key(self._arguments(node))))

    def _compute(self, node: Node) -> None:
        value = node.meta.get("val")
        if isinstance(value, torch.SymInt) and self._size(value).is_Integer:
            self._known[node] = int(self._size(value))
        elif isinstance(value, torch.Tensor) and isinstance(node.target, torch._ops.OpOverload):
            count = sympy.prod(self._shape(node), sympy.S.One)
            if (
                all(each in self._known for each in node.all_input_nodes)
                and torch.Tag.nondeterministic_seeded not in node.target.tags
                and count.is_Integer
                and count <= _MAX_COMPUTED_ELEMENTS
            ):
                args, kwargs = map_arg((node.args, node.kwargs), self._known.__getitem__)
                self._known[node] = node.target(*args, **kwargs)

    def _is_all(self, operand: Any, number: float) -> bool:
        """Views of a constant hold nothing else, even if their shapes are still dynamic."""
        while isinstance(operand, Node) and operand not in self._known:
            if packet_of(operand) not in _KEEP_THE_ORDER:
                return False
            operand = operand.args[0]
        value = self._known[operand] if isinstance(operand, Node) else operand
        return bool((torch.as_tensor(value) == number).all())

    def _operand_that_it_equals(self, node: Node) -> Node | None:
        packet, args = packet_of(node), node.args
        candidate = None
        if packet in _KEEP_THE_ORDER:
            candidate = args[0]
        elif packet in _NEUTRAL and len(args) == 2 and not node.kwargs:
            if self._is_all(args[1], _NEUTRAL[packet]):
                candidate = args[0]
            elif packet in (aten.add, aten.mul) and self._is_all(args[0], _NEUTRAL[packet]):
                candidate = args[1]
        elif packet is aten.masked_fill and self._is_all(args[1], 0):
            candidate = args[0]
        elif node.target is aten.where.self:
            chosen = (args[i] for i, truth in [(1, 1), (2, 0)] if self._is_all(args[0], truth))
            candidate = next(chosen, None)
        if not isinstance(candidate, Node):
            return None
        a, b = (getattr(each.meta["val"], "dtype", None) for each in (node, candidate))
        is_as_large = sympy.prod(self._shape(node)) == sympy.prod(self._shape(candidate))
        return candidate if a == b and is_as_large else None

    def _arguments(self, node: Node) -> Any:
        """Attention gets no mask where its mask hides nothing."""
        if node.target is not aten.scaled_dot_product_attention.default:
            return node.args, node.kwargs
        formals = node.target._schema.arguments
        given = {formal.name: formal.default_value for formal in formals} | node.kwargs
        given |= dict(zip((formal.name for formal in formals), node.args, strict=False))
        mask = given["attn_mask"]
        if mask is not None and self._is_all(mask, mask.meta["val"].dtype == torch.bool):
            given["attn_mask"] = None
        if self._shape(given["key"])[-2] == 1:
            given["is_causal"] = False
        return given
