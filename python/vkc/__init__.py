"""Compiles PyTorch models for Vulkan, and runs them. Only `export` needs torch."""

from vkc._chat import Chat
from vkc._cli import compile
from vkc._error import CancelledError, ContextFullError, Error
from vkc._export import export
from vkc._frame import Frame
from vkc._metadata import read_metadata
from vkc._model import Model, load
from vkc._tokenizer import Tokenizer

__version__ = "0.1.0"
__all__ = [
    "CancelledError",
    "Chat",
    "ContextFullError",
    "Error",
    "Frame",
    "Model",
    "Tokenizer",
    "compile",
    "export",
    "load",
    "read_metadata",
]
