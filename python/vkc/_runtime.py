"""runtime-lite's C API, as ctypes sees it."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, NoReturn

from vkc._error import CancelledError, ContextFullError, Error
from vkc._native import library_path

# By vkc_dtype.
DTYPES = ("float32", "float16", "float64", "bool", "uint8", "int8", "int16", "int32", "int64")


class DeviceLostError(Error):
    """The context that saw this is of no further use."""


# By vkc_status.
_ERRORS: dict[int, type[Error]] = {7: DeviceLostError, 11: CancelledError, 12: ContextFullError}
LOG_WARNING = 1
LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
ProgressCallback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_float)


class ContextOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_char_p),
        ("log", LogCallback),
        ("log_user_data", c_void_p),
    )


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("pipeline_cache_path", c_char_p),
        ("self_test_runs", c_uint32),
        ("poll", c_bool),
        ("submission_budget_ns", c_uint64),
        ("progress", ProgressCallback),
        ("progress_user_data", c_void_p),
    )


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("max_shape", POINTER(c_int64)),
        ("element_count", c_size_t),
        ("byte_size", c_size_t),
        ("alias", c_char_p),
    )


def raise_failure(status: int, message: bytes) -> NoReturn:
    raise _ERRORS.get(status, Error)(message.decode(errors="replace"))


class ImagePlane(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("size", c_size_t),
        ("row_stride", c_uint32),
        ("pixel_stride", c_uint32),
    )


class Image(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("width", c_uint32),
        ("height", c_uint32),
        ("color_space", c_int),
        ("rotation", c_uint32),
        ("mirror", c_bool),
        ("planes", ImagePlane * 3),
    )


def _check(status: int) -> None:
    if status != 0:
        raise_failure(status, library().vkc_last_error())


# A result of `_check` is a vkc_status, which raises an error unless it is VKC_OK.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "vkc_last_error": (c_char_p,),
    "vkc_context_create": (_check, POINTER(ContextOptions), POINTER(c_void_p)),
    "vkc_context_destroy": (None, c_void_p),
    "vkc_context_device_name": (c_char_p, c_void_p),
    "vkc_bundle_open_file": (_check, c_char_p, POINTER(c_void_p)),
    "vkc_bundle_check_weights": (_check, c_void_p),
    "vkc_bundle_metadata_key": (c_char_p, c_void_p, c_uint32),
    "vkc_bundle_read_metadata": (_check, c_void_p, c_char_p, c_void_p, c_size_t, POINTER(c_size_t)),
    "vkc_bundle_close": (None, c_void_p),
    "vkc_model_load": (_check, c_void_p, c_void_p, POINTER(ModelOptions), POINTER(c_void_p)),
    "vkc_model_destroy": (None, c_void_p),
    "vkc_model_program_name": (c_char_p, c_void_p),
    "vkc_model_reset": (_check, c_void_p),
    "vkc_model_seed": (_check, c_void_p, c_uint64),
    "vkc_model_memory_bytes": (c_uint64, c_void_p),
    "vkc_model_fork": (_check, c_void_p, POINTER(c_void_p)),
    "vkc_model_copy_state": (_check, c_void_p, c_void_p),
    "vkc_model_state_bytes": (c_uint64, c_void_p),
    "vkc_model_save_state": (_check, c_void_p, c_void_p, c_size_t),
    "vkc_model_restore_state": (_check, c_void_p, c_void_p, c_size_t),
    "vkc_model_cancel": (None, c_void_p),
    "vkc_model_method_count": (c_uint32, c_void_p),
    "vkc_model_method": (c_void_p, c_void_p, c_uint32),
    "vkc_model_find_method": (_check, c_void_p, c_char_p, POINTER(c_void_p)),
    "vkc_method_name": (c_char_p, c_void_p),
    "vkc_method_input_count": (c_uint32, c_void_p),
    "vkc_method_output_count": (c_uint32, c_void_p),
    "vkc_method_input": (POINTER(TensorInfo), c_void_p, c_uint32),
    "vkc_method_output": (POINTER(TensorInfo), c_void_p, c_uint32),
    "vkc_method_set_input_shape": (_check, c_void_p, c_uint32, c_void_p, c_uint32),
    "vkc_method_set_input": (_check, c_void_p, c_uint32, c_int, c_void_p, c_size_t),
    "vkc_method_set_image": (_check, c_void_p, c_uint32, POINTER(Image)),
    "vkc_image_pack": (_check, POINTER(Image), c_void_p, c_size_t),
    "vkc_method_run": (_check, c_void_p),
    "vkc_method_get_output": (_check, c_void_p, c_uint32, c_void_p, c_size_t),
}


def open_library(name: str, signatures: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(library_path(name)))
    except OSError as error:
        raise Error(f"cannot load {name}: {error}") from None
    for symbol, (result, *arguments) in signatures.items():
        function = getattr(loaded, symbol)
        function.restype, function.argtypes = result, arguments
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    return open_library("vkc-runtime-lite", _SIGNATURES)
