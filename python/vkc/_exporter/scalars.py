"""Lets an integer that a model keeps in a buffer serve as a size.

Audio codecs keep strides and kernel sizes in tensors of rank 0, and work out their padding from
those and the input's length. To PyTorch all that is data. Here each such tensor is told its value,
as a formula of the sizes, and `.item()` then gives that.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

_INTEGERS = (torch.int32, torch.int64)


def with_known_scalars(module: nn.Module, trace: Callable[[], ExportedProgram]) -> ExportedProgram:
    """A buffer that `forward` turns out to write is data after all, and costs another trace."""
    values = {
        name: int(buffer)
        for name, buffer in module.named_buffers()
        if buffer.ndim == 0
        and buffer.dtype in _INTEGERS
        and not buffer.is_meta
        and not name.endswith("num_batches_tracked")
    }
    # The mode must end before those that PyTorch has around `forward`.
    mode = contextlib.ExitStack()
    traced: list[tuple[str, torch.Tensor]] = []

    def start(_module: nn.Module, _inputs: Any) -> None:
        buffers = {name: module.get_buffer(name) for name in values}
        traced.extend(buffers.items())
        mode.enter_context(_KnownScalars(buffers, values))

    while values:
        with (
            module.register_forward_pre_hook(start),
            module.register_forward_hook(lambda *_: mode.close(), always_call=True),
        ):
            program = trace()
        written = {name for name, buffer in traced if name in values and buffer._version > 0}
        if not written:
            return program
        values = {name: value for name, value in values.items() if name not in written}
    return trace()


class _Ratio(NamedTuple):
    """An integer or a size, over a positive integer."""

    top: Any
    bottom: int = 1


def _over_one_bottom(op: Callable[[Any, Any], Any]) -> Callable[[_Ratio, _Ratio], _Ratio]:
    return lambda a, b: _Ratio(op(a.top * b.bottom, b.top * a.bottom), a.bottom * b.bottom)


def _comparison(op: Callable[[Any, Any], Any]) -> Callable[[_Ratio, _Ratio], Any]:
    return lambda a, b: op(a.top * b.bottom, b.top * a.bottom)


def _divide(a: _Ratio, b: _Ratio) -> _Ratio | None:
    is_constant = isinstance(b.top, int) and b.top > 0
    return _Ratio(a.top * b.bottom, a.bottom * b.top) if is_constant else None


def _floor(x: _Ratio | None) -> _Ratio | None:
    return x and _Ratio(x.top // x.bottom)


_UNARY: dict[str, Callable[[_Ratio], Any]] = {
    "neg": lambda x: _Ratio(-x.top, x.bottom),
    "floor": _floor,
    "ceil": lambda x: _floor(_Ratio(x.top + x.bottom - 1, x.bottom)),
    **dict.fromkeys(("to", "long", "int", "float"), lambda x: x),
}
_BINARY: dict[str, Callable[[_Ratio, _Ratio], Any]] = {
    "add": _over_one_bottom(operator.add),
    "sub": _over_one_bottom(operator.sub),
    "rsub": _over_one_bottom(lambda a, b: b - a),
    "maximum": _over_one_bottom(torch.sym_max),
    "minimum": _over_one_bottom(torch.sym_min),
    "mul": lambda a, b: _Ratio(a.top * b.top, a.bottom * b.bottom),
    "div": _divide,
    "rdiv": lambda a, b: _divide(b, a),
    "floordiv": lambda a, b: _floor(_divide(a, b)),
    "rfloordiv": lambda a, b: _floor(_divide(b, a)),
    **{name: _comparison(getattr(operator, name)) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
}


class _KnownScalars(TorchFunctionMode):
    def __init__(self, buffers: Mapping[str, torch.Tensor], values: Mapping[str, int]) -> None:
        super().__init__()
        self._known = WeakTensorKeyDictionary()
        for name, buffer in buffers.items():
            self._tell(buffer, _Ratio(values[name]))

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ == "__bool__" and getattr(args[0], "item_memo", None) is not None:
            return bool(args[0].item_memo)
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.ndim == 0:
            name = func.__name__.removeprefix("__").removesuffix("__")
            operands = [self._value_of(each) for each in args]
            if name in _UNARY and operands and operands[0]:
                self._tell(result, _UNARY[name](operands[0]))
            elif name in _BINARY and not kwargs and len(operands) == 2 and all(operands):
                self._tell(result, _BINARY[name](*operands))
        return result

    def _value_of(self, x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            value, version = self._known.get(x, (None, 0))
            return value if version == x._version else None
        return _Ratio(x) if isinstance(x, int | torch.SymInt) else None

    def _tell(self, tensor: Any, value: Any) -> None:
        if not isinstance(value, _Ratio):
            tensor.item_memo = value
        elif tensor.dtype in _INTEGERS and value.bottom == 1:
            tensor.item_memo = value.top
            self._known[tensor] = value, tensor._version
        elif tensor.dtype in (torch.float32, torch.float64):
            self._known[tensor] = value, tensor._version
