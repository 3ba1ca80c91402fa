"""docs/operators.md is what `vkc ops` says. Run this file to rewrite it."""

from collections import defaultdict
from pathlib import Path

from vkc._cli import run_cli

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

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


def test_the_table_is_current():
    assert PAGE.read_text() == render(), "run ./dev run python tests/test_operator_table.py"


if __name__ == "__main__":
    PAGE.write_text(render())
