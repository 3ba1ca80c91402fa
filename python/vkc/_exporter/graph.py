"""The tables of schema/graph.fbs, which says what each field means."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray


class Extent(NamedTuple):
    offset: int
    scale: int = 0
    symbol: int = -1


class Symbol(NamedTuple):
    name: str
    min: int
    max: int


class Port(NamedTuple):
    name: str
    value: int
    alias: str = ""


class ValueRef(NamedTuple):
    """An argument that is `Method.values[id]`."""

    id: int


class Statistics(NamedTuple):
    largest: float
    rms: float
    spread: float
    least: float
    density: float
    whole: bool


@dataclass
class Value:
    name: str
    dtype: torch.dtype | None = None
    shape: list[Extent] | None = None
    weight: int = -1
    state: int = -1
    bounds: tuple[int, int] | None = None
    statistics: Statistics | None = None


@dataclass
class Call:
    name: str
    op: str
    arguments: list[Any]
    results: list[int]
    module_path: str = ""
    source_line: str = ""


@dataclass
class Method:
    name: str
    symbols: list[Symbol] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    state_updates: list[tuple[int, int]] = field(default_factory=list)

    def add_value(self, value: Value) -> ValueRef:
        self.values.append(value)
        return ValueRef(len(self.values) - 1)

    def add_call(self, op: str, *arguments: Any, result: Value | None = None) -> ValueRef:
        """Appends a call that the program does not have. By default its result is a number."""
        result = result or Value(f"number_{len(self.values)}")
        ref = self.add_value(result)
        self.calls.append(Call(result.name, op, list(arguments), [ref.id]))
        return ref


class Importance(NamedTuple):
    outputs: NDArray[np.float32]
    inputs: NDArray[np.float32]


@dataclass
class Weight:
    name: str
    tensor: torch.Tensor
    crc: int
    importance: Importance | None = None


@dataclass
class State:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    initial: int


@dataclass
class Graph:
    weights: list[Weight] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    methods: list[Method] = field(default_factory=list)
    entries: dict[str, int] = field(default_factory=dict)

    def add_entries(self, entries: dict[str, bytes]) -> None:
        for key, data in entries.items():
            self.entries[key] = len(self.weights)
            tensor = torch.from_numpy(np.frombuffer(data, np.uint8).copy())
            self.weights.append(Weight(key, tensor, zlib.crc32(data)))


def bytes_of(tensor: torch.Tensor) -> memoryview:
    """The elements in row-major order. Only a tensor that is not laid out so is copied."""
    dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    return memoryview(dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy())
