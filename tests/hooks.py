"""Reaches into a loaded model's GPU memory, through tests/runtime/hooks."""

import ctypes
import functools

import numpy as np

from vkc._native import library_path


@functools.cache
def _hooks():
    return ctypes.CDLL(str(library_path("vkc-test-hooks")))


def poison(model):
    """Fills all scratch memory, the inputs and the outputs with NaN bits. State is kept."""
    assert _hooks().vkc_test_poison(model._open_handle()) == 0


def _read(model, is_image, index):
    size = ctypes.c_size_t()
    arguments = (model._open_handle(), ctypes.c_bool(is_image), index)
    assert _hooks().vkc_test_read(*arguments, None, ctypes.byref(size)) == 0
    data = np.empty(size.value, np.uint8)
    address = ctypes.c_void_p(data.ctypes.data)
    assert _hooks().vkc_test_read(*arguments, address, ctypes.byref(size)) == 0
    return data


def read_buffer(model, index):
    """The bytes of one of the running program's buffers."""
    return _read(model, False, index)


def read_image(model, index):
    """The bytes of one of the running program's images, row after row."""
    return _read(model, True, index)
