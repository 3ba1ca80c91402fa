"""Machine code of any GPU, as basic blocks and loops, and what each instruction costs."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

# An instruction takes its issue slots under one of these.
KINDS = ("fma32", "fma16", "dot", "convert", "float", "integer", "move", "nop", "memory", "spill")


class Exit(Enum):
    """How a basic block is left."""

    FALL = "falls through"
    BRANCH = "may branch"
    JUMP = "always jumps"


@dataclass
class Instruction:
    text: str
    slots: Counter[str]
    # What one lane asks of each unit: operations, or bytes of the unit "memory".
    units: dict[str, float]
    multiply_adds: int = 0
    # Not None if it ends a basic block.
    exit: Exit | None = None
    # The index of the instruction to which it may go.
    target: int | None = None


@dataclass
class Listing:
    instructions: list[Instruction]
    # The lanes of a subgroup, where the code says so.
    lanes: int | None = None


@dataclass
class Block:
    instructions: list[Instruction]
    # The loops that hold it, outermost first. Loops are numbered in the order of their starts.
    loops: list[int] = field(default_factory=list)

    @property
    def exit(self) -> Exit:
        return self.instructions[-1].exit or Exit.FALL

    @property
    def slots(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for instruction in self.instructions:
            total.update(instruction.slots)
        return total


def basic_blocks(code: list[Instruction]) -> list[Block]:
    ends = {index + 1 for index, each in enumerate(code) if each.exit}
    targets = {each.target for each in code if each.target is not None}
    starts = sorted(({0} | ends | targets) - {len(code)})
    # From each loop's first instruction to the last that goes back there.
    loops = {
        each.target: index
        for index, each in enumerate(code)
        if each.target is not None and each.target <= index
    }
    return [
        Block(
            code[start:end],
            [n for n, head in enumerate(sorted(loops)) if head <= start <= loops[head]],
        )
        for start, end in zip(starts, [*starts[1:], len(code)], strict=True)
    ]
