"""Translates PyTorch's symbolic sizes, which are sympy expressions."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.value_ranges import ValueRanges

from vkc._error import Error
from vkc._exporter import formulas
from vkc._exporter.graph import Extent, Method, Symbol, ValueRef

_INT64_MAX = 2**63 - 1


class _Source(NamedTuple):
    """What a symbol is read off: an axis of an input, or an input that is a number."""

    name: str
    value: ValueRef
    axis: int | None
    extent: Extent
    bounds: tuple[int, int]


class Sizes:
    """The symbols of one method."""

    def __init__(self, program: ExportedProgram, method: Method) -> None:
        self._ranges = program.range_constraints
        self._method = method
        self._ids: dict[sympy.Expr, int] = {}
        self._sources: dict[sympy.Expr, _Source] = {}

    def declare_input(
        self, name: str, spelling: str, value: ValueRef, tensor: torch.Tensor
    ) -> list[Extent]:
        """The shape of an input. Each size that is not yet known becomes a symbol."""
        for axis, size in enumerate(tensor.shape):
            extent = self.extent(size)
            if extent.scale == 0 or extent.symbol >= 0:
                continue
            root, _, _ = _as_linear(size.node.expr)
            low, high = self._bounds(root, size)
            if high == _INT64_MAX:
                raise Error(
                    f"dimension {axis} of the input '{name}' has no upper bound, and vkc plans "
                    "memory for the largest shape; give one in dynamic_shapes, as in "
                    f"{{{axis}: torch.export.Dim('size', max=1024)}}"
                )
            self._ids[root] = len(self._method.symbols)
            bounds = max(low, 0), high
            self._method.symbols.append(Symbol(f"{name}.shape[{axis}]", *bounds))
            spelled = f"{spelling}.shape[{axis}]"
            self._sources[root] = _Source(spelled, value, axis, self.extent(size), bounds)
        return self.shape(tensor)

    def declare_number(self, spelling: str, value: ValueRef, number: torch.SymInt) -> None:
        expr = number.node.expr
        if expr.is_Symbol and expr not in self._sources:
            bounds = self._bounds(expr, number)
            self._sources[expr] = _Source(spelling, value, None, Extent(0, 1), bounds)

    def shape(self, tensor: torch.Tensor) -> list[Extent]:
        return [self.extent(size) for size in tensor.shape]

    def extent(self, size: int | torch.SymInt) -> Extent:
        if isinstance(size, int) or size.node.expr.is_Integer:
            return Extent(int(size))
        root, scale, offset = _as_linear(size.node.expr)
        return Extent(offset, scale, self._ids[root]) if root in self._ids else Extent(0, 1)

    def bounds(self, number: Any) -> tuple[int, int] | None:
        """Those of an integer that is read from a tensor."""
        if not isinstance(number, torch.SymInt) or not number.node.expr.is_Symbol:
            return None
        return self._bounds(number.node.expr, number)

    def bounds_from_data(self, tensor: torch.Tensor) -> tuple[int, int] | None:
        """Those of the one size of a tensor that comes from data, if it has just one."""
        sizes = [
            size
            for size in tensor.shape
            if isinstance(size, torch.SymInt) and free_unbacked_symbols(size)
        ]
        return self.bounds(sizes[0]) if len(sizes) == 1 else None

    def _bounds(self, expr: sympy.Expr, number: torch.SymInt) -> tuple[int, int]:
        known = self._ranges.get(expr) or number.node.shape_env.bound_sympy(expr)
        return int(max(known.lower, -_INT64_MAX)), int(min(known.upper, _INT64_MAX))

    def can_emit(self, expr: sympy.Basic) -> bool:
        return all(
            part in self._sources or part.is_Number or type(part).__name__ in formulas.OPERATORS
            for part in sympy.preorder_traversal(expr)
        )

    def emit(self, expr: sympy.Basic) -> Any:
        """Appends the calls that compute `expr`, and gives it as an argument."""
        call = self._method.add_call
        if expr in self._sources:
            _, value, axis, extent, _ = self._sources[expr]
            if axis is None:
                return value
            size = call("aten.sym_size.int", value, axis)
            return call("sym.floordiv", call("sym.sub", size, extent.offset), extent.scale)
        if expr.is_Number:
            return int(expr) if expr.is_Integer else float(expr)
        op, _ = formulas.OPERATORS[type(expr).__name__]
        operands = [self.emit(part) for part in expr.args]
        if len(operands) == 1:
            return call(op, *operands)
        return functools.reduce(lambda a, b: call(op, a, b), operands)

    def ranges(self) -> formulas.Ranges:
        """Those that a run is held to."""
        return {root: ValueRanges(*source.bounds) for root, source in self._sources.items()}

    def source_of(self, symbol: sympy.Expr) -> tuple[str, Extent]:
        """The size that a symbol is read off, such as "image.shape[2]", and how."""
        return self._sources[symbol].name, self._sources[symbol].extent


def _as_linear(expr: sympy.Expr) -> tuple[sympy.Expr, int, int]:
    """`root`, `scale` and `offset` for which `expr` is `scale * root + offset`."""
    offset, rest = expr.as_coeff_Add()
    scale, root = rest.as_coeff_Mul()
    if scale.is_Integer and offset.is_Integer and scale > 0:
        return root, int(scale), int(offset)
    return expr, 1, 0
