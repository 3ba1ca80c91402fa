"""Reads Mesa's disassembly for AMD's RDNA2, the family of Samsung's Xclipse."""

import re
from collections import Counter

from meter.machine_code import Exit, Instruction, Listing

# The first pattern that matches a line gives its kind.
_KINDS = {
    "spill": r"scratch_",
    "memory": r"buffer_|global_|image_|ds_|s_(buffer_)?load",
    "fma16": r"v_(pk_)?(fma|mul|add|sub)\w*_f16",
    "fma32": r"v_(fma|mul|add|sub)\w*_(f32|mix)|v_fma_mix",
    "dot": r"v_dot",
    "convert": r"v_cvt",
    "move": r"[sv]_mov|v_pack|v_perm",
    "nop": r"s_(waitcnt|nop|clause|inst_prefetch|barrier|delay)",
    "float": r"v_\w+_f(16|32)",
    "integer": r"",
}
_SLOW_UNIT = re.compile(r"v_(rcp|rsq|sqrt|exp|log|sin|cos|mul_lo_u32|mul_hi_[ui]32_?e?6?4? )")


def _units(line: str, kind: str) -> dict[str, float]:
    if kind == "nop":
        return {}
    if line.startswith("s_"):
        return {"scalar": 1}
    if line.startswith("image_"):
        return {"texture": 1}
    if kind in ("memory", "spill"):
        spans = [int(last) + 1 - int(first) for first, last in re.findall(r"v\[(\d+):(\d+)", line)]
        return {"memory": 4 * max(spans, default=1)}
    return {"sfu": 1, "alu": 1} if _SLOW_UNIT.match(line) else {"alu": 1}


def _instruction(line: str) -> Instruction:
    kind = next(name for name, pattern in _KINDS.items() if re.match(pattern, line))
    instruction = Instruction(line, Counter({kind: 1}), _units(line, kind))
    if product := re.match(r"v_dot(\d)|v_(pk_)?(?:fma|mul_f)", line):
        instruction.multiply_adds = int(product[1] or (2 if product[2] else 1))
    if line.startswith(("s_branch", "s_cbranch")):
        instruction.exit = Exit.JUMP if line.startswith("s_branch") else Exit.BRANCH
    return instruction


def read(text: str) -> Listing:
    """The compiler rotates loops, so the blocks are put back in the order of their numbers."""
    parts = re.split(r"^BB(\d+):\n", text, flags=re.MULTILINE)[1:]
    numbers = [int(number) for number in parts[::2]]
    blocks = {
        number: [
            _instruction(line.strip()) for line in re.findall(r"^\t([a-z][^;\n]*)", body, re.M)
        ]
        for number, body in zip(numbers, parts[1::2], strict=True)
    }
    code: list[Instruction] = []
    starts = {}
    for number in sorted(blocks):
        starts[number] = len(code)
        code += blocks[number]
    for number, following in zip(numbers, [*numbers[1:], None], strict=True):
        for instruction in blocks[number]:
            if instruction.exit:
                instruction.target = starts[int(instruction.text.rpartition("BB")[2])]
        if blocks[number]:
            last = blocks[number][-1]
            if following is not None and following < number and last.exit != Exit.JUMP:
                last.target = starts[following]
            last.exit = last.exit or Exit.FALL
    return Listing(code)
