"""A key-value cache that transformers' decoders accept, and that exports as state."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from transformers.cache_utils import Cache, DynamicLayer


class KeysAndValues(nn.Module):
    """The memory of one attention layer: two buffers of [1, heads, length, width]."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, length: int) -> None:
        """Takes its types, heads and widths from the examples."""
        super().__init__()
        for name, example in ("keys", keys), ("values", values):
            _, heads, _, width = example.shape
            self.register_buffer(name, example.new_zeros(1, heads, length, width))


class _Layer(DynamicLayer):
    def __init__(self, memory: KeysAndValues, start: Any, positions: torch.Tensor | None) -> None:
        super().__init__()
        self.keys, self.values = memory.keys, memory.values
        self.is_initialized = True
        self.start, self.positions = start, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys[:, :, self.positions] = keys
        self.values[:, :, self.positions] = values
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.start

    def get_mask_sizes(self, _: Any) -> tuple[int, int]:
        return self.keys.shape[2], 0


def open_cache(
    memories: Iterable[Any], position: torch.Tensor, count: int, capacity: int
) -> tuple[Cache, torch.Tensor]:
    """A cache that writes `count` tokens from `position` on, and those tokens' positions.

    Through `.item()` the position becomes a size: the runtime checks it before the run, and the
    compiler can tell from the mask how much of the cache is filled.
    """
    start = position.item()
    torch._check(start >= 0)
    torch._check(start < capacity)
    positions = torch.arange(count) + start
    return Cache([_Layer(memory, start, positions) for memory in memories]), positions[None]


def filled_cache(memories: Iterable[Any]) -> Cache:
    """A cache that is only read, such as that of cross-attention."""
    return Cache([_Layer(memory, memory.keys.shape[2], None) for memory in memories])
