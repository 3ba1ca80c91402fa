"""Reads Mesa's disassembly for Mali GPUs of the Valhall family and later."""

import re
from collections import Counter

from meter.machine_code import Exit, Instruction, Listing

# The first pattern that matches a line gives its kind.
_KINDS = {
    "spill": r"\S*\.force|.*thread_local_pointer",
    "memory": r"LD_|LOAD|ST|TEX|LEA_|ATOM",
    "fma16": r"(FMA|FADD|FADD_IMM)\.v2f16",
    "fma32": r"(FMA|FADD|FADD_IMM)\.f32",
    "dot": r"IDPADD",
    "convert": r"\w*(F16|F32)_TO_|\w*_TO_\w*F(16|32)",
    "move": r"MOV|MKVEC|SWZ",
    "nop": r"NOP|BARRIER",
    "float": r"F",
    "integer": r"",
}
_FMA_UNIT = re.compile(r"FMA|FADD|IDPADD")
_SLOW_UNIT = re.compile(r"IMUL|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|POPCOUNT|BITREV|MUX|FPOW")
# These left the slow unit with version 11 of the architecture.
_ONCE_SLOW = re.compile(r"(L|R|AR)SHIFT_|CLPER")


def _units(line: str, kind: str, version: int) -> dict[str, float]:
    if line.startswith("TEX"):
        return {"texture": 1}
    if kind in ("memory", "spill"):
        staged = re.search(r"@[\w:]+", line)
        return {"memory": 4 * (staged[0].count("r") if staged else 1)}
    if kind == "nop":
        return {}
    if _FMA_UNIT.match(line):
        return {"fma": 1, "alu": 1} if version < 11 else {"fma": 1}
    if _SLOW_UNIT.match(line) or (version < 11 and _ONCE_SLOW.match(line)):
        return {"sfu": 1, "alu": 1}
    return {"alu": 1}


def read(text: str, version: int) -> Listing:
    code = []
    for index, line in enumerate(filter(None, map(str.strip, text.splitlines()))):
        kind = next(name for name, pattern in _KINDS.items() if re.match(pattern, line))
        instruction = Instruction(line, Counter({kind: 1}), _units(line, kind, version))
        if line.startswith(("FMA.", "IDPADD")):
            instruction.multiply_adds = {"fma16": 2, "dot": 4}.get(kind, 1)
        if branch := re.match(r"BRANCHZ\S* (\S+), offset:(-?\d+)", line):
            instruction.exit = Exit.JUMP if branch[1] == "0x0" else Exit.BRANCH
            instruction.target = index + 1 + int(branch[2])
        elif re.match(r"\S*\.reconverge", line):
            instruction.exit = Exit.FALL
        code.append(instruction)
    return Listing(code)
