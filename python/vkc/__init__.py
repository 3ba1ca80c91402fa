"""Compiles PyTorch models for Vulkan, and runs them."""

from vkc._error import Error
from vkc._export import export

__all__ = ["Error", "export"]
