"""Finds what SPIRV-Cross, and so MoltenVK, keeps from Metal's optimiser."""

import re
import tempfile
from pathlib import Path

from meter import drivers


def calls_in_loops(source: str) -> list[str]:
    """The lines inside loops that call a function marked `optnone`."""
    names = re.findall(r"\[\[clang::optnone\]\][^(\n]*?(\w+)\(", source)
    # The lines of each open block, with its heading first, that are not known to be in a loop.
    blocks: list[list[str]] = [[]]
    repeated = []
    for line in map(str.strip, source.splitlines()):
        if line == "{":
            blocks.append([blocks[-1].pop()])
        elif line.startswith("}"):
            block = blocks.pop()
            is_loop = re.match(r"(for|while) \(|do$", block[0]) and "while(false)" not in line
            (repeated if is_loop else blocks[-1]).extend([*block, line])
        elif line.endswith("{"):
            blocks.append([line])
        else:
            blocks[-1].append(line)
    return [line for line in repeated if any(f"{name}(" in line for name in names)]


def unoptimised_calls(bundle: Path) -> dict[str, list[str]]:
    """By the name that `vkc inspect --dump-spirv` gives to each shader that has any."""
    with tempfile.TemporaryDirectory() as folder:
        drivers.call("vkc", "inspect", bundle, "--dump-spirv", folder)
        sources = {
            file.name: drivers.call("spirv-cross", file, "--msl", "--msl-version", "30000")
            for file in sorted(Path(folder).iterdir())
        }
    return {name: calls for name, text in sources.items() if (calls := calls_in_loops(text))}
