"""Makes a run fail where a guard does not hold, and tells the user at which sizes that is."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from vkc._error import Error
from vkc._exporter import formulas
from vkc._exporter.graph import Call, Method
from vkc._exporter.guards import Cause, Guard
from vkc._exporter.sizes import Sizes

# A guard that holds in more runs of sizes than this is better given as a formula.
_MAX_RUNS = 4
_MAX_LISTED = 12
_MAX_TEXT = 300


def require_guards(guards: Iterable[Guard], sizes: Sizes, method: Method) -> None:
    ranges = sizes.ranges()
    listed = []
    for guard in _distinct(guards, ranges):
        text = _describe(guard.condition, sizes)
        place = f"{guard.line}: " if guard.line else ""
        message = f"{place}the model was exported for sizes at which {text}"
        for part in _computable_parts(guard.condition, sizes):
            if not sizes.can_emit(part):
                raise Error(
                    f"{place}the model depends on whether {text}, which a run cannot check; "
                    "write the test with integers, or make those sizes static"
                )
            arguments = [sizes.emit(part), message]
            method.calls.append(Call("guard", "aten._assert_scalar.default", arguments, []))
        if guard.cause != Cause.REQUIREMENT:
            listed.append(place + text)
    if listed:
        if len(listed) > _MAX_LISTED:
            listed[_MAX_LISTED:] = [f"and {len(listed) - _MAX_LISTED} more"]
        warnings.warn(
            f"'{method.name}' follows the path that the example took, and will refuse to run "
            "unless:\n  " + "\n  ".join(listed),
            stacklevel=1,
        )


def _distinct(guards: Iterable[Guard], ranges: formulas.Ranges) -> Iterator[Guard]:
    """Those that can fail, each once. The model's branches come first, to be reported first."""
    kept: list[sympy.Basic] = []
    order = {Cause.BRANCH: 0, Cause.REQUIREMENT: 1, Cause.OPERATOR: 2}
    for guard in sorted(guards, key=lambda guard: order[guard.cause]):
        condition = guard.condition
        if condition in kept or not condition.free_symbols <= ranges.keys():
            continue
        # What is known of a size suffices to drop most of the guards that follow from it.
        earlier = [each for each in kept if each.free_symbols <= condition.free_symbols]
        if not formulas.always(condition, ranges, given=earlier):
            kept.append(condition)
            yield guard


def _computable_parts(condition: sympy.Basic, sizes: Sizes) -> list[sympy.Basic]:
    """Conditions that together say the same. Those on one size need no floats, whatever it has."""
    spans = formulas.runs(sympy.Not(condition), sizes.ranges())
    is_exact = sizes.can_emit(condition) and not condition.has(sympy.Float)
    if spans is None or (len(spans) > _MAX_RUNS and is_exact):
        return [formulas.without_fractions(condition)]
    size = formulas.opaque(*condition.free_symbols)
    return [sympy.Or(size < first, size > last) for first, last in spans]


def _describe(condition: sympy.Basic, sizes: Sizes) -> str:
    spans = formulas.runs(condition, sizes.ranges())
    if spans is None or len(spans) > _MAX_RUNS:
        text = _Printer(sizes).doprint(condition)
        return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
    name, extent = sizes.source_of(*condition.free_symbols)
    ends = ([extent.scale * end + extent.offset for end in span] for span in spans)
    return f"{name} is " + " or ".join(f"{a}" if a == b else f"{a} to {b}" for a, b in ends)


class _Printer(StrPrinter):
    """Writes a condition as Python, on the shapes of the inputs."""

    _INFIX = {  # noqa: RUF012
        "FloorDiv": "//", "CleanDiv": "//", "IntTrueDiv": "/", "FloatTrueDiv": "/", "Mod": "%",
        "PythonMod": "%", "PowByNatural": "**", "FloatPow": "**", "BitwiseFn_bitwise_and": "&",
    }  # fmt: skip
    _FUNCTIONS = {  # noqa: RUF012
        "Min": "min", "Max": "max", "TruncToInt": "int", "FloorToInt": "floor", "CeilToInt": "ceil",
        "RoundToInt": "round",
    }  # fmt: skip

    def __init__(self, sizes: Sizes) -> None:
        super().__init__({"full_prec": False})
        self._sizes = sizes

    def _print(self, expr: sympy.Basic, **options: object) -> str:
        name = type(expr).__name__
        if isinstance(expr, sympy.Symbol):
            size, (offset, scale, _) = self._sizes.source_of(expr)
            size = f"({size} - {offset})" if offset else size
            return size if scale == 1 else f"({size} // {scale})"
        if name in ("Identity", "ToFloat"):
            return str(self.parenthesize(expr.args[0], PRECEDENCE["Mul"]))
        if isinstance(expr, sympy.Rel):
            return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"
        if isinstance(expr, sympy.And | sympy.Or):
            return "(" + f" {name.lower()} ".join(map(self._print, expr.args)) + ")"
        if isinstance(expr, sympy.Not):
            return f"not {self._print(expr.args[0])}"
        if name in self._INFIX:
            operands = (self.parenthesize(each, PRECEDENCE["Mul"]) for each in expr.args)
            return f" {self._INFIX[name]} ".join(operands)
        if name in self._FUNCTIONS or name.startswith("OpaqueUnaryFn_"):
            function = self._FUNCTIONS.get(name, name.removeprefix("OpaqueUnaryFn_"))
            return f"{function}({', '.join(map(self._print, expr.args))})"
        return str(super()._print(expr, **options))
