"""Buffers with a row for each token, from which a model's caches are made."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.fx.experimental.symbolic_shapes import statically_known_true

_SCALE_GROUP = 32
_LARGEST_BYTE = 127

Write = Callable[[], None]


class Rows(nn.Module):
    """A buffer of [..., slots, width], with the type and the other sizes of `example`."""

    data: torch.Tensor

    def __init__(self, example: torch.Tensor, slots: int) -> None:
        super().__init__()
        self.slots = slots
        *outer, _, width = example.shape
        self.register_buffer("data", example.new_zeros(*outer, slots, width))

    def read(self) -> torch.Tensor:
        return self.data

    def write(self, slots: torch.Tensor, rows: torch.Tensor) -> None:
        self.data[..., slots, :] = rows


class ByteRows(Rows):
    """Stored as int8, with a scale for every 32 elements, so that an outlier coarsens few."""

    scales: torch.Tensor

    def __init__(self, example: torch.Tensor, slots: int) -> None:
        super().__init__(example.to(torch.int8), slots)
        *outer, width = self.data.shape
        self.dtype = example.dtype
        self.group = width if width % _SCALE_GROUP else _SCALE_GROUP
        self.register_buffer("scales", torch.zeros(*outer, width // self.group))

    def read(self) -> torch.Tensor:
        return (self.data.float() * self.scales.repeat_interleave(self.group, -1)).to(self.dtype)

    def write(self, slots: torch.Tensor, rows: torch.Tensor) -> None:
        groups = rows.float().unflatten(-1, (-1, self.group))
        largest = groups.abs().amax(-1, keepdim=True)
        levels = torch.where(largest > 0, groups / largest, 0) * _LARGEST_BYTE
        super().write(slots, levels.round().flatten(-2).to(torch.int8))
        self.scales[..., slots, :] = largest[..., 0] / _LARGEST_BYTE


def extend_ring(
    ring: Rows, new: torch.Tensor, start: Any, first: Any, past: int, later: list[Write]
) -> torch.Tensor:
    """Stores `new` from position `start` on, each row in the slot of its position modulo the size.

    Gives `past` more rows than `new` has, in order from position `first`, which is at least
    `start - past`. Those before position 0 or after the new ones mean nothing. A write that would
    destroy some of them is added to `later`, when they have been read and it needs no copy.
    """
    count = new.shape[-2]
    positions = torch.arange(past + count) + first
    if statically_known_true(past + count <= ring.slots):
        ring.write((torch.arange(count) + start) % ring.slots, new)
        return ring.read()[..., positions % ring.slots, :]

    old = ring.read()[..., positions % ring.slots, :]
    fresh = new[..., (positions - start).clamp(0, count - 1), :]
    kept = torch.sym_min(count, ring.slots)
    last = torch.arange(kept) + (count - kept)
    later.append(lambda: ring.write((last + start) % ring.slots, new[..., last, :]))
    return torch.where(positions[:, None] < start, old, fresh)
