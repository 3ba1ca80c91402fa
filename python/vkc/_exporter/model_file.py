"""Writes a graph as model.fb, in the format of schema/graph.fbs."""

from __future__ import annotations

import functools
import math
import os
import secrets
import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import torch

from vkc._error import Error
from vkc._exporter.graph import Call, Graph, Method, Port, Value, ValueRef, bytes_of
from vkc._schemas import schemas, table

_IDENTIFIER = b"VKCG"
_DATA_ALIGNMENT = 256
_WEIGHT_ALIGNMENT = 64
_INT64_MAX = 2**63 - 1


def metadata_entries(metadata: Mapping[str, str | bytes]) -> dict[str, bytes]:
    for key, value in metadata.items():
        if not isinstance(key, str) or not key or not key.isprintable():
            raise Error(f"a key of the metadata must be a printable string, not {key!r}")
        if not isinstance(value, str | bytes):
            raise Error(f"metadata '{key}' is a {type(value).__name__}; give a str or bytes")
    return {key: x.encode() if isinstance(x, str) else x for key, x in sorted(metadata.items())}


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
    metadata = _encode(graph, offsets)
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


class _Builder(flatbuffers.Builder):
    def CreateString(self, text: str, *_: Any) -> int:
        """A graph repeats its names, operators and lines, so each is stored once."""
        if text not in self.strings:
            self.strings[text] = super().CreateString(text, errors="replace")
        return self.strings[text]

    def PrependFloat64Slot(self, slot: int, number: float, default: float) -> None:
        """A negative zero equals the default, but must not be left out."""
        is_negative = math.copysign(1, number) < 0
        super().PrependFloat64Slot(slot, number, None if is_negative else default)

    @functools.cached_property
    def strings(self) -> dict[str, int]:
        return {}


def _version_of(graph: Graph) -> int:
    """The oldest that a compiler can read without missing anything."""
    return 2 if graph.entries else 1


def _encode(graph: Graph, offsets: Sequence[int]) -> bytes:
    weights = [
        table(
            "Weight",
            name=weight.name,
            dtype=_type_name(weight.tensor.dtype),
            shape=weight.tensor.shape,
            offset=offset,
            crc=weight.crc,
            importance=weight.importance and table("Importance", **weight.importance._asdict()),
        )
        for weight, offset in zip(graph.weights, offsets, strict=False)
    ]
    states = [
        table("State", name=x.name, dtype=_type_name(x.dtype), shape=x.shape, initial=x.initial)
        for x in graph.states
    ]
    root = table(
        "Graph",
        version=_version_of(graph),
        producer=f"vkc.export with torch {torch.__version__}",
        weights=weights,
        states=states,
        methods=[_method(method) for method in graph.methods],
        entries=[table("MetadataEntry", key=k, weight=w) for k, w in graph.entries.items()] or None,
    )
    builder = _Builder()
    builder.Finish(root.Pack(builder), file_identifier=_IDENTIFIER)
    return bytes(builder.Output())


def _method(method: Method) -> Any:
    return table(
        "Method",
        name=method.name,
        symbols=[table("Symbol", **symbol._asdict()) for symbol in method.symbols],
        values=[_value(value) for value in method.values],
        inputs=[_port(port) for port in method.inputs],
        outputs=[_port(port) for port in method.outputs],
        calls=[_call(call) for call in method.calls],
        stateUpdates=[table("StateUpdate", state=s, value=v) for s, v in method.state_updates],
    )


def _value(value: Value) -> Any:
    return table(
        "Value",
        name=value.name,
        dtype=value.dtype and _type_name(value.dtype),
        shape=value.shape and [table("Extent", **extent._asdict()) for extent in value.shape],
        weight=value.weight,
        state=value.state,
        bounds=value.bounds and table("Bounds", min=value.bounds[0], max=value.bounds[1]),
        statistics=value.statistics and table("Statistics", **value.statistics._asdict()),
    )


def _port(port: Port) -> Any:
    return table("Port", name=port.name, value=port.value, alias=port.alias or None)


def _call(call: Call) -> Any:
    return table(
        "Call",
        name=call.name,
        op=call.op,
        arguments=[_argument(argument) for argument in call.arguments],
        results=call.results,
        modulePath=call.module_path,
        sourceLine=call.source_line,
    )


def _argument(argument: Any) -> Any:
    kinds = schemas().ArgumentKind
    if argument is None:
        return table("Argument")
    if isinstance(argument, ValueRef):
        return table("Argument", kind=kinds.Value, integer=argument.id)
    if isinstance(argument, bool):
        return table("Argument", kind=kinds.Bool, integer=int(argument))
    if isinstance(argument, int) and -_INT64_MAX - 1 <= argument <= _INT64_MAX:
        return table("Argument", kind=kinds.Int, integer=argument)
    if isinstance(argument, int | float):
        return table("Argument", kind=kinds.Float, real=float(argument))
    if isinstance(argument, torch.dtype):
        return table("Argument", kind=kinds.Type, text=_type_name(argument))
    if isinstance(argument, list):
        return table("Argument", kind=kinds.List, items=[_argument(item) for item in argument])
    return table("Argument", kind=kinds.String, text=str(argument))
