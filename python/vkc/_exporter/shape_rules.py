"""The shapes of results as formulas that hold for every size, where PyTorch's hold for the example.

PyTorch gives `x[:5]` the length 5 and guards that `x` is long enough. Here it is `min(n, 5)`.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import sympy
import torch
from torch._prims_common import extract_shape_from_varargs, infer_size
from torch._subclasses.fake_impls import op_implementations_dict
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols

from vkc._exporter import formulas

_SLICE = torch.ops.aten.slice.Tensor


@contextlib.contextmanager
def slices_without_guards() -> Iterator[None]:
    original = op_implementations_dict[_SLICE]

    def slice_of(
        mode: Any, op: Any, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
    ) -> Any:
        numbers = [each for each in (x.shape[dim], start, end, step) if each is not None]
        symbols = sympy.Tuple(*free_symbols(numbers))
        if symbols and not free_unbacked_symbols(numbers):
            ranges = mode.shape_env.var_to_range
            # Otherwise a slice of a table may be what gives a size its upper bound.
            if formulas.is_bounded(symbols, ranges):
                return _sliced(x, dim, start, end, step, ranges)
        return original(mode, op, x, dim, start, end, step)

    with mock.patch.dict(op_implementations_dict, {_SLICE: slice_of}):
        yield


@contextlib.contextmanager
def views_as_requested() -> Iterator[None]:
    """Asked to view [n, m] as [m, n], PyTorch leaves the shape alone if the example is square."""
    original = torch._refs._reshape_view_helper

    def view(x: Any, *shape: Any, allow_copy: bool) -> Any:
        result = original(x, *shape, allow_copy=allow_copy)
        wanted = infer_size(extract_shape_from_varargs(shape, validate=False), x.numel())
        is_as_wanted = [*map(sympy.sympify, wanted)] == [*map(sympy.sympify, result.shape)]
        if is_as_wanted or get_proxy_mode() is not None or free_unbacked_symbols(wanted):
            return result
        return result.as_strided(wanted, result.stride(), result.storage_offset())

    with mock.patch.object(torch._refs, "_reshape_view_helper", view):
        yield


@contextlib.contextmanager
def selections_that_broadcast() -> Iterator[None]:
    """PyTorch bounds `masked_select` by its tensor, though a larger mask may select more."""
    op = torch.ops.aten.masked_select.default
    original = op_implementations_dict[op]

    def select(mode: Any, _op: Any, x: Any, mask: Any) -> Any:
        return original(mode, op, *torch.broadcast_tensors(x, mask))

    with mock.patch.dict(op_implementations_dict, {op: select}):
        yield


def _sliced(x: Any, dim: int, start: Any, end: Any, step: Any, ranges: formulas.Ranges) -> Any:
    def at_most(a: Any, b: Any) -> bool:
        return formulas.always(sympy.Le(a, b, evaluate=False), ranges)

    def least(a: Any, b: Any) -> Any:
        return a if at_most(a, b) else b if at_most(b, a) else torch.sym_min(a, b)

    def most(a: Any, b: Any) -> Any:
        return b if at_most(a, b) else a if at_most(b, a) else torch.sym_max(a, b)

    def from_either_end(index: Any) -> Any:
        return index if at_most(0, index) else index + size * least(most(-index, 0), 1)

    sizes, strides = list(x.shape), list(x.stride())
    size = sizes[dim]
    first = 0 if start is None else most(from_either_end(start), 0)
    last = size if end is None or at_most(sys.maxsize, end) else least(from_either_end(end), size)
    sizes[dim] = (most(last - first, 0) + step - 1) // step
    offset = x.storage_offset() + first * strides[dim]
    strides[dim] *= step
    return x.as_strided(sizes, strides, offset)
