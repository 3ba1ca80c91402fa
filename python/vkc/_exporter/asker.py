"""Tells by the call stack who asks a question about sizes: the model, or which part of PyTorch."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

import sympy
import torch
from torch.fx.experimental import recording, sym_node, symbolic_shapes
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from vkc._exporter import assertions, names
from vkc._exporter.guards import Cause

# Files that only pass a question on.
_RELAY_FILES = {each.__file__ for each in (torch, recording, sym_node, symbolic_shapes, assertions)}
_DECOMPOSITION_FOLDERS = (*torch._decomp.__path__, *torch._refs.__path__)
# PyTorch's functions and C++ files that work out strides.
_STRIDE_CODE = re.compile(
    r"stride|contigu|memory_?format|channels_last|overlap|physical_perm|cache_entry"
    r"|tensor_metadata|TensorUtils\.cpp|SymbolicShapeMeta|TensorImpl|view_helper_core",
    re.IGNORECASE,
)
# Those that choose among ways to one result. What they require of sizes is real.
_CHOOSING_CODE = re.compile(r"view_helper|should_fold|meta_copy_|scatter_meta_output|^conv$|^roll$")


@functools.cache
def is_about_layout(function_or_file: str, cause: Cause = Cause.OPERATOR) -> bool:
    is_choice = cause == Cause.OPERATOR and _CHOOSING_CODE.search(function_or_file)
    return bool(is_choice or _STRIDE_CODE.search(function_or_file))


class Asker:
    """Of the question that the function which makes this is answering."""

    def __init__(self) -> None:
        self._relays: dict[str, FrameType] = {}
        self._frame = sys._getframe(2)
        for frame in self._frames():
            if _is_relay(frame.f_code) and frame.f_back is not None:
                self._relays[frame.f_code.co_name] = frame
                self._frame = frame.f_back
            elif frame.f_code.co_name not in ("__torch_function__", "handle_torch_function"):
                break
        self._file = self._frame.f_code.co_filename
        functions = (frame.f_code.co_name for frame in self._frames())
        self.function = next(name for name in functions if name != "<genexpr>")
        # An exported program checks the guards of its own trace at its start.
        self.is_inherited = (self._file, self.function) == ("<string>", "_")
        self.is_model = not self.is_inherited and names.is_users_file(self._file)
        self.cause = Cause.BRANCH if self.is_model else Cause.OPERATOR
        if self._relays.keys() & {"expect_true", "produce_guards", "_assert"}:
            self.cause = Cause.REQUIREMENT

    def _frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = self._frame
        while frame is not None:
            yield frame
            frame = frame.f_back

    def _cpp_file(self) -> str:
        """C++ has no frames, but says which file it asks from."""
        files = (frame.f_locals.get("file") for frame in reversed(self._relays.values()))
        return next((file for file in files if file and not file.endswith(".py")), "")

    def is_about_layout(self) -> bool:
        for frame in self._frames():
            if names.is_users_file(frame.f_code.co_filename):
                break
            if is_about_layout(frame.f_code.co_name, self.cause):
                return "view_helper" not in frame.f_code.co_name or not self.is_decomposition()
        return any(map(is_about_layout, (self._cpp_file(), *self._relays)))

    def is_decomposition(self) -> bool:
        """Whether the answer chooses which operators go into the graph."""
        is_rule = self._file.startswith(_DECOMPOSITION_FOLDERS) and not self._cpp_file()
        return is_rule and get_proxy_mode() is not None

    def line(self) -> str:
        """When a graph is traced again, the line is that of the node at hand."""
        for frame in self._frames():
            if frame.f_code.co_name == "run_node" and "n" in frame.f_locals:
                return names.source_line(frame.f_locals["n"])
            if frame.f_code.co_name in ("_export", "run_decompositions"):
                break
            if names.is_users_file(frame.f_code.co_filename):
                return names.file_and_line(frame.f_code.co_filename, frame.f_lineno)
        return ""

    def as_written(self, condition: sympy.Basic) -> sympy.Basic:
        """Python turns `1 < n` into `n > 1`, and the order tells PyTorch's guard from a model's."""
        check = self._relays.get("_assert")
        is_turned = check is not None and re.search(r": \d+ [<>]", check.f_locals["message"])
        return getattr(condition, "reversed", condition) if is_turned else condition


def _is_relay(code: CodeType) -> bool:
    """During an export, Python's own min and max are a function of PyTorch's."""
    file = code.co_filename
    return file in _RELAY_FILES or names.is_pythons_file(file) or code.co_name == "_tensor_min_max"
