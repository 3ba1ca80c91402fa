"""Reads a .vkb file's schedules and SPIR-V, using none of vkc's code."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

SPACES = ("buffer", "image", "input", "output", "check", "symbols", "readback")
STEPS = ("run", "read", "enter", "repeat")
LIFETIMES = ("constant", "scratch", "state")
TEXEL_BYTES = (16, 8, 16)


class Table:
    """A FlatBuffers table, whose fields are numbered in the order of schema/bundle.fbs."""

    def __init__(self, data, position):
        self.data, self.position = data, position

    def _unpack(self, layout, position):
        return struct.unpack_from("<" + layout, self.data, position)

    def _follow(self, position):
        return position + self._unpack("I", position)[0]

    def locate(self, field):
        vtable = self.position - self._unpack("i", self.position)[0]
        entry = 4 + 2 * field
        offset = entry < self._unpack("H", vtable)[0] and self._unpack("H", vtable + entry)[0]
        return self.position + offset if offset else None

    def scalar(self, field, layout, default=0):
        position = self.locate(field)
        return self._unpack(layout, position)[0] if position else default

    def struct(self, field, layout):
        return self._unpack(layout, self.locate(field))

    def _elements(self, field, size):
        if not self.locate(field):
            return range(0)
        start = self._follow(self.locate(field))
        return range(start + 4, start + 4 + size * self._unpack("I", start)[0], size)

    def structs(self, field, layout):
        size = struct.calcsize("<" + layout)
        return [self._unpack(layout, position) for position in self._elements(field, size)]

    def tables(self, field):
        return [Table(self.data, self._follow(position)) for position in self._elements(field, 4)]

    def string(self, field):
        span = self._elements(field, 1)
        return bytes(self.data[span.start : span.stop]).decode()


@dataclass(frozen=True)
class Binding:
    space: str
    index: int
    offset: int
    size: int


@dataclass
class Dispatch:
    name: str
    spirv: bytes
    bindings: list
    barrier_before: bool
    # Where in the file barrier_before is stored; None if it is false.
    barrier_position: int | None
    discards: list
    bytes_moved: int


@dataclass
class Program:
    name: str
    # (space, index) of each buffer and image, to its lifetime.
    lifetimes: dict
    # The index of each image of the arena, to its range there.
    arena: dict
    # The name of each method, to its dispatches.
    schedules: dict
    # The same, to its steps: each a kind and two numbers. Most methods have none.
    steps: dict = field(default_factory=dict)


def read_programs(path):
    with Path(path).open("rb") as file:
        file.seek(-24, 2)
        (metadata_bytes,) = struct.unpack("<Q", file.read(8))
        file.seek(0)
        data = file.read(metadata_bytes)
        bundle = Table(data, struct.unpack_from("<I", data)[0])
        shaders = []
        for shader in bundle.tables(3):
            offset, size = shader.struct(0, "QQ")
            file.seek(-(-metadata_bytes // 256) * 256 + offset)
            shaders.append(file.read(size))
    methods = [method.string(0) for method in bundle.tables(2)]
    return [_read_program(program, methods, shaders) for program in bundle.tables(4)]


def _read_program(program, methods, shaders):
    pipelines = [(each.string(2), shaders[each.scalar(0, "I")]) for each in program.tables(3)]
    lifetimes = {
        (space, index): LIFETIMES[resource.scalar(0, "B")]
        for space, number in (("buffer", 4), ("image", 5))
        for index, resource in enumerate(program.tables(number))
    }
    arena = {}
    for index, image in enumerate(program.tables(5)):
        size = TEXEL_BYTES[image.scalar(1, "B")] * image.scalar(2, "I") * image.scalar(3, "I")
        if (offset := image.scalar(5, "q", default=-1)) >= 0:
            arena[index] = range(offset, offset + size)

    def read_dispatch(table):
        bindings = [Binding(SPACES[space], *rest) for space, *rest in table.structs(1, "IIQQ")]
        name, spirv = pipelines[table.scalar(0, "I")]
        barrier = bool(table.scalar(3, "B"))
        discards = [image for (image,) in table.structs(9, "I")]
        moved = table.scalar(7, "Q")
        return Dispatch(name, spirv, bindings, barrier, table.locate(3), discards, moved)

    tables = dict(zip(methods, program.tables(6), strict=True))
    schedules = {name: [read_dispatch(x) for x in each.tables(0)] for name, each in tables.items()}
    steps = {
        name: [(STEPS[kind], a, b) for kind, a, b in each.structs(1, "III")]
        for name, each in tables.items()
    }
    return Program(program.string(0), lifetimes, arena, schedules, steps)
