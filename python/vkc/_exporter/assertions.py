"""Turns a model's checks of its data, such as `assert (x >= 0).all()`, into checks of each run.

PyTorch cannot trace a branch on data. But where one side does nothing but raise, the other is the
only way on. A shortcut for an empty selection is passed in the same way.
"""

from __future__ import annotations

import contextlib
import dis
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from vkc._exporter import names

# The parts of PyTorch that a model calls, as against those that trace it.
_LIBRARY = tuple(
    os.path.join(os.path.dirname(torch.__file__), part)
    for part in ("nn" + os.sep, "distributions" + os.sep, "__init__.py")
)


@contextlib.contextmanager
def checking_assertions() -> Iterator[None]:
    truth_of_tensor, truth_of_number = FakeTensor.__bool__, torch.SymBool.__bool__

    def tensor_test(tensor: FakeTensor) -> bool:
        frame = sys._getframe(1)
        needed = _truth_that_goes_on(frame) if tensor.constant is None else None
        if needed is None:
            return bool(truth_of_tensor(tensor))
        _check_in_each_run(tensor != 0 if needed else tensor == 0, frame)
        return needed

    def number_test(test: Any) -> bool:
        frame, symbols = sys._getframe(1), free_unbacked_symbols(test)
        is_open = symbols and names.is_users_file(frame.f_code.co_filename)
        needed = _truth_that_goes_on(frame) if is_open else None
        if needed is None:
            passed = _pass_empty_branch(test, frame) if is_open else None
            return bool(truth_of_number(test)) if passed is None else passed
        holds = test if needed else torch.sym_not(test)
        if all(symbol.is_integer for symbol in symbols):
            # This also gives bounds to sizes, but it is dropped for floats.
            torch._check(holds)
        else:
            _check_in_each_run(torch.scalar_tensor(holds, dtype=torch.bool), frame)
        return needed

    with (
        mock.patch.object(FakeTensor, "__bool__", tensor_test),
        mock.patch.object(torch.SymBool, "__bool__", number_test),
        _traceable("equal", lambda a, b: a.shape == b.shape and (a == b).all().item()),
        _traceable("allclose", lambda *args, **how: torch.isclose(*args, **how).all().item()),
    ):
        yield


@contextlib.contextmanager
def _traceable(name: str, compute: Callable[..., Any]) -> Iterator[None]:
    """For a function that gives a Python bool, and so has no trace of its own."""
    with mock.patch.object(torch, name, compute), mock.patch.object(FakeTensor, name, compute):
        yield


def _pass_empty_branch(test: Any, frame: FrameType) -> bool | None:
    """If `test` only asks whether a size from data is 0, has each run check that it is not.

    The other side may compute anything, so taking this one unchecked could be wrong.
    """
    environment, condition = test.node.shape_env, test.node.expr
    if len(condition.free_symbols) != 1:
        return None
    [size] = condition.free_symbols
    known = environment.var_to_range[size]
    if not size.is_integer or known.lower != 0 or known.upper == 1:
        return None
    otherwise = bound_sympy(condition, {size: ValueRanges(1, int_oo)})
    if not otherwise.is_singleton() or otherwise.lower == condition.xreplace({size: sympy.S.Zero}):
        return None
    needed, line = bool(otherwise.lower), _line_of(frame)
    warnings.warn(
        f"{line}: this branch is for an empty selection, and is left out; a run that needs it will "
        "fail. Remove it if the rest works for no rows, or use torch.cond",
        stacklevel=1,
    )
    holds = torch.scalar_tensor(test if needed else torch.sym_not(test), dtype=torch.bool)
    torch._assert_async(holds, f"{line}: the selection is empty, and that branch was not exported")
    return needed


def _line_of(frame: FrameType) -> str:
    while frame.f_back and not names.is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    return names.file_and_line(frame.f_code.co_filename, frame.f_lineno)


def _check_in_each_run(holds: torch.Tensor, frame: FrameType) -> None:
    torch._assert_async(holds, f"{_line_of(frame)}: the model's own check of its data failed")


def _truth_that_goes_on(frame: FrameType) -> bool | None:
    """None unless the model is at a jump, from one side of which every path ends in a `raise`."""
    file = frame.f_code.co_filename
    is_library = file.startswith(_LIBRARY)
    if not (is_library or names.is_users_file(file)):
        return None
    code = list(dis.get_instructions(frame.f_code))
    # With an `except` at hand, a `raise` may be a branch after all.
    if not is_library and any("EXC_MATCH" in each.opname for each in code):
        return None
    at = next(
        i
        for i, each in enumerate(code)
        if each.offset >= frame.f_lasti and each.opname not in ("TO_BOOL", "EXTENDED_ARG")
    )
    if not re.fullmatch("POP_JUMP.*(TRUE|FALSE)", code[at].opname):
        return None
    stays, jumps = (_can_return(code, offset) for offset in (code[at + 1].offset, code[at].argval))
    return None if stays == jumps else code[at].opname.endswith("TRUE") == jumps


def _can_return(code: list[dis.Instruction], offset: int) -> bool:
    places = {each.offset: i for i, each in enumerate(code)}
    seen, unvisited = set(), [places[offset]]
    while unvisited:
        i = unvisited.pop()
        name = code[i].opname
        if name.startswith(("RETURN", "YIELD")):
            return True
        if i in seen or name in ("RAISE_VARARGS", "RERAISE"):
            continue
        seen.add(i)
        if code[i].opcode in (*dis.hasjrel, *dis.hasjabs):
            unvisited.append(places[code[i].argval])
        if not name.startswith("JUMP") or "_IF_" in name:
            unvisited.append(i + 1)
    return False
