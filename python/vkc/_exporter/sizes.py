"""Translates PyTorch's symbolic sizes, which are sympy expressions."""

from __future__ import annotations

import functools
import re
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from vkc._error import Error
from vkc._exporter.graph import Extent, Method, Symbol, ValueRef

_INT64_MAX = 2**63 - 1

# By the name of the sympy class.
_OPERATORS = {
    "Add": "sym.add",
    "Mul": "sym.mul",
    "Pow": "sym.pow",
    "PowByNatural": "sym.pow",
    "FloorDiv": "sym.floordiv",
    "CleanDiv": "sym.floordiv",
    "IntTrueDiv": "sym.truediv",
    "FloatTrueDiv": "sym.truediv",
    "Mod": "sym.mod",
    "PythonMod": "sym.mod",
    "Min": "sym.min",
    "Max": "sym.max",
    "ToFloat": "sym.float",
    "TruncToInt": "sym.trunc",
    "FloorToInt": "sym.floor",
    "CeilToInt": "sym.ceil",
    "Equality": "sym.eq",
    "Unequality": "sym.ne",
    "StrictLessThan": "sym.lt",
    "LessThan": "sym.le",
    "StrictGreaterThan": "sym.gt",
    "GreaterThan": "sym.ge",
    "And": "sym.and",
    "Or": "sym.or",
    "Not": "sym.not",
}


class Sizes:
    """The symbols of one method."""

    def __init__(self, program: ExportedProgram, method: Method) -> None:
        self._ranges = program.range_constraints
        self._method = method
        self._ids: dict[sympy.Expr, int] = {}
        # The input, its axis and its extent, from which each symbol follows.
        self._sources: dict[sympy.Expr, tuple[ValueRef, int, Extent]] = {}

    def declare_input(self, name: str, value: ValueRef, tensor: torch.Tensor) -> list[Extent]:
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
            self._method.symbols.append(Symbol(f"{name}.shape[{axis}]", max(low, 0), high))
            self._sources[root] = (value, axis, self.extent(size))
        return self.shape(tensor)

    def shape(self, tensor: torch.Tensor) -> list[Extent]:
        return [self.extent(size) for size in tensor.shape]

    def extent(self, size: int | torch.SymInt) -> Extent:
        if isinstance(size, int) or size.node.expr.is_Integer:
            return Extent(int(size))
        root, scale, offset = _as_linear(size.node.expr)
        return Extent(offset, scale, self._ids[root]) if root in self._ids else Extent(0, 1)

    def bounds(self, number: Any) -> tuple[int, int] | None:
        if not isinstance(number, torch.SymInt):
            return None
        return self._bounds(number.node.expr, number)

    def _bounds(self, expr: sympy.Expr, number: torch.SymInt) -> tuple[int, int]:
        known = self._ranges.get(expr) or number.node.shape_env.bound_sympy(expr)
        return int(max(known.lower, -_INT64_MAX)), int(min(known.upper, _INT64_MAX))

    def can_emit(self, expr: sympy.Basic) -> bool:
        return all(
            part in self._sources or part.is_Number or type(part).__name__ in _OPERATORS
            for part in sympy.preorder_traversal(expr)
        )

    def emit(self, expr: sympy.Basic) -> Any:
        """Appends the calls that compute `expr`, and gives it as an argument."""
        call = self._method.add_call
        if expr in self._sources:
            value, axis, extent = self._sources[expr]
            size = call("aten.sym_size.int", value, axis)
            return call("sym.floordiv", call("sym.sub", size, extent.offset), extent.scale)
        if expr.is_Number:
            return int(expr) if expr.is_Integer else float(expr)
        op = _OPERATORS[type(expr).__name__]
        operands = [self.emit(part) for part in expr.args]
        if len(operands) == 1:
            return call(op, *operands)
        return functools.reduce(lambda a, b: call(op, a, b), operands)

    def require_guards(self, program: ExportedProgram) -> None:
        """Makes a run fail for the sizes at which the model would have taken another branch."""
        sizes = [
            size
            for node in program.graph.find_nodes(op="placeholder")
            for size in getattr(node.meta.get("val"), "shape", ())
            if isinstance(size, torch.SymInt)
        ]
        if not sizes:
            return
        environment = sizes[0].node.shape_env
        names = {str(root): self._method.symbols[i].name for root, i in self._ids.items()}
        for guard in dict.fromkeys(environment.replace(g.expr) for g in environment.guards):
            if not _excludes_degenerate_size(guard) and self.can_emit(guard):
                text = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(guard))
                message = f"the model was exported for sizes that satisfy {text}"
                self._method.add_call("aten._assert_scalar.default", self.emit(guard), message)


def _as_linear(expr: sympy.Expr) -> tuple[sympy.Expr, int, int]:
    """`root`, `scale` and `offset` for which `expr` is `scale * root + offset`."""
    offset, rest = expr.as_coeff_Add()
    scale, root = rest.as_coeff_Mul()
    if scale.is_Integer and offset.is_Integer and scale > 0:
        return root, int(scale), int(offset)
    return expr, 1, 0


def _excludes_degenerate_size(guard: sympy.Basic) -> bool:
    """PyTorch assumes that no size is 0 or 1 to settle its strides, which mean nothing here."""
    if any("Mod" in type(part).__name__ for part in sympy.preorder_traversal(guard)):
        return False
    if isinstance(guard, sympy.Ne):
        return any(side in (0, 1) for side in guard.args)
    if isinstance(guard, sympy.Ge | sympy.Le | sympy.Gt | sympy.Lt):
        return guard.lts in (0, 1) or (guard.lts == 2 and isinstance(guard, sympy.Ge | sympy.Le))
    return False
