"""A cache that transformers' decoders accept, and that exports as state."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from transformers.cache_utils import Cache, DynamicLayer

from vkc.recipes._rows import Rows, Write, extend_ring


class KeysAndValues(nn.Module):
    """The memory of attention: rows of [1, heads, slots, width].

    With a `window`, of which a query's own key is the last, they are rings.
    """

    def __init__(self, keys: Rows, values: Rows, window: int | None = None) -> None:
        super().__init__()
        self.keys, self.values, self.window = keys, values, window


class ConvolutionInputs(nn.Module):
    """The memory of a causal convolution: a ring of its last inputs."""

    def __init__(self, ring: Rows, taps: int) -> None:
        super().__init__()
        self.ring, self.taps = ring, taps


class RecurrentState(nn.Module):
    """The memory of linear attention or a state-space layer: a matrix for each head."""

    matrices: torch.Tensor

    def __init__(self, shape: torch.Size) -> None:
        super().__init__()
        self.register_buffer("matrices", torch.zeros(shape))


class LayerMemory(nn.Module):
    """All that one layer remembers, which may be nothing."""

    def __init__(
        self,
        attention: KeysAndValues | None,
        convolutions: Iterable[ConvolutionInputs] = (),
        recurrence: RecurrentState | None = None,
    ) -> None:
        super().__init__()
        self.attention, self.recurrence = attention, recurrence
        self.convolutions = nn.ModuleList(convolutions)


class _Layer(DynamicLayer):
    # So that a convolution goes through `update_conv_state` even for one token.
    record_past = True

    def __init__(self, memory: LayerMemory, start: Any, capacity: int, later: list[Write]) -> None:
        super().__init__()
        self.memory, self.start, self.capacity, self.later = memory, start, capacity, later
        self.window = memory.attention.window if memory.attention else None
        self.is_initialized, self.is_sliding = True, self.window is not None
        # Or else, when it is not traced, transformers would let a lone query see every slot.
        self.is_compileable = isinstance(start, int)

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        attention = self.memory.attention
        assert attention is not None
        return self._extend(attention.keys, keys), self._extend(attention.values, values)

    def _extend(self, rows: Rows, new: torch.Tensor) -> torch.Tensor:
        count = new.shape[-2]
        if self.window is None:
            rows.write(torch.arange(count) + self.start, new)
            return rows.read()
        _, first = self.get_mask_sizes(count)
        return extend_ring(rows, new, self.start, first, self.window - 1, self.later)

    def get_seq_length(self) -> Any:
        return self.start

    def get_mask_sizes(self, count: Any) -> tuple[Any, Any]:
        """The number of keys that `update` gives, and the position of the first."""
        if self.window is None:
            return self.capacity, 0
        return self.window - 1 + count, torch.sym_max(self.start - self.window + 1, 0)


class OpenCache(Cache):
    """The memories of a model's layers, for one call whose first token is at position `start`."""

    def __init__(self, memories: Iterable[Any], start: Any, capacity: int) -> None:
        self.memories: list[LayerMemory] = list(memories)
        self.later: list[Write] = []
        super().__init__([_Layer(memory, start, capacity, self.later) for memory in self.memories])
        self.start = start
        self.unread = [memory.recurrence for memory in self.memories if memory.recurrence]
        self.last_read: RecurrentState | None = None

    def close(self) -> None:
        """Finishes the writes to rings, after the call."""
        for write in self.later:
            write()

    def has_previous_state(self, *_: Any, **__: Any) -> bool:
        """No, so that a layer takes one path for any number of tokens. It gets its past even so,
        from `update_conv_state` and from the recurrence that calls `next_recurrent_state`."""
        return False

    def update_conv_state(
        self, inputs: torch.Tensor, layer_idx: int, state_idx: int = 0, **_: Any
    ) -> torch.Tensor:
        """Gives `inputs`, of [1, channels, tokens], after those that the first token's taps see."""
        memory: Any = self.memories[layer_idx].convolutions[state_idx]
        past = memory.taps - 1
        rows = extend_ring(memory.ring, inputs.mT, self.start, self.start - past, past, self.later)
        positions = torch.arange(rows.shape[-2]) + (self.start - past)
        return torch.where(positions >= 0, rows.mT, 0)

    def next_recurrent_state(self) -> torch.Tensor:
        """That of the next layer that has one. At position 0 it is zero, whatever is stored."""
        self.last_read = self.unread.pop(0)
        return torch.where(torch.arange(1) + self.start > 0, self.last_read.matrices, 0)

    def update_recurrent_state(
        self, state: torch.Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> torch.Tensor:
        if self.last_read is None or self.last_read is not self.memories[layer_idx].recurrence:
            raise NotImplementedError("its recurrence is neither the gated delta rule nor Mamba-2")
        return self.last_read.matrices.copy_(state)


def start_of(position: Any, capacity: int) -> Any:
    """Through `.item()` a position becomes a size: the runtime checks it before the run, and the
    compiler can tell from the mask how much of the cache is filled."""
    start = position.item() if isinstance(position, torch.Tensor) else position
    torch._check(start >= 0)
    torch._check(start < capacity)
    return start


def filled_cache(memories: Iterable[Any], length: int) -> Cache:
    """A cache that is only read, such as that of cross-attention."""
    cache = OpenCache(memories, length, length)
    for layer in cache.layers:
        attention = layer.memory.attention
        layer.keys, layer.values = attention.keys.read(), attention.values.read()
    return cache
