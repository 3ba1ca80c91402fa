"""Parses NIR, the IR from which each of Mesa's compilers emits its machine code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from meter.machine_code import Exit


@dataclass(frozen=True)
class Source:
    value: int
    # The components that are read; empty for all, in order.
    swizzle: tuple[int, ...]


@dataclass
class Operation:
    name: str
    sources: list[Source]
    # All that follows the name.
    text: str
    result: int | None = None
    bits: int = 0
    components: int = 1

    def attribute(self, name: str) -> int:
        found = re.search(rf"\b{name}=(\d+)", self.text)
        return int(found[1]) if found else 0


@dataclass(eq=False)
class Block:
    name: str
    # As in machine_code.Block.
    loops: list[int] = field(default_factory=list)
    exit: Exit = Exit.FALL
    operations: list[Operation] = field(default_factory=list)
    # "break", "continue" or "halt".
    jump: str | None = None
    successors: list[str] = field(default_factory=list)


@dataclass(eq=False)
class If:
    condition: int
    then: "list[Node]" = field(default_factory=list)
    otherwise: "list[Node]" = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    body: "list[Node]" = field(default_factory=list)


Node = Block | If | Loop


@dataclass
class Shader:
    workgroup: tuple[int, ...]
    # The most lanes that a subgroup may have.
    lanes: int
    body: list[Node]
    blocks: list[Block]
    definitions: dict[int, Operation]


_OPERATION = re.compile(r"(?:(\d+)(?:x(\d+))? +%(\d+) = )?(?:\(\w+\))?@?(\w+)(.*)")


def _source(value: str, letters: str) -> Source:
    alphabet = "xyzw" if set(letters) <= set("xyzw") else "abcdefghijklmnop"
    return Source(int(value), tuple(map(alphabet.index, letters)))


def _operation(line: str) -> Operation:
    bits, components, result, name, text = _OPERATION.findall(line)[0]
    sources = [_source(*found) for found in re.findall(r"%(\d+)(?:\.([a-z]+))?", text)]
    if not result:
        return Operation(name, sources, text)
    return Operation(name, sources, text, int(result), int(bits), int(components or 1))


def _parse_nodes(lines: Iterator[str]) -> list[Node]:
    """Up to the brace that closes them."""
    nodes: list[Node] = []
    for whole in lines:
        line, _, comment = whole.partition("//")
        line = re.sub(r"^(con|div) ", "", line.strip())
        if line.startswith("}"):
            break
        if line.startswith("block "):
            block = Block(line.split()[1].rstrip(":"))
            nodes.append(block)
        elif line.startswith("if "):
            block.exit = Exit.BRANCH
            condition = int(re.findall(r"%(\d+)", line)[0])
            nodes.append(If(condition, _parse_nodes(lines), _parse_nodes(lines)))
        elif line.startswith("loop"):
            nodes.append(Loop(_parse_nodes(lines)))
        elif line in ("break", "continue", "halt", "return"):
            block.jump, block.exit = line, Exit.JUMP
        elif line and not line.startswith("decl_"):
            block.operations.append(_operation(line))
        if "succs:" in comment:
            block.successors = comment.partition("succs:")[2].split()
    return nodes


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, If):
            yield from walk(node.then + node.otherwise)
        elif isinstance(node, Loop):
            yield from walk(node.body)


def blocks_in(nodes: list[Node]) -> list[Block]:
    return [node for node in walk(nodes) if isinstance(node, Block)]


def _number_loops(body: list[Node]) -> None:
    """One that never goes back to its start is no loop in the machine code."""
    number = 0
    for loop in (node for node in walk(body) if isinstance(node, Loop)):
        blocks = blocks_in(loop.body)
        if any(blocks[0].name in block.successors for block in blocks):
            for block in blocks:
                block.loops.append(number)
            if blocks[-1].exit == Exit.FALL:
                blocks[-1].exit = Exit.JUMP
            number += 1


def parse(text: str) -> Shader:
    header, _, code = text.partition("impl main {")
    settings = dict(re.findall(r"^(\w+): (.*)", header, re.MULTILINE))
    body = _parse_nodes(iter(code.splitlines()))
    _number_loops(body)
    blocks = blocks_in(body)
    return Shader(
        tuple(map(int, re.findall(r"\d+", settings["workgroup_size"]))),
        int(settings["max_subgroup_size"]),
        body,
        blocks,
        {op.result: op for block in blocks for op in block.operations if op.result is not None},
    )
