"""Compiles PyTorch models for Vulkan, and runs them. Only `export` needs torch."""

from vkc._cli import compile
from vkc._error import Error
from vkc._export import export
from vkc._model import Model, load

__all__ = ["Error", "Model", "compile", "export", "load"]
