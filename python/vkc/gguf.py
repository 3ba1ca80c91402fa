"""GGUF files, as llama.cpp writes them, with their weights left as they are."""

import importlib.util
import os
from typing import Any

from vkc._error import Error
from vkc._export import require_torch


def load(path: str | os.PathLike[str]) -> tuple[Any, Any]:
    """Gives a transformers `...ForCausalLM` model, and its tokenizer or None if the file has none.

    The model computes in float32. Its quantised weights stay packed, and so do they in a bundle
    that is exported from it.
    """
    require_torch()
    for package in "gguf", "transformers":
        if importlib.util.find_spec(package) is None:
            raise Error(f"{path} needs the {package} package; `pip install {package}`")
    from vkc._gguf.file import File
    from vkc._gguf.model import model_of
    from vkc._gguf.tokenizer import tokenizer_of

    file = File(path)
    return model_of(file), tokenizer_of(file)
