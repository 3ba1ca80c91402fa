"""Turns a model's checks of its data, such as `assert (x >= 0).all()`, into checks of each run.

PyTorch cannot trace a branch on data. But where one side does nothing but raise, the other is the
only way on.
"""

from __future__ import annotations

import contextlib
import dis
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from vkc._exporter import names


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
        needed = _truth_that_goes_on(frame) if symbols else None
        if needed is None:
            return bool(truth_of_number(test))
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
    ):
        yield


def _check_in_each_run(holds: torch.Tensor, frame: FrameType) -> None:
    line = names.file_and_line(frame.f_code.co_filename, frame.f_lineno)
    torch._assert_async(holds, f"{line}: the model's own check of its data failed")


def _truth_that_goes_on(frame: FrameType) -> bool | None:
    """None unless the model is at a jump, from one side of which every path ends in a `raise`."""
    if not names.is_users_file(frame.f_code.co_filename):
        return None
    code = list(dis.get_instructions(frame.f_code))
    # With an `except` at hand, a `raise` may be a branch after all.
    if any("EXC_MATCH" in each.opname for each in code):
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
