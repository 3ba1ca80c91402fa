"""Seeded random programs of nested loops, branches, scatters and state, against NumPy.

Each is text IR over vectors of small integers, so that results are exact. The generator gives every
tensor a Python function too, which shares nothing with the compiler.
"""

import random

import numpy as np
import pytest

from e2e.harness import load

WIDTH, MODULUS = 6, 251
VECTOR = f"i32[{WIDTH}]"


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name, self.count, self.loops = f"m{seed}", 0, 0
        self.symbols = ["symbol s0 in [0, 3] {input=1, element=0}"]
        self.head, self.tail = [], []
        self.nodes = [
            f"%x = input {VECTOR}",
            "%trips = input i32[1]",
            f"%old = state {VECTOR} @{self.name}",
        ]
        scope = ["x", "old"]
        self.statements = self.block(scope, None, 7)
        self.outputs = [scope[-1], self.random.choice(scope)]
        self.update = self.random.choice(scope)

    def text(self):
        ends = [f"update @{self.name} = %{self.update}", *(f"output %{x}" for x in self.outputs)]
        lines = [*self.symbols, *self.head, *self.nodes, *self.tail, *ends]
        return f"method @{self.name} {{\n" + "\n".join(lines) + "\n}\n"

    def run(self, x, trips, state):
        values = {"x": x, "old": state, "trips": trips}
        execute(self.statements, values)
        return [values[name] for name in self.outputs], values[self.update]

    def add(self, definition):
        self.count += 1
        self.nodes.append(f"%t{self.count} = {definition}")
        return f"t{self.count}"

    def symbol(self, test):
        number, value = len(self.symbols), self.add(f"map i32[] to_int({test})")
        self.symbols.append(f'symbol s{number} in [0, 1] {{source="a test"}}')
        self.tail.append(f"read s{number} = %{value}")
        return f"s{number}"

    def block(self, scope, loop, length, depth=0):
        """Adds tensors to `scope`, and gives the statements that compute them."""
        kinds = [self.mix, self.mix, self.rotate, self.total, self.scatter, self.branch]
        return [
            self.loop(scope, loop, depth)
            if depth < 2 and self.random.random() < 0.25
            else self.assignment(scope, self.random.choice(kinds))
            for _ in range(length)
        ]

    def assignment(self, scope, kind):
        operands = [self.random.choice(scope[-3:]), *self.random.choices(scope, k=2)]
        definition, compute = kind(*operands)
        scope.append(name := self.add(definition))
        return lambda values: values.update({name: compute(*(values[x] for x in operands))})

    def mix(self, a, b, _):
        text = f"map {VECTOR} remainder(%{a} * 3 + %{b} + 1, {MODULUS})"
        return text, lambda a, b, _: (a * 3 + b + 1) % MODULUS

    def rotate(self, a, _b, _c):
        return f"map {VECTOR} %{a}[mod(d0 + 1, {WIDTH})]", lambda a, _b, _c: np.roll(a, -1)

    def total(self, a, b, _):
        text = f"reduce {VECTOR} over [{WIDTH}] sum(%{a}[d1]) then remainder(acc + %{b}, {MODULUS})"
        return text, lambda a, b, _: (a.sum() + b) % MODULUS

    def scatter(self, a, b, _):
        def compute(a, b, _):
            return np.where(np.arange(WIDTH) == 2, (a + b[0]) % MODULUS, a)

        text = f"scatter {VECTOR} over [1] (%{a}[2], remainder(acc + %{b}[0], {MODULUS}))"
        return text, compute

    def branch(self, a, b, c):
        taken = self.symbol(f"lt(%{c}[1], {MODULUS // 2})")
        text = f"map {VECTOR} select(nonneg({taken} - 1), %{a}, %{b})"
        return text, lambda a, b, c: a if c[1] < MODULUS // 2 else b

    def loop(self, scope, parent, depth):
        number, self.loops = self.loops, self.loops + 1
        place = len(self.head)
        self.head.append("")
        states = [f"{self.name}_{number}_{i}" for i in range(2)]
        firsts = self.random.choices(scope, k=2)
        self.head += [f"carried @{state} {VECTOR}" for state in states]
        currents = [self.add(f"state {VECTOR} @{state}") for state in states]
        inner = [*scope, *currents]
        body = self.block(inner, number, 3, depth + 1)
        nexts = [inner[-1], self.random.choice(inner)]
        attributes = [] if parent is None else [f"parent={parent}"]
        extra = self.random.choice([0, 0, 2])
        if extra:
            attributes.append(f"again={self.count_down(number, extra)}")
        self.head[place] = f"loop {number} trips s0 {{{', '.join(attributes)}}}"
        lasts = [self.add(f"state {VECTOR} @{state} {{after_loop}}") for state in states]
        for state, first, following in zip(states, firsts, nexts, strict=True):
            self.carry(state, number, first, following)
        scope += lasts[::-1]

        def statement(values):
            carried = [values[name] for name in firsts]
            for _ in range(values["trips"] and values["trips"] + extra):
                values.update(zip(currents, carried, strict=True))
                execute(body, values)
                carried = [values[name] for name in nexts]
            values.update(zip(lasts, carried, strict=True))

        return statement

    def count_down(self, loop, extra):
        """A symbol that asks for `extra` more trips."""
        state = f"{self.name}_{loop}_left"
        self.head.append(f"carried @{state} i32[1]")
        first, left = self.add(f"map i32[1] {extra}"), self.add(f"state i32[1] @{state}")
        self.carry(state, loop, first, self.add(f"map i32[1] %{left} - 1"))
        return self.symbol(f"lt(0, %{left}[0])")

    def carry(self, state, loop, first, following):
        self.tail.append(f"update @{state} = %{first} {{loop={loop}, before}}")
        self.tail.append(f"update @{state} = %{following} {{loop={loop}}}")


def execute(statements, values):
    for statement in statements:
        statement(values)


@pytest.mark.parametrize(
    ("seeds", "flags"),
    [
        (range(6), {"storage": "buffer"}),
        (range(6, 10), {"storage": "texture", "no_fuse": True}),
        pytest.param(range(10, 70), {"storage": "texture"}, marks=pytest.mark.full),
    ],
)
def test_programs_with_stages(seeds, flags, tmp_path):
    programs = [Program(seed) for seed in seeds]
    states = "".join(f"state @{program.name} {VECTOR}\n" for program in programs)
    (tmp_path / "model.vkir").write_text(states + "".join(each.text() for each in programs))
    model = load(tmp_path / "model.vkir", target="portable", subgroup_size=0, **flags)
    numbers = np.random.default_rng(0)
    for program in programs:
        state = np.zeros(WIDTH, np.int32)
        for trips in (2, 0, 3, 1):
            x = numbers.integers(0, MODULUS, WIDTH, np.int32)
            expected, state = program.run(x, trips, state)
            actual = model(x, np.array([trips], np.int32), method=program.name)
            assert np.array_equal(actual, expected), f"{trips} trips of\n{program.text()}"
