"""What `forward` changes in its module, other than by writing into a buffer.

PyTorch drops an assignment to a buffer of a submodule. It turns one to the module's own buffer into
a write, which then changes the old tensor too. And it knows nothing of Python's own state.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import warnings
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from vkc._error import Error

_SCALARS = (bool, int, float, str, torch.SymInt, torch.SymFloat, torch.SymBool)
# A recurrent layer lists its own weights again whenever they are replaced, as by a trace.
_MODULE_INTERNALS = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}
# How far to follow attributes and containers from a module.
_MAX_DEPTH = 3
_MAX_LISTED = 3


class SideEffects:
    """`before` and `after` run inside the trace, around `forward`."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._buffers: dict[str, torch.Tensor] = {}
        self._attributes: dict[str, Any] = {}
        self._changed_attributes: list[str] = []
        # Buffers that were given a tensor which they cannot hold, and what to say if they are read.
        self._outgrown: dict[str, str] = {}

    def before(self) -> None:
        self._buffers = _buffers_of(self._module)
        self._attributes = dict(_attributes_of(self._module))

    def after(self, result: Any) -> Any:
        """Turns each assignment to a buffer into a write, and gives the model's result."""
        attributes = dict(_attributes_of(self._module))
        buffers = _buffers_of(self._module)
        self._changed_attributes = [
            name
            for name in self._attributes | attributes
            if repr(self._attributes.get(name)) != repr(attributes.get(name))
        ] + [f"self.{name}" for name in buffers if name not in self._buffers]

        assigned = {
            name: buffers[name]
            for name, old in self._buffers.items()
            if buffers.get(name, old) is not old and not _is_same_view(buffers[name], old)
        }
        if not assigned:
            return result
        for name in assigned:
            self._refuse_sharing(name, buffers)
        # The result and the new values may be old tensors, or views of them.
        result, assigned = pytree.tree_map_only(torch.Tensor, torch.clone, (result, assigned))
        for name, new in assigned.items():
            old = self._buffers[name]
            if _can_hold(old, new):
                old.copy_(new)
            else:
                self._outgrown[name] = (
                    f"forward assigns {new.dtype} {list(new.shape)} to the buffer '{name}', which "
                    f"is {old.dtype} {list(old.shape)}; a state keeps its type and shape, so "
                    "register it at its largest size and write into it"
                )
                if "." not in name:
                    raise Error(self._outgrown[name])
            path, _, attribute = name.rpartition(".")
            setattr(self._module.get_submodule(path), attribute, old)
        return result

    def _refuse_sharing(self, name: str, buffers: Mapping[str, torch.Tensor]) -> None:
        for other, old in self._buffers.items():
            was_shared = old is self._buffers[name]
            is_shared = buffers.get(other) is buffers[name]
            is_written = old._version > 0 or self._buffers[name]._version > 0
            if was_shared != is_shared and (was_shared or is_written):
                raise Error(
                    f"assigning to the buffer '{name}' changes whether it is one tensor with "
                    f"'{other}', which vkc cannot follow; give each a clone() of its own"
                )

    def report(self, program: ExportedProgram) -> None:
        read = {
            program.graph_signature.inputs_to_buffers.get(node.name)
            for node in program.graph.find_nodes(op="placeholder")
            if node.users
        }
        for name, message in self._outgrown.items():
            if name in read:
                raise Error(message)
        if changed := self._changed_attributes:
            more = f" and {len(changed) - _MAX_LISTED} more" if len(changed) > _MAX_LISTED else ""
            warnings.warn(
                f"forward changes {', '.join(changed[:_MAX_LISTED])}{more}, but every run of the "
                "exported model is like this first call; keep what must last in a buffer, with "
                "register_buffer",
                stacklevel=1,
            )


def following_data() -> contextlib.AbstractContextManager[Any]:
    """A trace loses track of `tensor.data`."""

    def refuse(_tensor: torch.Tensor, _value: torch.Tensor) -> None:
        raise Error("forward assigns to a tensor's .data, which cannot be traced; use copy_()")

    data = property(lambda tensor: tensor.detach(), refuse)
    return mock.patch.object(FakeTensor, "data", data, create=True)


def _is_same_view(a: torch.Tensor, b: torch.Tensor) -> bool:
    """As after `self.mean = self.mean.to(x.device)`."""
    places = [
        (x.untyped_storage()._cdata, x.dtype, str((x.shape, x.stride(), x.storage_offset())))
        for x in (a, b)
    ]
    return places[0] == places[1]


def _can_hold(buffer: torch.Tensor, value: torch.Tensor) -> bool:
    pairs = zip(reversed(value.shape), reversed(buffer.shape), strict=False)
    return (
        torch.can_cast(value.dtype, buffer.dtype)
        and value.ndim <= buffer.ndim
        and all(statically_known_true((given == size) | (given == 1)) for given, size in pairs)
    )


def _buffers_of(module: nn.Module) -> dict[str, torch.Tensor]:
    """A submodule with two paths is listed once, and a tensor with two names twice."""
    return {
        name: buffer
        for path, part in module.named_modules()
        for name, buffer in part.named_buffers(path, recurse=False, remove_duplicate=False)
    }


def _attributes_of(module: nn.Module) -> Iterator[tuple[str, Any]]:
    """The Python values that the model can reach. PyTorch reports a module's own tensors."""
    seen: set[int] = set()

    def visit(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if isinstance(value, _SCALARS):
            yield name, value
            return
        if isinstance(value, torch.Tensor) and depth < _MAX_DEPTH:
            yield name, id(value)
        if depth == 0 or id(value) in seen or isinstance(value, nn.Module | torch.Tensor):
            return
        seen.add(id(value))
        parts: dict[str, Any] = {}
        if isinstance(value, Mapping):
            parts = {f"{name}[{key!r}]": each for key, each in value.items()}
        elif isinstance(value, list | tuple | collections.deque):
            yield f"len({name})", len(value)
            parts = {f"{name}[{i}]": each for i, each in enumerate(value)}
        elif inspect.isfunction(value):
            variables = inspect.getclosurevars(value)
            reached = {**variables.globals, **variables.nonlocals}
            parts = {key: each for key, each in reached.items() if isinstance(each, _SCALARS)}
        elif not callable(value) and not inspect.ismodule(value):
            parts = {f"{name}.{key}": each for key, each in getattr(value, "__dict__", {}).items()}
        for part_name, part in parts.items():
            yield from visit(part_name, part, depth - 1)

    for path, part in module.named_modules(prefix="self"):
        yield from ((f"{path}.{key}", id(value)) for key, value in part._parameters.items())
        for key, value in (vars(type(part)) | vars(part)).items():
            if key not in _MODULE_INTERNALS and not key.startswith("__"):
                yield from visit(f"{path}.{key}", value, _MAX_DEPTH)
