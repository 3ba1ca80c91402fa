"""The names that users know things by: inputs, outputs, submodules and source lines."""

from __future__ import annotations

import functools
import os
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from vkc._exporter.graph import Port

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TRACER_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))


def module_path(node: Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return str(list(stack.values())[-1][0]) if stack else ""


def source_line(node: Node) -> str:
    """The innermost line that is the model's own, rather than PyTorch's."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if is_users_file(frame[0])] or frames
    return file_and_line(*own[-1]) if own else ""


def file_and_line(file: str, line: int | str) -> str:
    return f"{Path(file).name}:{line}"


@functools.cache
def is_users_file(file: str) -> bool:
    """False for the code of PyTorch, of this exporter and of Python's library."""
    return not (is_pythons_file(file) or file.startswith((*_TRACER_FOLDERS, "<eval_with_key>")))


@functools.cache
def is_pythons_file(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(os.__file__) or file.startswith("<frozen")


def input_spellings(program: ExportedProgram) -> list[str]:
    """For each user input, its name before torch.export put it in lower case."""
    spec = program.call_spec.in_spec
    positional, keywords = spec.children()
    arguments = program.module_call_graph[0].signature.forward_arg_names or []
    trees = [*positional.children(), *keywords.children()]
    if len(arguments) != len(trees):
        return [""] * spec.num_leaves
    return [
        "_".join(map(str, (argument, *path)))
        for argument, tree in zip(arguments, trees, strict=True)
        for path in _paths(tree)
    ]


def with_usable_aliases(inputs: list[Port]) -> list[Port]:
    """An alias stays only if it means nothing else. A name always keeps its meaning."""
    meanings = {port.name: port for port in inputs}
    result = []
    for port in inputs:
        owner = meanings.setdefault(port.alias, port)
        if owner is not port:
            warnings.warn(
                f"the argument '{port.alias}' is the input '{port.name}', because the name "
                f"'{port.alias}' stands for the argument '{owner.alias}'; torch.export puts names "
                "in lower case, so rename one of the two",
                stacklevel=1,
            )
        is_usable = owner is port and port.alias != port.name
        result.append(port if is_usable else port._replace(alias=""))
    return result


def output_names(spec: Any) -> list[str | None]:
    """For each leaf of a pytree, its dotted path, or None if no key or field leads to it."""
    return [
        ".".join(map(str, path)) if any(isinstance(key, str) for key in path) else None
        for path in _paths(spec)
    ]


def _paths(spec: Any) -> list[tuple[str | int, ...]]:
    if spec.is_leaf():
        return [()]
    children = spec.children()
    return [
        (key, *path)
        for key, child in zip(_keys(spec.context, len(children)), children, strict=True)
        for path in _paths(child)
    ]


def _keys(context: Any, count: int) -> list[str | int]:
    """The context is a named tuple's class, a list of a dataclass's fields, or a dict's keys."""
    keys = getattr(context, "_fields", context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    if isinstance(keys, list | tuple) and len(keys) == count:
        return [str(key) for key in keys]
    return list(range(count))
