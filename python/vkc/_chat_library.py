"""The C API of vkc-chat, as ctypes sees it."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from vkc._error import Error
from vkc._runtime import library, open_library, raise_failure


class Message(ctypes.Structure):
    _fields_ = (("role", c_char_p), ("text", c_char_p))


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("max_tokens", c_uint32),
        ("temperature", c_float),
        ("top_k", c_uint32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("seed", c_int64),
        ("stop_strings", POINTER(c_char_p)),
        ("stop_string_count", c_size_t),
        ("speculate", c_bool),
    )


def _check(status: int) -> None:
    if status != 0:
        raise_failure(status, chat_library().vkc_chat_last_error())


_TRANSLATE = (_check, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, POINTER(c_size_t))
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "vkc_chat_last_error": (c_char_p,),
    "vkc_tokenizer_open": (_check, c_void_p, POINTER(c_void_p)),
    "vkc_tokenizer_open_memory": (_check, c_void_p, c_size_t, POINTER(c_void_p)),
    "vkc_tokenizer_close": (None, c_void_p),
    "vkc_tokenizer_context_length": (c_uint32, c_void_p),
    "vkc_tokenizer_encode": _TRANSLATE,
    "vkc_tokenizer_encode_messages": _TRANSLATE,
    "vkc_tokenizer_decode": _TRANSLATE,
    "vkc_chat_create": (_check, c_void_p, c_void_p, POINTER(c_void_p)),
    "vkc_chat_destroy": (None, c_void_p),
    "vkc_chat_send": (_check, c_void_p, c_char_p, POINTER(Options)),
    "vkc_chat_read": (_check, c_void_p, POINTER(c_char_p)),
    "vkc_chat_cancel": (None, c_void_p),
    "vkc_chat_add": (_check, c_void_p, c_char_p, c_char_p),
    "vkc_chat_remove": (_check, c_void_p, c_size_t, c_size_t),
    "vkc_chat_message_count": (c_size_t, c_void_p),
    "vkc_chat_message": (Message, c_void_p, c_size_t),
    "vkc_chat_last_counts": (POINTER(c_uint32), c_void_p),
}


@functools.cache
def chat_library() -> ctypes.CDLL:
    # It is linked with runtime-lite, which Windows finds only if that is loaded already.
    library()
    return open_library("vkc-chat", _SIGNATURES)


def utf8(text: str) -> bytes:
    """A lone surrogate is left for the library to refuse."""
    return text.encode(errors="surrogatepass")


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise Error("a message or a stop string cannot hold a NUL character")
    return utf8(text)
