"""The names that users know things by: outputs, submodules and source lines."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH_FOLDER = str(Path(torch.__file__).parent / "_")[:-1]


def module_path(node: Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return str(list(stack.values())[-1][0]) if stack else ""


def source_line(node: Node) -> str:
    """The innermost line that is the model's own, rather than PyTorch's."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return f"{Path(own[-1][0]).name}:{own[-1][1]}" if own else ""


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
