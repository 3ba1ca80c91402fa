"""Writes a random module, one statement at a time, trying each in eager PyTorch at every size."""

import math
import random
import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch.export import Dim

from random_programs.statements import ARITHMETIC, CONDITIONS, KINDS, WRITES

FILE = "program.py"
HEAD = """\
class Program(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("row", torch.arange(4.0))
        self.register_buffer("counts", torch.arange(4) - 1)
        self.register_buffer("taps", torch.tensor([[[1.0, -1, 2]], [[0, 1, 1]]]))
        self.inner = torch.nn.Module()
        self.inner.register_buffer("grid", torch.arange(12.0).view(3, 4) / 2)

    def forward(self, x, y):
"""
BUFFERS = ["self.row", "self.counts", "self.inner.grid"]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool]
SIZES_TRIED = 10


class Outcome(NamedTuple):
    outputs: list
    variables: dict
    # What a graph cannot vary: the lines that ran, which tensors share memory, and their ranks.
    path: tuple


@dataclass(frozen=True)
class Program:
    # The inputs of each run. The first are the example.
    runs: list
    dynamic_shapes: tuple
    lines: tuple = ()
    results: tuple = ("x",)

    @property
    def source(self):
        body = [*self.lines, f"return {', '.join(self.results)},"]
        return HEAD + "".join(f"        {line}\n" for line in body)

    def module(self):
        scope = {"torch": torch, "F": F, "math": math}
        exec(compile(self.source, FILE, "exec"), scope)
        return scope["Program"]().eval()


def run_eagerly(module, inputs):
    lines, variables = [], {}

    def follow(frame, _event, _argument):
        if frame.f_code.co_filename != FILE:
            return None
        lines.append(frame.f_lineno)
        variables.update(frame.f_locals)
        return follow

    previous = sys.gettrace()
    sys.settrace(follow)
    try:
        outputs = module(*(x.clone() for x in inputs))
    finally:
        sys.settrace(previous)
    del variables["self"]
    memories = [x.untyped_storage()._cdata for x in (*variables.values(), *module.buffers())]
    sharing = [memories.index(memory) for memory in memories]
    ranks = [x.ndim for x in variables.values()]
    return Outcome([x.clone() for x in outputs], variables, (lines, sharing, ranks))


def generate(seed):
    rng = random.Random(seed)
    program = _with_inputs(rng)
    outcomes = _outcomes(program)
    length = rng.randint(4, 12)
    while len(program.lines) < length:
        longer = replace(program, lines=program.lines + _draw_lines(rng, outcomes))
        if found := _outcomes(longer):
            program, outcomes = longer, found
    *others, last = outcomes[0].variables
    results = [last, *rng.sample(others, min(len(others), 3)), f"{rng.choice(BUFFERS)} * 1"]
    return replace(program, results=tuple(results))


def _with_inputs(rng):
    """`x` has two dynamic sizes, and `y` shares the second."""
    most = rng.randint(5, 9), rng.randint(8, 20)
    rows, columns = Dim("rows", min=1, max=most[0]), Dim("columns", min=1, max=most[1])
    scale = rng.choice([1, 1, 1, 2])
    if scale > 1:
        columns = scale * columns
    elif rng.random() < 0.5:
        rows, columns = (Dim.DYNAMIC(min=1, max=bound) for bound in most)
    sizes = [(rng.randint(2, most[0]), rng.randint(2, most[1])), most, (1, 1)]
    if rng.random() < 0.3:
        # Sizes that are equal to others only by chance must not be taken for them.
        sizes[0] = (rng.randint(2, 4),) * 2
    sizes += [(1, rng.randint(2, most[1])), (rng.randint(2, most[0]), 1)]
    sizes += [tuple(rng.randint(1, bound) for bound in most) for _ in range(SIZES_TRIED - 5)]

    middle, dtype = rng.choice([(), (), (3,), (1,)]), rng.choice([torch.float32, *INTEGERS])
    values = torch.Generator().manual_seed(rng.getrandbits(32))
    runs = [
        (
            torch.randint(-8, 9, (n, *middle, scale * m), generator=values) / 2,
            torch.randint(0, 6, (scale * m,), generator=values).to(dtype),
        )
        for n, m in sizes
    ]
    return Program(runs, ({0: rows, len(middle) + 1: columns}, {0: columns}))


def _outcomes(program):
    """None unless eager takes every size, and floats hold every value exactly."""
    module, outcomes = program.module(), []
    for inputs in program.runs:
        try:
            outcomes.append(run_eagerly(module, inputs))
        except (RuntimeError, IndexError, TypeError, ValueError, ZeroDivisionError):
            return None
        for x in (*outcomes[-1].variables.values(), *module.buffers()):
            exact = x.double() * 16
            if x.ndim > 5 or x.numel() > 4096 or ((exact.abs() > 2**13) | (exact % 1 != 0)).any():
                return None
    return outcomes


def _draw_lines(rng, outcomes):
    variables = outcomes[0].variables
    names = list(variables)
    a = rng.choice(names + names[-2:])

    def shapes(name):
        return [outcome.variables[name].shape for outcome in outcomes]

    def size():
        name = rng.choice([each for each in names if variables[each].ndim])
        return f"{name}.shape[{rng.randrange(variables[name].ndim)}]"

    d, e = (rng.randrange(max(variables[a].ndim, 1)) for _ in range(2))
    b = rng.choice([name for name in names if shapes(name) == shapes(a)])
    if shapes("y") == [shape[-1:] for shape in shapes(a)] and variables[a].ndim > 1:
        b = rng.choice([b, f"y.expand_as({a})"])
    words = {"v": f"v{len(names)}", "a": a, "b": b, "d": d, "e": e, "at": ":, " * d}
    words |= {"n": size(), "m": size(), "k": rng.randint(2, 4), "integer": rng.choice(INTEGERS)}
    words |= {"i": rng.randint(-5, 5), "j": rng.randint(-5, 5)}
    words["s"], words["other_s"] = rng.sample(BUFFERS, 2)

    if rng.random() > 0.06:
        [kind] = rng.choices(*zip(*KINDS, strict=True))
        lines = [rng.choice(kind)]
    elif rng.random() < 0.5:
        lines = [f"if {rng.choice(CONDITIONS)}:", f"    {rng.choice(WRITES)}"]
    else:
        lines = [
            "{v} = {a} * 1",
            f"if {rng.choice(CONDITIONS)}:",
            f"    {rng.choice(ARITHMETIC[:7])}",
        ]
    return tuple(line.format(**words) for line in lines)
