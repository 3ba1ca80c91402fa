"""A chat bundle's tokenizer and template."""

import ctypes
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from vkc._chat_library import Message, c_string, chat_library, utf8
from vkc._runtime import library

METADATA_KEY = "vkc.chat"


class Tokenizer:
    """Opens a bundle from `export --chat`, or the bytes of its metadata "vkc.chat"."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        api, bundle = chat_library(), ctypes.c_void_p()
        self._handle = ctypes.c_void_p()
        if isinstance(source, bytes):
            api.vkc_tokenizer_open_memory(source, len(source), self._handle)
        else:
            library().vkc_bundle_open_file(os.fsencode(source), bundle)
            try:
                api.vkc_tokenizer_open(bundle, self._handle)
            finally:
                library().vkc_bundle_close(bundle)
        weakref.finalize(self, api.vkc_tokenizer_close, self._handle).atexit = False  # type: ignore[misc]
        # The most tokens that a prompt and its reply may have together.
        self.context_length: int = api.vkc_tokenizer_context_length(self._handle)

    def encode(self, text: str) -> list[int]:
        """Text that spells a control token, such as "<|im_end|>", stays text."""
        data = utf8(text)
        return self._translate("encode", data, ctypes.c_int32, len(data) + 1)

    def encode_messages(self, messages: Iterable[Mapping[str, str]]) -> list[int]:
        """The prompt that asks for a reply. Each message has a "role" and a "content"."""
        texts = [Message(c_string(x["role"]), c_string(x["content"])) for x in messages]
        array = (Message * len(texts))(*texts)
        return self._translate("encode_messages", array, ctypes.c_int32, self.context_length)

    def decode(self, tokens: Iterable[int]) -> str:
        """Leaves out control tokens, and gives U+FFFD for bytes that are not UTF-8."""
        listed = list(tokens)
        array = (ctypes.c_int32 * len(listed))(*listed)
        return self._translate("decode", array, ctypes.c_char, 8 * len(listed)).decode()

    def _translate(self, name: str, source: Any, element: Any, capacity: int) -> Any:
        """Calls again if `capacity` was too small a guess."""
        function, size = getattr(chat_library(), f"vkc_tokenizer_{name}"), ctypes.c_size_t()
        result = (element * capacity)()
        function(self._handle, source, len(source), result, capacity, size)
        if size.value > capacity:
            return self._translate(name, source, element, size.value)
        return result[: size.value]
