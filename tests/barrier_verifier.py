"""Proves that a barrier separates each pair of conflicting accesses in a bundle.

Software drivers run dispatches one after another, and so hide races. This check shares nothing
with the compiler: it finds what a shader writes from its instructions, not from its decorations or
from the bundle's descriptors, and it compares every pair of dispatches that no barrier separates.
Images that share memory must also take turns at it. A method with loops is followed with no
trip of any, and with two of each.

    python tests/barrier_verifier.py model.vkb...
"""

import functools
import itertools
import struct
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

from bundle_reader import read_programs

OP_DECORATE, DECORATION_BINDING = 71, 33
OP_LOAD = 61
# OpImageTexelPointer, the access chains, OpCopyObject, OpSampledImage and OpImage: the result
# (second operand) refers to the same memory as the third operand.
OPS_DERIVE = {60, 65, 66, 67, 83, 86, 100}
# The operand that refers to written memory: OpStore, OpCopyMemory, OpImageWrite, OpAtomicStore,
# OpCooperativeMatrixStoreKHR, and the atomics that return a value.
OPS_WRITE = {62: 0, 63: 0, 99: 0, 228: 0, 4458: 0, 6035: 2} | dict.fromkeys(range(229, 243), 2)
OP_FUNCTION_CALL, OP_TYPE_IMAGE, OP_TYPE_SAMPLED_IMAGE = 57, 25, 27


class RaceError(AssertionError):
    pass


@functools.cache
def written_bindings(spirv):
    """The binding numbers through which the module writes."""
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    binding_of, image_types, written = {}, set(), set()
    position = 5
    while position < len(words):
        count, opcode = divmod(words[position], 1 << 16)
        operands = words[position + 1 : position + count]
        position += count
        if opcode == OP_DECORATE and operands[1] == DECORATION_BINDING:
            binding_of[operands[0]] = operands[2]
        elif opcode in (OP_TYPE_IMAGE, OP_TYPE_SAMPLED_IMAGE):
            image_types.add(operands[0])
        elif opcode in OPS_DERIVE or (opcode == OP_LOAD and operands[0] in image_types):
            if operands[2] in binding_of:
                binding_of[operands[1]] = binding_of[operands[2]]
        elif opcode in OPS_WRITE:
            written.add(binding_of.get(operands[OPS_WRITE[opcode]]))
        elif opcode == OP_FUNCTION_CALL:
            raise RaceError("a shader has a call, through which its writes cannot be followed")
    return frozenset(written - {None})


@dataclass
class Access:
    dispatch: str
    begin: int
    end: float
    writes: bool


def _accesses(method, numbered_dispatches):
    """The accesses of some dispatches, by resource. Every binding counts as read."""
    by_resource = defaultdict(list)
    seen = Counter()
    for number, dispatch in numbered_dispatches:
        name = f"dispatch {number} ({dispatch.name}) of '{method}'" + " again" * seen[number]
        seen[number] += 1
        written = written_bindings(dispatch.spirv)
        for slot, binding in enumerate(dispatch.bindings):
            # An app may give the same buffer to two methods, so the method is not part of the key.
            end = binding.offset + binding.size if binding.size else float("inf")
            access = Access(name, binding.offset, end, slot in written)
            by_resource[binding.space, binding.index].append(access)
    return by_resource


def _follow(steps, trips):
    """The numbers of the dispatches, in the order in which they run."""
    bodies = [[]]
    for kind, first, end in steps:
        if kind == "run":
            bodies[-1] += range(first, end)
        elif kind == "enter":
            bodies.append([])
        elif kind == "repeat":
            body = bodies.pop()
            bodies[-1] += body * trips
    [whole] = bodies
    return whole


def _courses(program):
    """Each way through each method, as its name and its numbered dispatches."""
    for method, dispatches in program.schedules.items():
        steps = program.steps.get(method) or [("run", 0, len(dispatches))]
        for numbers in dict.fromkeys(tuple(_follow(steps, trips)) for trips in (0, 2)):
            yield method, [(number, dispatches[number]) for number in numbers]


def _split_at_barriers(method, course):
    """The runs of dispatches between barriers. The first run is empty if a barrier comes first."""
    runs = [[]]
    for number, dispatch in course:
        if dispatch.barrier_before:
            runs.append([])
        runs[-1].append((number, dispatch))
    return [_accesses(method, run) for run in runs]


def _check_pair(program, earlier, later, where=""):
    for resource, accesses in earlier.items():
        others = later.get(resource, [])
        if not any(access.writes for access in accesses + others):
            continue
        for a, b in itertools.product(accesses, others):
            is_one_dispatch = earlier is later and not where and a.dispatch == b.dispatch
            if (
                (a.writes or b.writes)
                and a.begin < b.end
                and b.begin < a.end
                and not is_one_dispatch
            ):
                raise RaceError(
                    f"program {program.name}: no barrier separates {a.dispatch} from {b.dispatch}"
                    f"{where}, and they conflict on {resource[0]} {resource[1]}"
                )


def _check_read_only(program, run):
    for resource, accesses in run.items():
        if resource[0] in ("input", "symbols") or program.lifetimes.get(resource) == "constant":
            for access in accesses:
                if access.writes:
                    raise RaceError(f"{access.dispatch} writes the read-only {resource}")


def _check_turns(program, method, course):
    """An image of the arena is used only while it has its memory, and read only once written."""
    owners, filled = set(), set()
    for number, dispatch in course:
        name = f"program {program.name}: dispatch {number} ({dispatch.name}) of '{method}'"
        if dispatch.discards and not dispatch.barrier_before:
            raise RaceError(f"{name} discards, and no barrier separates it from the one before")
        for image in dispatch.discards:
            taken = program.arena[image]
            owners = {each for each in owners if not _overlap(program.arena[each], taken)} | {image}
            filled.discard(image)
        written = written_bindings(dispatch.spirv)
        for slot, binding in enumerate(dispatch.bindings):
            if binding.space != "image" or binding.index not in program.arena:
                continue
            if binding.index not in owners:
                raise RaceError(f"{name} uses image {binding.index} out of its turn")
            if slot in written:
                filled.add(binding.index)
            elif binding.index not in filled:
                raise RaceError(f"{name} reads image {binding.index}, which was discarded")


def _overlap(a, b):
    return a.start < b.stop and b.start < a.stop


def verify_program(program):
    methods = [_split_at_barriers(*item) for item in _courses(program)]
    for run in itertools.chain.from_iterable(methods):
        _check_read_only(program, run)
        _check_pair(program, run, run)
    for first, second in itertools.product(methods, repeat=2):
        _check_pair(program, first[-1], second[0], " in the next run")
    for method, course in _courses(program):
        _check_turns(program, method, course)


def verify_barriers(path):
    """Raises RaceError unless every program of the bundle is free of races."""
    for program in read_programs(path):
        verify_program(program)


if __name__ == "__main__":
    try:
        for argument in sys.argv[1:]:
            verify_barriers(argument)
    except RaceError as error:
        sys.exit(f"{argument}: {error}")
