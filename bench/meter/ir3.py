"""Reads Mesa's disassembly for Adreno GPUs."""

import re
from collections import Counter

from meter.machine_code import Exit, Instruction, Listing

# The first pattern that matches a line, without its flags, gives its kind.
_KINDS = {
    "spill": r"(ldp|stp)\.",
    "memory": r"isam|sam|ld|st|atomic|resinfo|getsize",
    "fma16": r"mad\.f16|(mul|add)\.f (\(\w+\))*hr",
    "fma32": r"mad\.f32|(mul|add)\.f ",
    "dot": r"dp[24]acc",
    "convert": r"cov\.\w*f",
    "move": r"mov|cov|swz|gat|sct|alias",
    "nop": r"nop",
    "float": r"\w+\.f|h?(rcp|rsq|sqrt|log2|exp2|sin|cos)",
    "integer": r"",
}
_EXITS = {
    Exit.JUMP: r"jump|predf",
    Exit.BRANCH: r"(br|braa|brao|bany|ball|getone|getlast|predt)\b",
    Exit.FALL: r"prede",
}
_LINE = re.compile(r"((?:\(\w+\) ?)*)(.*)")


def _number(flag: str, flags: str) -> int:
    return sum(map(int, re.findall(rf"\({flag}(\d)\)", flags)))


def _bytes_accessed(operation: str) -> int:
    size = 2 if re.search(r"\.[fus]16", operation) else 4
    count = re.search(r"\.([1-4])\.|, ([1-4])$", operation)
    return size * (int(count[1] or count[2]) if count else 1)


def _instruction(line: str, flags: str, operation: str) -> Instruction:
    kind = next(name for name, pattern in _KINDS.items() if re.match(pattern, operation))
    repeats, delay = 1 + _number("rpt", flags), _number("nop", flags)
    slots = Counter({kind: repeats}) + Counter(nop=delay)
    # Arithmetic on halves runs at twice the rate.
    units: dict[str, float] = {"alu": repeats / (2 if kind == "fma16" else 1) + delay}
    if re.match(r"isam|sam", operation):
        units["texture"] = 1
    elif kind in ("memory", "spill"):
        units["memory"] = _bytes_accessed(operation)
    elif re.match(r"h?(rcp|rsq|sqrt|log2|exp2|sin|cos)", operation):
        units["sfu"] = repeats
    instruction = Instruction(line, slots, units)
    if product := re.match(r"mad\.f|mul\.f|dp([24])acc", operation):
        instruction.multiply_adds = repeats * int(product[1] or 1)
    instruction.exit = next(
        (e for e, pattern in _EXITS.items() if re.match(pattern, operation)), None
    )
    return instruction


def read(text: str) -> Listing:
    lines = [line.strip() for line in text.splitlines()[1:] if line and line[0] not in ";@"]
    # The preamble runs once for the whole dispatch.
    first = next((index + 1 for index, line in enumerate(lines) if line.endswith("shpe")), 0)
    code: list[Instruction] = []
    labels = {}
    for line in lines[first:]:
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
            continue
        flags, operation = _LINE.findall(line)[0]
        code.append(_instruction(line, flags, operation))
        if operation == "end":
            break
    for instruction in code:
        if label := re.search(r"#(l\d+)", instruction.text):
            instruction.target = labels[label[1]]
    return Listing(code, lanes=128 if "1 double_threadsize" in text else 64)
