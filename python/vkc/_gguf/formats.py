"""Takes GGUF's blocks apart into integers and scales, changing no value."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from vkc._gguf.packed import Blocks

# Of uint8, with one row for each block. NumPy's stubs would widen it at every shift.
Bytes = NDArray[Any]

# Rounded, this polynomial of -8 to 7 is the table of IQ4_NL, with 0.06 to spare at the least. A GPU
# computes it in fewer instructions than it takes to look a table up.
_IQ4_CURVE = (1.4329885, 11.439811, -0.016812202, 0.08183979, 0.0015860459)


def _fields(data: Bytes, bits: int, run: int) -> Bytes:
    """Each `run` bytes hold as many elements in their lowest `bits` bits, and more above."""
    runs = data.reshape(len(data), -1, run)
    parts = [runs >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(parts, 2).reshape(len(data), -1)


def _half(data: Bytes, at: int) -> NDArray[np.float16]:
    return data[:, at : at + 2].copy().view(np.float16)


def _centred(unsigned: Bytes, bits: int) -> NDArray[np.int8]:
    return unsigned.view(np.int8) - np.int8(1 << bits - 1)


def _symmetric(unsigned: Bytes, bits: int, *scales: NDArray[Any]) -> Blocks:
    return Blocks(_centred(unsigned, bits), bits, list(scales))


def _from_zero(unsigned: Bytes, bits: int, scales: list[Any], offsets: list[Any]) -> Blocks:
    return Blocks(_centred(unsigned, bits), bits, scales, offsets, zero_point=-(1 << bits - 1))


def _five_bits(data: Bytes) -> Bytes:
    return _fields(data[:, 4:], 4, 16) | _fields(data[:, :4], 1, 1) << 4


def _q4_0(data: Bytes) -> Blocks:
    return _symmetric(_fields(data[:, 2:], 4, 16), 4, _half(data, 0))


def _q4_1(data: Bytes) -> Blocks:
    return _from_zero(_fields(data[:, 4:], 4, 16), 4, [_half(data, 0)], [_half(data, 2)])


def _q5_0(data: Bytes) -> Blocks:
    return _symmetric(_five_bits(data[:, 2:]), 5, _half(data, 0))


def _q5_1(data: Bytes) -> Blocks:
    return _from_zero(_five_bits(data[:, 4:]), 5, [_half(data, 0)], [_half(data, 2)])


def _q8_0(data: Bytes) -> Blocks:
    return Blocks(data[:, 2:].view(np.int8), 8, [_half(data, 0)])


def _q3_k(data: Bytes) -> Blocks:
    integers = _fields(data[:, 32:96], 2, 32) | _fields(data[:, :32], 1, 32) << 2
    scales = _fields(data[:, 96:104], 4, 8) | _fields(data[:, 104:108], 2, 4) << 4
    return _symmetric(integers, 3, _half(data, 108), _centred(scales, 6))


def _q4_or_q5_k(bits: int, data: Bytes) -> Blocks:
    integers = _fields(data[:, -128:], 4, 32)
    if bits == 5:
        integers |= _fields(data[:, 16:48], 1, 32) << 4

    def six_bits(first: Bytes, nibbles: Bytes) -> NDArray[np.int8]:
        """The top bits of the last four lie above the first four."""
        return np.hstack([first & 63, nibbles | first >> 6 << 4]).view(np.int8)

    scales = six_bits(data[:, 4:8], data[:, 12:16] & 15)
    minima = six_bits(data[:, 8:12], data[:, 12:16] >> 4)
    return _from_zero(integers, bits, [_half(data, 0), scales], [_half(data, 2), -minima])


def _q6_k(data: Bytes) -> Blocks:
    integers = _fields(data[:, :128], 4, 64) | _fields(data[:, 128:192], 2, 32) << 4
    return _symmetric(integers, 6, _half(data, 208), data[:, 192:208].view(np.int8))


def _iq4_nl(data: Bytes) -> Blocks:
    return dataclasses.replace(_q4_0(data), curve=_IQ4_CURVE)


def _iq4_xs(data: Bytes) -> Blocks:
    scales = _fields(data[:, 4:8], 4, 1) | _fields(data[:, 2:4], 2, 1) << 4
    blocks = _symmetric(_fields(data[:, 8:], 4, 16), 4, _half(data, 0), _centred(scales, 6))
    return dataclasses.replace(blocks, curve=_IQ4_CURVE)


FORMATS: dict[str, Callable[[Bytes], Blocks]] = {
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q5_0": _q5_0,
    "Q5_1": _q5_1,
    "Q8_0": _q8_0,
    "Q3_K": _q3_k,
    "Q4_K": functools.partial(_q4_or_q5_k, 4),
    "Q5_K": functools.partial(_q4_or_q5_k, 5),
    "Q6_K": _q6_k,
    "IQ4_NL": _iq4_nl,
    "IQ4_XS": _iq4_xs,
}


def blocks_of(rows: Bytes, kind: gguf.GGMLQuantizationType) -> Blocks:
    """`rows` has the blocks of each row of a weight, which is in one of the `FORMATS`."""
    _, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = FORMATS[kind.name](rows.reshape(-1, block_bytes))

    def by_row(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(*rows.shape[:-1], -1)

    return dataclasses.replace(
        blocks,
        integers=by_row(blocks.integers),
        scales=[by_row(each) for each in blocks.scales],
        offsets=[by_row(each) for each in blocks.offsets],
    )
