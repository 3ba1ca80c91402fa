"""Decides facts about bounded sizes by trying every size.

Sympy proves little about rounding and remainders, and slowly. A size has few values, so the table
of a formula is quick to make, and it is exact.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from torch.utils._sympy.functions import FloorDiv, Identity, Max, Min, Mod, PythonMod
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

# PyTorch's range for each symbol. Its ends are inclusive, and may be infinite.
Ranges = Mapping[sympy.Symbol, Any]

_MAX_POINTS = 1 << 22
_MAX_DENOMINATOR = 10**6
_MAX_DIVISOR = 1000

# By the name of the sympy class: the compiler's operator, and NumPy's.
OPERATORS: dict[str, tuple[str, Any]] = {
    "Add": ("sym.add", np.add),
    "Mul": ("sym.mul", np.multiply),
    "Pow": ("sym.pow", np.power),
    "PowByNatural": ("sym.pow", np.power),
    "FloatPow": ("sym.pow", np.power),
    "FloorDiv": ("sym.floordiv", np.floor_divide),
    "CleanDiv": ("sym.floordiv", np.floor_divide),
    "IntTrueDiv": ("sym.truediv", np.divide),
    "FloatTrueDiv": ("sym.truediv", np.divide),
    "Mod": ("sym.mod", np.mod),
    "PythonMod": ("sym.mod", np.mod),
    "Min": ("sym.min", np.minimum),
    "Max": ("sym.max", np.maximum),
    "OpaqueUnaryFn_sqrt": ("sym.sqrt", np.sqrt),
    "Identity": ("sym.trunc", np.trunc),
    "ToFloat": ("sym.float", np.positive),
    "TruncToInt": ("sym.trunc", np.trunc),
    "FloorToInt": ("sym.floor", np.floor),
    "CeilToInt": ("sym.ceil", np.ceil),
    "Equality": ("sym.eq", np.equal),
    "Unequality": ("sym.ne", np.not_equal),
    "StrictLessThan": ("sym.lt", np.less),
    "LessThan": ("sym.le", np.less_equal),
    "StrictGreaterThan": ("sym.gt", np.greater),
    "GreaterThan": ("sym.ge", np.greater_equal),
    "And": ("sym.and", np.logical_and),
    "Or": ("sym.or", np.logical_or),
    "Not": ("sym.not", np.logical_not),
}
_ONLY_IN_NUMPY: dict[str, Any] = {
    "RoundToInt": np.rint,
    "OpaqueUnaryFn_log2": np.log2,
    "BitwiseFn_bitwise_and": lambda a, b: (np.int64(a) & np.int64(b)).astype(float),
}


def is_bounded(expr: sympy.Basic, ranges: Ranges) -> bool:
    return expr.free_symbols <= ranges.keys() and all(
        isinstance(end, sympy.Integer)
        for symbol in expr.free_symbols
        for end in (ranges[symbol].lower, ranges[symbol].upper)
    )


def tabulate(expr: sympy.Basic, ranges: Ranges) -> NDArray[Any] | None:
    """The values of `expr`, with an axis for each symbol, or None if there are too many."""
    if not is_bounded(expr, ranges):
        return None
    symbols = sorted(expr.free_symbols, key=str)
    spans = [(int(ranges[symbol].lower), int(ranges[symbol].upper) + 1) for symbol in symbols]
    if math.prod(end - first for first, end in spans) > _MAX_POINTS:
        return None
    axes = np.meshgrid(
        *(np.arange(*span, dtype=float) for span in spans), indexing="ij", sparse=True
    )
    leaves = dict(zip(symbols, axes, strict=True))

    @functools.cache
    def table(part: sympy.Basic) -> Any:
        if part in leaves:
            return leaves[part]
        if not part.args:
            return _as_float(part)
        name = type(part).__name__
        function = OPERATORS[name][1] if name in OPERATORS else _ONLY_IN_NUMPY.get(name)
        if function is None:
            return _point_by_point(part, leaves)
        operands = [table(operand) for operand in part.args]
        return function(*operands) if len(operands) == 1 else functools.reduce(function, operands)

    with np.errstate(all="ignore"):
        return np.asarray(table(expr))


def _as_float(constant: sympy.Basic) -> float:
    return float(bool(constant) if constant.is_Boolean else constant)


def _point_by_point(expr: sympy.Basic, leaves: Mapping[sympy.Symbol, Any]) -> Any:
    symbols = list(expr.free_symbols)

    def value(*sizes: float) -> float:
        point = {symbol: sympy.Integer(size) for symbol, size in zip(symbols, sizes, strict=True)}
        try:
            return _as_float(expr.xreplace(point))
        except (ArithmeticError, TypeError, ValueError):
            return math.nan

    return np.vectorize(value)(*(leaves[symbol] for symbol in symbols))


def always(condition: sympy.Basic, ranges: Ranges, given: Sequence[sympy.Basic] = ()) -> bool:
    """True if `condition` holds for all sizes in `ranges` at which those `given` do.

    False means only that there is no proof.
    """
    if given:
        failures = (sympy.Not(each, evaluate=False) for each in given)
        values = tabulate(sympy.Or(condition, *failures, evaluate=False), ranges)
        if values is not None:
            return bool(values.all())
    if isinstance(condition, sympy.And):
        return all(always(part, ranges) for part in condition.args)
    if isinstance(condition, sympy.Or) and any(always(part, ranges) for part in condition.args):
        return True
    values = tabulate(condition, ranges)
    if values is not None:
        return bool(values.all())
    if isinstance(condition, sympy.Eq) and sympy.expand(condition.lhs - condition.rhs) == 0:
        return True
    known = {symbol: ranges[symbol] for symbol in condition.free_symbols if symbol in ranges}
    try:
        return bound_sympy(condition, known).lower is sympy.true
    except (KeyError, AttributeError):  # It has no rule for one of the functions.
        return False


def at_least(least: int, ranges: Ranges) -> Ranges:
    """The ranges without their values below `least`, where that leaves any."""
    return {
        symbol: ValueRanges(least, known.upper) if known.lower < least <= known.upper else known
        for symbol, known in ranges.items()
        if known.is_int
    }


def runs(condition: sympy.Basic, ranges: Ranges) -> list[tuple[int, int]] | None:
    """The first and last size of each run in which a condition on one bounded symbol holds."""
    values = tabulate(condition, ranges) if len(condition.free_symbols) == 1 else None
    if values is None:
        return None
    [symbol] = condition.free_symbols
    edges = np.flatnonzero(np.diff(values.astype(bool), prepend=False, append=False))
    ends = (edges + int(ranges[symbol].lower)).tolist()
    return [(first, end - 1) for first, end in zip(ends[::2], ends[1::2], strict=True)]


def shortened(size: sympy.Expr, ranges: Ranges) -> sympy.Expr:
    """A formula of one symbol as `a * ((n + b) // c) + d`, if it is that, however it was spelled.

    Otherwise each padded layer would triple the formula of an image's size.
    """
    is_long = len(size.atoms(sympy.Function, Min, Max)) >= (1 if size.has(Mod, PythonMod) else 2)
    if not is_long or len(size.free_symbols) != 1 or not is_bounded(size, ranges):
        return size
    [symbol] = size.free_symbols
    # PyTorch's ranges leave out 0.
    first = int(ranges[symbol].lower) if ranges[symbol].lower != 1 else 0
    values = tabulate(size, {symbol: ValueRanges(first, ranges[symbol].upper)})
    if values is None or not np.isfinite(values).all():
        return size
    steps = np.flatnonzero(np.diff(values)) + 1
    if len(steps) < 2:
        return size
    divisor, scale = int(steps[1] - steps[0]), int(values[steps[0]] - values[0])
    shift = -(first + int(steps[0])) % divisor
    offsets = values - scale * ((np.arange(len(values)) + first + shift) // divisor)
    if (offsets != offsets[0]).any():
        return size
    return scale * FloorDiv(symbol + shift, divisor) + int(offsets[0])


def as_quotient(values: NDArray[Any], first: int) -> tuple[int, int, int] | None:
    """`a`, `b` and `c` for which the value at each `n` from `first` on is `(a * n + b) // c`."""
    sizes = np.arange(len(values)) + first
    slope = (values[-1] - values[0]) / max(len(values) - 1, 1)
    for divisor in range(1, _MAX_DIVISOR + 1):
        factor = round(slope * divisor)
        if abs(factor / divisor - slope) * (len(values) - 1) <= 1:
            shifts = values * divisor - sizes * factor
            if shifts.max() - shifts.min() < divisor:
                return factor, int(shifts.max()), divisor
    return None


def opaque(expr: sympy.Expr) -> sympy.Expr:
    """`expr` in a form in which sympy does not take sizes to be positive."""
    return expr.xreplace({symbol: Identity(symbol) for symbol in expr.free_symbols})


def without_fractions(condition: sympy.Basic) -> sympy.Basic:
    """`h / w > 1.5` as `2 * h - 3 * w > 0`, since a GPU's division is not exact."""
    if isinstance(condition, sympy.And | sympy.Or | sympy.Not):
        return condition.func(*map(without_fractions, condition.args))
    if not condition.is_Relational:
        return condition

    def exact(part: sympy.Basic) -> sympy.Basic:
        name = type(part).__name__
        if part.is_Float:
            return sympy.Rational(float(part)).limit_denominator(_MAX_DENOMINATOR)
        if name == "ToFloat":
            return exact(part.args[0])
        if name.endswith("TrueDiv"):
            return exact(part.args[0]) / exact(part.args[1])
        return part.func(*map(exact, part.args)) if part.is_Add or part.is_Mul else part

    difference = exact(condition.lhs) - exact(condition.rhs)
    if difference == condition.lhs - condition.rhs:
        return condition
    top, bottom = sympy.fraction(sympy.together(difference))
    return condition.func(top if bottom.is_positive else top * bottom, 0)


def size_above_one(condition: sympy.Basic) -> sympy.Expr | None:
    """The size that `condition` says is not 0 or 1, if it says that."""
    if isinstance(condition, sympy.Ne) and (condition.lhs in (0, 1) or condition.rhs in (0, 1)):
        return condition.lhs if condition.rhs in (0, 1) else condition.rhs
    if isinstance(condition, sympy.Gt | sympy.Lt) and condition.lts in (0, 1):
        return condition.gts
    if isinstance(condition, sympy.Ge | sympy.Le) and condition.lts in (1, 2):
        return condition.gts
    return None
