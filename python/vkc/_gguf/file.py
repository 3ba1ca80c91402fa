"""Opens a .gguf file, and refuses what is not one whole model."""

from __future__ import annotations

import os
from typing import Any

import gguf
import numpy as np

from vkc._error import Error

_MAGIC = b"GGUF"
_REQUIRED: Any = object()


class _Reader(gguf.GGUFReader):
    """The package's own reads on past the end, for ever if a count is damaged."""

    data: Any

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if int(offset) + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise EOFError
        # Slices of a plain array are made several times faster than those of a memmap.
        self.data = np.asarray(self.data)
        return super()._get(offset, dtype, count, override_order)


class File:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self._reader = self._open()
        self.tensors = {tensor.name: tensor for tensor in self._reader.tensors}
        kind = self.get("general.type", "model")
        if kind != "model" or self.get("general.architecture", "clip") == "clip":
            holds = "no language model" if kind == "model" else f"a GGUF '{kind}', not a model"
            raise self.error(f"it holds {holds}; give the model's own file")
        if self.get("split.count", 1) > 1:
            raise self.error("it is one part of several; join them with `llama-gguf-split --merge`")
        self.architecture = str(self.get("general.architecture"))

    def error(self, reason: str) -> Error:
        return Error(f"cannot load {self.path}: {reason}")

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        field = self._reader.fields.get(key)
        if field is None and default is _REQUIRED:
            raise self.error(f"it lacks the key '{key}'; convert the model again")
        try:
            return default if field is None else field.contents()
        except UnicodeDecodeError as error:
            raise self.error(f"its key '{key}' is not UTF-8; fetch it again") from error

    def setting(self, key: str, default: Any = _REQUIRED) -> Any:
        """One of the keys that start with the architecture's name."""
        return self.get(f"{self.architecture}.{key}", default)

    def _open(self) -> _Reader:
        try:
            with open(self.path, "rb") as file:
                start = file.read(len(_MAGIC))
            if not _MAGIC.startswith(start):
                raise self.error("it is not a GGUF file, since it does not start with 'GGUF'")
            if start != _MAGIC:
                raise EOFError
            reader = _Reader(self.path)
        except Error:
            raise
        except OSError as error:
            raise Error(f"cannot read {self.path}: {error.strerror}") from error
        except EOFError as error:
            raise self.error("it is truncated; fetch it again") from error
        except Exception as error:
            raise self.error(
                f"it is damaged, or is newer than the gguf package: {error}"
            ) from error
        if reader.endianess != gguf.GGUFEndian.LITTLE:
            raise self.error("it is big-endian; convert it with `gguf-convert-endian`")
        return reader
