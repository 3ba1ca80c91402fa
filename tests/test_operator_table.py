"""The docs' tables of operators are what `vkc ops` says. Run this file to rewrite them."""

import textwrap
from collections import defaultdict
from pathlib import Path

from vkc._cli import run_cli

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
ONNX_PAGE = PAGE.with_name("onnx-operators.md")

TEMPLATE = """\
# Operators

<!-- Written by tests/test_operator_table.py from `vkc ops`. -->

vkc lowers these {count} operators itself, and the exporter has PyTorch decompose others into them.
So an operator that is missing here may still work: `vkc compile` lists any that do not, each with
its line in your model. `vkc ops` prints this table, and [adding an operator](adding-an-operator.md)
shows how to extend it.

Each operator gives eager PyTorch's result; [conformance](conformance.md) says how that is checked.
An index that PyTorch would reject, or an integer division by zero, makes the run return an error.
[Integers](integers.md) explains how int64 runs on a 32-bit GPU. The `sym` operators are Python's
arithmetic on dynamic sizes.

## Limits of every operator

{general}

## The operators

| Operator | Overloads | Limits |
|---|---|---|
{rows}
"""

ONNX_TEMPLATE = """\
# ONNX operators

<!-- Written by tests/test_operator_table.py from `vkc ops --onnx`. -->

vkc reads these {count} operators. `vkc compile` lists each node that it cannot read, by name,
operator and opset. [ONNX models](onnx.md) has the flags, and the results of ONNX's own tests.

## Limits of every operator

{general}

## Operators with no other limit

{plain}

## Operators with limits

| Operator | Limits |
|---|---|
{rows}
"""


def render():
    lines = run_cli("ops").splitlines()
    overloads = defaultdict(list)
    for line in lines:
        name, _, limits = (part.strip() for part in line.partition("#"))
        if name:
            space, operator, *overload = name.split(".")
            overloads[f"{space}.{operator}", limits] += overload
    return TEMPLATE.format(
        count=len(overloads),
        general="\n".join(f"- {line[2:]}" for line in lines if line.startswith("#")),
        rows="\n".join(
            f"| `{operator}` | {', '.join(names)} | {limits} |"
            for (operator, limits), names in overloads.items()
        ),
    )


def render_onnx():
    lines = run_cli("ops", "--onnx").splitlines()
    limits = dict(line.partition("  # ")[::2] for line in lines if not line.startswith("#"))
    return ONNX_TEMPLATE.format(
        count=len(limits),
        general="\n".join(f"- {line[2:]}" for line in lines if line.startswith("#")),
        plain=textwrap.fill(", ".join(f"`{name}`" for name in limits if not limits[name]), 100),
        rows="\n".join(f"| `{name}` | {limit} |" for name, limit in limits.items() if limit),
    )


def test_the_onnx_table_is_current():
    assert ONNX_PAGE.read_text() == render_onnx(), (
        "run ./dev run python tests/test_operator_table.py"
    )


def test_the_table_is_current():
    assert PAGE.read_text() == render(), "run ./dev run python tests/test_operator_table.py"


if __name__ == "__main__":
    PAGE.write_text(render())
    ONNX_PAGE.write_text(render_onnx())
