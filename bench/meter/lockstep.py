"""Runs the control flow of a shader's NIR, to find how often each block is issued.

Only the values on which branches depend are computed. The lanes of a subgroup run in lockstep, so
a subgroup issues a block if any of its lanes is active there.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from meter import Error, nir_arithmetic, nir_subgroups
from meter.launch import Invocations, Launch, constant
from meter.nir import Block, If, Loop, Node, Operation, Shader, Source, blocks_in, walk
from meter.nir_arithmetic import Lanes
from meter.nir_subgroups import Value

_MOST_TRIPS = 1 << 22


@dataclass
class Profile:
    """For the whole dispatch, by the block's name."""

    # Lanes that issue the block, idle ones included; and those that are active in it.
    issued: Counter[str] = field(default_factory=Counter)
    active: Counter[str] = field(default_factory=Counter)
    # What could not be known, and what was assumed in its place.
    assumptions: set[str] = field(default_factory=set)


class Mask:
    def __init__(self, lanes: Lanes) -> None:
        self.count = int(np.count_nonzero(lanes))
        # Arithmetic under a mask that does not vary stays cheap.
        self.lanes = np.full((1, 1, 1), self.count > 0) if self.count in (0, lanes.size) else lanes
        self.active = self.count / lanes.size

    @cached_property
    def issued(self) -> float:
        return float(self.lanes.any(-1).mean())

    def where(self, condition: Lanes) -> "Mask":
        if condition.size == 1:
            return self if condition else _NO_LANES
        return Mask(self.lanes & condition)

    def __bool__(self) -> bool:
        return self.count > 0

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(self.lanes | other.lanes) if self and other else self or other


_NO_LANES = Mask(np.zeros((1, 1, 1), bool))


def _merge(mask: Mask, new: Value, old: Value | None) -> Value:
    if old is None or mask.active == 1:
        return new
    return [np.where(mask.lanes, a, b) for a, b in zip(new, old, strict=True)]


def _literals(operation: Operation) -> Value:
    items = operation.text.strip().partition(")")[0].lstrip("(").split(", ")
    words = [item.split()[0] for item in items]
    return [constant(int(word, 16) if word[0] == "0" else word == "true") for word in words]


class _Run:
    def __init__(self, shader: Shader, invocations: Invocations) -> None:
        self.profile = Profile()
        self._shader, self._invocations = shader, invocations
        self._values: dict[int, Value] = {}
        # What each phi will be, for the lanes that have left a predecessor of its block.
        self._arriving: dict[int, Value] = {}
        self._jumped = dict.fromkeys(("break", "continue", "halt", "return"), _NO_LANES)

        self._functions = {n: self._function(op) for n, op in shader.definitions.items()}
        self._unknown = self._find_unknown()
        needed = self._find_needed()
        self._steps = {
            block.name: [op for op in block.operations if op.result in needed]
            for block in shader.blocks
        }
        self._departures: dict[str, list[tuple[int, Source]]] = {b.name: [] for b in shader.blocks}
        for result in needed:
            if (phi := shader.definitions[result]).name == "phi":
                for name, source in zip(re.findall(r"(b\d+):", phi.text), phi.sources, strict=True):
                    self._departures[name].append((result, source))
        self._outlives_loop = self._find_outliving()

    def _operands(self, operation: Operation) -> list[Source]:
        is_load = operation.name.startswith("load_") or operation.name == "mbcnt_amd"
        return operation.sources[-1:] if is_load else operation.sources

    def _function(self, op: Operation) -> Callable[..., Value] | None:
        """From the mask and the operands to the result."""
        if op.name == "load_const":
            return lambda _: _literals(op)
        if op.name == "undefined":
            return lambda _: [constant(0)] * op.components
        if op.name == "phi":
            return lambda _: self._arriving.pop(op.result)
        if op.name.startswith("vec"):
            return lambda _, *parts: [part[0] for part in parts]
        if (across := nir_subgroups.OPERATIONS.get(op.name)) and op.components == 1:
            every_lane = self._invocations.lane >= 0
            return lambda mask, *operands: across(mask.lanes & every_lane, *operands)
        if load := self._invocations.find(op):
            return lambda _, *operands: load(*(operand[0] for operand in operands))
        bits = [self._shader.definitions[source.value].bits for source in op.sources]
        if scalar := nir_arithmetic.find(op.name, bits, op.bits):
            return lambda _, *operands: [scalar(*each) for each in zip(*operands, strict=False)]
        return None

    def _find_unknown(self) -> dict[int, str]:
        """The values that cannot be computed, each with the operation that is to blame."""
        definitions = self._shader.definitions
        inputs = {n: [s.value for s in self._operands(op)] for n, op in definitions.items()}
        nodes = list(walk(self._shader.body))
        for node in (node for node in nodes if isinstance(node, If)):
            sides = {
                block.name for block in blocks_in(node.then + node.otherwise) if not block.jump
            }
            for n, op in definitions.items():
                if op.name == "phi" and sides.issuperset(re.findall(r"(b\d+):", op.text)):
                    inputs[n].append(node.condition)
        unknown = {n: definitions[n].name for n, known in self._functions.items() if not known}
        while True:
            before = len(unknown)
            for n, values in inputs.items():
                for value in values:
                    if value in unknown:
                        unknown.setdefault(n, unknown[value])
            if len(unknown) == before:
                return unknown

    def _find_needed(self) -> set[int]:
        pending = [node.condition for node in walk(self._shader.body) if isinstance(node, If)]
        needed = set()
        while pending:
            if (value := pending.pop()) not in needed and value not in self._unknown:
                needed.add(value)
                pending += (s.value for s in self._operands(self._shader.definitions[value]))
        return needed

    def _find_outliving(self) -> set[int]:
        """The values that a lane must keep from its last trip, while other lanes go on."""
        uses = [
            (b, s.value) for b in self._shader.blocks for op in b.operations for s in op.sources
        ]
        nodes = list(walk(self._shader.body))
        uses += [(b, n.condition) for b, n in pairwise(nodes) if isinstance(n, If)]
        homes = {op.result: b.loops for b in self._shader.blocks for op in b.operations}
        return {value for block, value in uses if not set(homes[value]) <= set(block.loops)}

    def _read(self, source: Source) -> Value:
        value = self._values[source.value]
        return [value[index] for index in source.swizzle] if source.swizzle else value

    def _block(self, block: Block, mask: Mask) -> Mask:
        self.profile.issued[block.name] += mask.issued
        self.profile.active[block.name] += mask.active
        for op in self._steps[block.name]:
            operands = [] if op.name == "phi" else map(self._read, self._operands(op))
            value = self._functions[op.result](mask, *operands)
            if op.result in self._outlives_loop:
                value = _merge(mask, value, self._values.get(op.result))
            self._values[op.result] = value
        for phi, source in self._departures[block.name]:
            self._arriving[phi] = _merge(mask, self._read(source), self._arriving.get(phi))
        if not block.jump:
            return mask
        self._jumped[block.jump] |= mask
        return _NO_LANES

    def _if(self, node: If, mask: Mask) -> Mask:
        if cause := self._unknown.get(node.condition):
            leaves = any(
                b.jump == "break" for b in node.then + node.otherwise if isinstance(b, Block)
            )
            assumed = "a loop is counted once" if leaves else "both sides of a branch are counted"
            self.profile.assumptions.add(f"{assumed}, as it depends on {cause}")
            taken = skipped = mask
        else:
            condition = self._values[node.condition][0] != 0
            taken, skipped = mask.where(condition), mask.where(~condition)
        return self.run(node.then, taken) | self.run(node.otherwise, skipped)

    def _loop(self, node: Loop, mask: Mask) -> Mask:
        outer = {jump: self._jumped[jump] for jump in ("break", "continue")}
        self._jumped["break"] = _NO_LANES
        for _ in range(_MOST_TRIPS):
            self._jumped["continue"] = _NO_LANES
            mask = self.run(node.body, mask) | self._jumped["continue"]
            left = self._jumped["break"]
            # Under an unknown condition a lane has both left and stayed.
            if not (mask := mask.where(~left.lanes)):
                self._jumped |= outer
                return left
        raise Error(f"a loop is still running after {_MOST_TRIPS} trips")

    def run(self, nodes: list[Node], mask: Mask) -> Mask:
        """Gives the lanes that reach the end."""
        for node in nodes:
            if not mask:
                break
            if isinstance(node, Block):
                mask = self._block(node, mask)
            else:
                mask = self._if(node, mask) if isinstance(node, If) else self._loop(node, mask)
        return mask


def profile(shader: Shader, lanes: int, launch: Launch) -> Profile:
    if math.prod(launch.groups) == 0:
        return Profile()
    invocations = Invocations(shader, lanes, launch)
    run = _Run(shader, invocations)
    # Lanes that are not active compute with whatever they hold.
    with np.errstate(all="ignore"):
        run.run(shader.body, Mask(invocations.exists))
    everyone = math.prod(invocations.shape) * invocations.weight
    for shares in (run.profile.issued, run.profile.active):
        for name in shares:
            shares[name] *= everyone
    return run.profile
