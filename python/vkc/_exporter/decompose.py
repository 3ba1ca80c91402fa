"""Has PyTorch make a program functional, and rewrite it in the operators that `vkc ops` lists."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.export import ExportedProgram

from vkc._cli import run_cli
from vkc._error import Error

# One decomposition may yield an operator that needs another.
_MAX_ROUNDS = 4


@functools.cache
def supported_operators() -> frozenset[str]:
    lines = run_cli("ops").splitlines()
    return frozenset(line.split()[0] for line in lines if not line.startswith("#"))


def decompose(program: ExportedProgram) -> ExportedProgram:
    """What cannot be decomposed stays, for the compiler to refuse with its source line."""
    supported = supported_operators()
    table = {
        op: rule
        for op, rule in torch.export.default_decompositions().items()
        if str(op) not in supported
    }
    table[torch.ops.aten.lstm.input] = _lstm
    try:
        program = _run(program, table)
    except Exception as error:
        raise Error(f"PyTorch cannot decompose the program: {error}") from error

    # PyTorch's other rules are less well trodden, so each is used only where there is no choice.
    for _ in range(_MAX_ROUNDS):
        left = {node.target for node in program.graph.nodes if str(node.target) not in supported}
        rules = {op: decomposition_table[op] for op in left - table.keys() if _has_rule(op)}
        if not rules:
            break
        table.update(rules)
        try:
            program = _run(program, table)
        except Exception:
            break
    return program


def _lstm(sequence: Any, memory: Any, *arguments: Any) -> tuple[Any, Any, Any]:
    """PyTorch's own rule, which in torch 2.11 gives the final state of a batch an extra axis."""
    output, hidden, cell = decomposition_table[torch.ops.aten.lstm.input](
        sequence, memory, *arguments
    )
    return output, hidden.reshape(memory[0].shape), cell.reshape(memory[1].shape)


def _has_rule(op: Any) -> bool:
    return op in decomposition_table and torch.Tag.nondeterministic_seeded not in op.tags


def _run(program: ExportedProgram, table: dict[Any, Any]) -> ExportedProgram:
    with warnings.catch_warnings(), torch.no_grad():
        # PyTorch warns of its own use of calls that it has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        return program.run_decompositions(dict(table))
