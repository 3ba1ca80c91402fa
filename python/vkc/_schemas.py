"""Builds the tables of schema/graph.fbs and schema/chat.fbs."""

import functools
from types import ModuleType
from typing import Any

from vkc._cli import run_cli


@functools.cache
def schemas() -> Any:
    """The code that flatc made of them when the vkc command was built."""
    module = ModuleType("schemas_generated")
    exec(run_cli("ops", "--graph-writer"), vars(module))
    return module


def table(kind: str, /, **fields: Any) -> Any:
    """A table or a struct, whose fields flatc spells in camel case."""
    made = getattr(schemas(), f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made
