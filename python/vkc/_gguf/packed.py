"""A weight as small integers and the scales of their groups, which the compiler keeps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

# A GPU may flush subnormal halves to zero, and scales often are such. Times this, none is.
_HALF_BOOST = 2.0**10


@dataclass
class Blocks:
    """A weight is `(level - zero_point) * product(scales) + product(offsets)`.

    Each array has a row for each of the weight's, which it divides into groups of one size. The
    first of the scales, and of the offsets, is of halves, and any other of signed bytes.
    """

    # Signed.
    integers: NDArray[np.int8]
    bits: int
    scales: list[NDArray[Any]]
    offsets: list[NDArray[Any]] = field(default_factory=list)
    zero_point: int = 0
    # The level is the integer itself, or else this polynomial of it, lowest power first, rounded.
    curve: Sequence[float] = ()


@torch.library.custom_op("vkc::dequantize_blocks", mutates_args=())  # type: ignore[untyped-decorator]
def dequantize_blocks(
    packed: Tensor,
    bits: int,
    curve: Sequence[float],
    zero_point: int,
    scales: Sequence[Tensor],
    offsets: Sequence[Tensor],
    unit: float,
) -> Tensor:
    """As `Blocks` has it, with both products times `unit`.

    The integers follow one another in the rows of `packed`, from the lowest bit of each byte up.
    """
    integers = _unpack(packed, bits)
    if curve:
        half = 2 ** (bits - 1)
        table = np.polyval(curve[::-1], np.arange(-half, half)).round().astype(np.float32)
        weights = torch.from_numpy(table[(integers + half).numpy()])
    else:
        weights = integers.float()
    if zero_point:
        weights -= zero_point
    for factors, apply in (scales, Tensor.mul_), (offsets, Tensor.add_):
        if factors:
            groups = max(factor.shape[-1] for factor in factors)
            spread = [x.float().repeat_interleave(groups // x.shape[-1], -1) for x in factors]
            product = functools.reduce(torch.mul, spread, torch.tensor(unit))
            apply(weights.unflatten(-1, (groups, -1)), product[..., None])
    return weights


@dequantize_blocks.register_fake  # type: ignore[untyped-decorator]
def _(packed: Tensor, bits: int, *_: Any) -> Tensor:
    return packed.new_empty(*packed.shape[:-1], packed.shape[-1] * 8 // bits, dtype=torch.float32)


def _unpack(packed: Tensor, bits: int) -> Tensor:
    if bits == 8:
        return packed.view(torch.int8)
    # Eight integers fill `bits` bytes. Each goes to the top of a byte, and is shifted down signed.
    rows = np.ascontiguousarray(packed.numpy().reshape(-1, bits).T)
    tops = np.empty((rows.shape[1], 8), np.uint8)
    for i in range(8):
        byte, shift = divmod(i * bits, 8)
        spare = 8 - bits - shift
        if spare >= 0:
            tops[:, i] = rows[byte] * np.uint8(1 << spare)
        else:
            tops[:, i] = rows[byte] >> -spare | rows[byte + 1] * np.uint8(1 << 8 + spare)
    return (torch.from_numpy(tops.view(np.int8)) >> 8 - bits).view(*packed.shape[:-1], -1)


def _pack(integers: NDArray[np.int8], bits: int) -> NDArray[np.uint8]:
    fields = np.ascontiguousarray(integers.view(np.uint8).reshape(-1, 8).T) & (1 << bits) - 1
    rows = np.zeros((bits, fields.shape[1]), np.uint8)
    for i in range(8):
        byte, shift = divmod(i * bits, 8)
        rows[byte] |= fields[i] << shift
        if shift + bits > 8:
            rows[byte + 1] |= fields[i] >> 8 - shift
    return rows.T.reshape(*integers.shape[:-1], -1)


class Dequantize(nn.Module):
    """The parametrization of a weight that is stored as `packed`."""

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self.bits, self.curve, self.zero_point = blocks.bits, list(blocks.curve), blocks.zero_point
        halves = blocks.scales[:1] + blocks.offsets[:1]
        fits = all(np.abs(x).max() <= np.finfo(np.float16).max / _HALF_BOOST for x in halves)
        boost = _HALF_BOOST if fits else 1.0
        self.unit, self.scale_count = 1 / boost, len(blocks.scales)
        for i, factor in enumerate(blocks.scales + blocks.offsets):
            tensor = torch.from_numpy(np.array(factor, order="C"))
            self.register_buffer(
                f"factor{i}", tensor * boost if tensor.is_floating_point() else tensor
            )

    @staticmethod
    def packed(blocks: Blocks) -> Tensor:
        return torch.from_numpy(np.array(_pack(blocks.integers, blocks.bits), order="C"))

    def forward(self, packed: Tensor) -> Tensor:
        factors = list(self._buffers.values())
        scales, offsets = factors[: self.scale_count], factors[self.scale_count :]
        return dequantize_blocks(
            packed, self.bits, self.curve, self.zero_point, scales, offsets, self.unit
        )


class Widen(nn.Module):
    """The parametrization of a weight that is stored in 16 bits."""

    def forward(self, stored: Tensor) -> Tensor:
        return stored.float()
