"""Writes a graph as model.fb, in the format of schema/graph.fbs."""

from __future__ import annotations

import os
import secrets
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import torch

from vkc._error import Error
from vkc._exporter.graph import Call, Graph, Method, Port, Value, ValueRef, bytes_of

_IDENTIFIER = b"VKCG"
_VERSION = 1
_DATA_ALIGNMENT = 256
_WEIGHT_ALIGNMENT = 64
_NONE, _BOOL, _INT, _FLOAT, _STRING, _TYPE, _VALUE, _LIST = range(8)
_INT64_MAX = 2**63 - 1


def write_model(graph: Graph, path: str | os.PathLike[str]) -> None:
    """A file appears whole or not at all. A link is followed, and a device or pipe written to."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            _write_to(graph, target)
        else:
            _replace(graph, Path(os.path.realpath(target)))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error


def _replace(graph: Graph, target: Path) -> None:
    partial = target.with_name(f".vkc-{secrets.token_hex(6)}.tmp")
    try:
        _write_to(graph, partial)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _write_to(graph: Graph, path: Path) -> None:
    offsets = [0]
    for weight in graph.weights:
        end = offsets[-1] + weight.tensor.numel() * weight.tensor.element_size()
        offsets.append(end + -end % _WEIGHT_ALIGNMENT)
    metadata = _Encoder().encode(graph, offsets)
    with open(path, "wb") as file:
        file.write(metadata + bytes(-len(metadata) % _DATA_ALIGNMENT))
        for weight in graph.weights:
            size = file.write(bytes_of(weight.tensor))
            file.write(bytes(-size % _WEIGHT_ALIGNMENT))
        file.write(
            struct.pack("<QQI4s", len(metadata), offsets[-1], zlib.crc32(metadata), _IDENTIFIER)
        )


def _type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


# Puts one field into the slot of the table that is being built; None leaves it out.
_Field = Callable[[int], None] | None


class _Encoder:
    """Each `table` call lists the fields in the schema's order."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()

    def encode(self, graph: Graph, offsets: Sequence[int]) -> bytes:
        weights = [
            self.table(
                self.text(weight.name),
                self.text(_type_name(weight.tensor.dtype)),
                self.packed("q", [(extent,) for extent in weight.tensor.shape]),
                self.scalar("Uint64", offset),
                self.scalar("Uint32", weight.crc),
            )
            for weight, offset in zip(graph.weights, offsets, strict=False)
        ]
        states = [
            self.table(
                self.text(state.name),
                self.text(_type_name(state.dtype)),
                self.packed("q", [(extent,) for extent in state.shape]),
                self.scalar("Int32", state.initial, default=-1),
            )
            for state in graph.states
        ]
        root = self.table(
            self.scalar("Uint32", _VERSION),
            self.text(f"vkc.export with torch {torch.__version__}"),
            self.tables(weights),
            self.tables(states),
            self.tables(map(self.method, graph.methods)),
        )
        self.builder.Finish(root, file_identifier=_IDENTIFIER)
        return bytes(self.builder.Output())

    def method(self, method: Method) -> int:
        symbols = [
            self.table(self.text(name), self.scalar("Int64", low), self.scalar("Int64", high))
            for name, low, high in method.symbols
        ]
        return self.table(
            self.text(method.name),
            self.tables(symbols),
            self.tables(map(self.value, method.values)),
            self.tables(map(self.port, method.inputs)),
            self.tables(map(self.port, method.outputs)),
            self.tables(map(self.call, method.calls)),
            self.packed("II", method.state_updates),
        )

    def value(self, value: Value) -> int:
        return self.table(
            self.text(value.name),
            None if value.dtype is None else self.text(_type_name(value.dtype)),
            None if value.shape is None else self.packed("qii", value.shape),
            self.scalar("Int32", value.weight, default=-1),
            self.scalar("Int32", value.state, default=-1),
            None if value.bounds is None else self.bounds(*value.bounds),
        )

    def port(self, port: Port) -> int:
        return self.table(
            self.text(port.name),
            self.scalar("Uint32", port.value),
            self.text(port.alias) if port.alias else None,
        )

    def call(self, call: Call) -> int:
        return self.table(
            self.text(call.name),
            self.text(call.op),
            self.tables(map(self.argument, call.arguments)),
            self.packed("I", [(result,) for result in call.results]),
            self.text(call.module_path),
            self.text(call.source_line),
        )

    def argument(self, argument: Any) -> int:
        integer, real, text, items = 0, 0.0, None, None
        if argument is None:
            kind = _NONE
        elif isinstance(argument, ValueRef):
            kind, integer = _VALUE, argument.id
        elif isinstance(argument, bool):
            kind, integer = _BOOL, int(argument)
        elif isinstance(argument, int) and -_INT64_MAX - 1 <= argument <= _INT64_MAX:
            kind, integer = _INT, argument
        elif isinstance(argument, int | float):
            kind, real = _FLOAT, float(argument)
        elif isinstance(argument, torch.dtype):
            kind, text = _TYPE, self.text(_type_name(argument))
        elif isinstance(argument, list):
            kind, items = _LIST, self.tables(map(self.argument, argument))
        else:
            kind, text = _STRING, self.text(str(argument))
        return self.table(
            self.scalar("Uint8", kind),
            self.scalar("Int64", integer),
            # With no default, a negative zero is not taken for one.
            self.scalar("Float64", real, default=None) if kind == _FLOAT else None,
            text,
            items,
        )

    def table(self, *fields: _Field) -> int:
        self.builder.StartObject(len(fields))
        for slot, put in enumerate(fields):
            if put is not None:
                put(slot)
        return self.builder.EndObject()

    def scalar(self, kind: str, value: float, default: float | None = 0) -> _Field:
        put = getattr(self.builder, f"Prepend{kind}Slot")
        return lambda slot: put(slot, value, default)

    def bounds(self, low: int, high: int) -> _Field:
        def put(slot: int) -> None:
            self.builder.PrependInt64(high)
            self.builder.PrependInt64(low)
            self.builder.PrependStructSlot(slot, self.builder.Offset(), 0)

        return put

    def reference(self, offset: int) -> _Field:
        return lambda slot: self.builder.PrependUOffsetTRelativeSlot(slot, offset, 0)

    def text(self, text: str) -> _Field:
        return self.reference(self.builder.CreateSharedString(text, errors="replace"))

    def tables(self, tables: Iterable[int]) -> _Field:
        offsets = list(tables)
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.reference(self.builder.EndVector())

    def packed(self, layout: str, rows: Sequence[Sequence[int]]) -> _Field:
        """A vector of scalars or of structs, each laid out as the `struct` module's `layout`."""
        kinds = [{"q": "Int64", "i": "Int32", "I": "Uint32"}[code] for code in layout]
        size, alignment = struct.calcsize(f"<{layout}"), struct.calcsize(f"<{layout[0]}")
        self.builder.StartVector(size, len(rows), alignment)
        for row in reversed(rows):
            for kind, number in reversed(list(zip(kinds, row, strict=True))):
                getattr(self.builder, f"Prepend{kind}")(number)
        return self.reference(self.builder.EndVector())
