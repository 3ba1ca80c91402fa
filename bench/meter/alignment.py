"""Finds the block of NIR from which each block of machine code came.

A compiler keeps the order of blocks and their loops. But it drops empty blocks, splits some, and
merges a short branch into its neighbours. So the two sequences are aligned by their likeness.
"""

import re

import numpy as np

from meter import machine_code, nir

# What agreement is worth, beside 1 for each instruction that both blocks could share.
_SAME_LOOP = 1e9
_SAME_EXIT = 20
_SHARED_ACCESS = 10

_ACCESS = re.compile(r"(load|store)_(ssbo|global|shared)|.*image_(load|store)|txf")


def loop_count(blocks: list[machine_code.Block] | list[nir.Block]) -> int:
    return len({loop for block in blocks for loop in block.loops})


def align(code: list[machine_code.Block], source: list[nir.Block]) -> list[nir.Block]:
    """The origin of each block of `code`."""
    # Where the back end has added or removed a loop, only the depths can be compared.
    place = tuple if loop_count(code) == loop_count(source) else len
    computed = [[op.name for op in b.operations if op.name != "load_const"] for b in source]
    sizes = np.array([len(names) for names in computed])
    accesses = np.array([sum(bool(_ACCESS.match(name)) for name in names) for names in computed])

    # best[j] is the score of the blocks so far, if the last of them came from source[j].
    best = np.full(len(source), -np.inf)
    steps = []
    for block in code:
        slots = block.slots
        same_loop = _SAME_LOOP * np.array([place(b.loops) == place(block.loops) for b in source])
        likeness = (
            _SAME_EXIT * np.array([b.exit == block.exit for b in source])
            + _SHARED_ACCESS * np.minimum(accesses, slots["memory"])
            + np.minimum(sizes, slots.total())
        )
        earlier = np.concatenate([[-np.inf if steps else 0], best[:-1]])
        leader = np.maximum.accumulate(earlier)
        # A block of NIR earns its likeness once, however many it was split into.
        advances = leader + likeness > best
        positions = np.arange(len(source))
        leading = np.maximum.accumulate(np.where(earlier == leader, positions, 0)) - 1
        steps.append(np.where(advances, leading, positions))
        best = np.where(advances, leader + likeness, best) + same_loop

    index = int(best.argmax())
    origins = []
    for step in reversed(steps):
        origins.append(source[index])
        index = step[index]
    return origins[::-1]
