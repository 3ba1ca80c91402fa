"""NIR's arithmetic on arrays of lanes, as far as branches depend on it.

A value of any type is its bits, in a uint64.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Lanes = NDArray[Any]


def _unsigned(value: Lanes, _bits: int) -> Lanes:
    return value


def _signed(value: Lanes, bits: int) -> Lanes:
    return (value << (64 - bits)).view(np.int64) >> (64 - bits)


def _float(value: Lanes, bits: int) -> Lanes:
    return value.astype(f"u{bits // 8}").view(f"f{bits // 8}")


def _field(value: Lanes, offset: Lanes, width: Lanes) -> Lanes:
    return (value >> (offset & 31)) & ((1 << (width & 31)) - 1)


def _highest_bit(value: Lanes) -> Lanes:
    return np.frexp(value.astype(np.float64))[1] - 1


def _same(value: Lanes) -> Lanes:
    return value


_COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "ge": operator.ge}
_ORDERED = _COMPARISONS | {"min": np.minimum, "max": np.maximum}

# By how the operands are read.
_OPERATIONS: dict[Callable[[Lanes, int], Lanes], dict[str, Callable[..., Lanes]]] = {
    _unsigned: {f"u{name}": function for name, function in _ORDERED.items()}
    | {
        "mov": _same,
        "u2u": _same,
        "u2f": lambda a: a.astype(np.float32),
        "b2b": lambda a: a != 0,
        "b2i": lambda a: a & 1,
        "iadd": operator.add,
        "iadd3": lambda a, b, c: a + b + c,
        "isub": operator.sub,
        "ineg": operator.neg,
        "imul": operator.mul,
        "amul": operator.mul,
        "umul24": operator.mul,
        "umul_low": lambda a, b: (a & 0xFFFF) * (b & 0xFFFF),
        "udiv": operator.floordiv,
        "umod": operator.mod,
        "imad": lambda a, b, c: a * b + c,
        "umul_high": lambda a, b: (a * b) >> 32,
        "uadd_sat": lambda a, b: np.minimum(a + b, 0xFFFFFFFF),
        "usub_sat": lambda a, b: a - np.minimum(a, b),
        "uadd_carry": lambda a, b: (a + b) >> 32,
        "iand": operator.and_,
        "ior": operator.or_,
        "ixor": operator.xor,
        "inot": operator.invert,
        "ishl": lambda a, b: a << (b & 31),
        "ushr": lambda a, b: a >> (b & 31),
        "bcsel": lambda a, b, c: np.where(a != 0, b, c),
        "bitnz": lambda a, b: (a >> (b & 31)) & 1 != 0,
        "bitz": lambda a, b: (a >> (b & 31)) & 1 == 0,
        "bitfield_select": lambda mask, a, b: (mask & a) | (~mask & b),
        "ubfe": _field,
        "ubitfield_extract": _field,
        "extract_u8": lambda a, b: (a >> (8 * b)) & 0xFF,
        "extract_u16": lambda a, b: (a >> (16 * b)) & 0xFFFF,
        "insert_u8": lambda a, b: (a & 0xFF) << (8 * b),
        "insert_u16": lambda a, b: (a & 0xFFFF) << (16 * b),
        "ufind_msb": _highest_bit,
        "find_lsb": lambda a: _highest_bit(a & -a),
    },
    _signed: {f"i{name}": function for name, function in _ORDERED.items()}
    | {
        "i2i": _same,
        "i2f": lambda a: a.astype(np.float32),
        "iabs": np.abs,
        "isign": np.sign,
        "idiv": lambda a, b: (a - np.fmod(a, b)) // b,
        "imod": operator.mod,
        "irem": np.fmod,
        "imul24": operator.mul,
        "imul_high": lambda a, b: (a * b) >> 32,
        "ishr": lambda a, b: a >> (b & 31),
        "extract_i8": lambda a, b: (a >> (8 * b)).astype(np.int8),
        "extract_i16": lambda a, b: (a >> (16 * b)).astype(np.int16),
    },
    _float: {f"f{name}": function for name, function in _ORDERED.items()}
    | {
        "f2i": lambda a: a.astype(np.int64),
        "f2u": lambda a: a.astype(np.int64),
        "fneu": operator.ne,
        "fneg": operator.neg,
        "fadd": operator.add,
        "fmul": operator.mul,
        "ffma": lambda a, b, c: a.astype(np.float64) * b + c,
        "frcp": np.reciprocal,
        "ffloor": np.floor,
        "fceil": np.ceil,
    },
}
_BY_NAME = {
    name: (read, function)
    for read, table in _OPERATIONS.items()
    for name, function in table.items()
}


def find(name: str, operand_bits: list[int], bits: int) -> Callable[..., Lanes] | None:
    """The operation on one component of each operand, or None if it is not one of these."""
    # The sizes of the results are in the names of conversions, and Mali has booleans of its own.
    entry = _BY_NAME.get(re.sub(r"_pan$|(?<=^[uifb]2[uifb])\d+$", "", name))
    if entry is None:
        return None
    read, function = entry

    def evaluate(*operands: Lanes) -> Lanes:
        result = function(*map(read, operands, operand_bits))
        if result.dtype.kind == "f":
            result = result.astype(f"f{bits // 8}").view(f"u{bits // 8}")
        elif result.dtype.kind == "b":
            result = -result.astype(np.int64)
        return result.astype(np.uint64) & ((1 << bits) - 1)

    return evaluate
