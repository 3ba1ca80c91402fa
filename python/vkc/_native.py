"""Finds the vkc command, and the libraries that were built with it."""

import shutil
import sys
from pathlib import Path

from vkc._error import Error


def program_path() -> Path:
    found = shutil.which("vkc")
    if found is None:
        raise Error("the vkc command is not on PATH; run this through `./dev run`")
    return Path(found).resolve()


def library_path(name: str) -> Path:
    """The shared library `name`, which lies beside the command or in a sibling of its folder."""
    file = {"win32": f"{name}.dll", "darwin": f"lib{name}.dylib"}.get(sys.platform, f"lib{name}.so")
    prefix = program_path().parent.parent
    for folder in ("lib", "lib64", "bin"):
        if (prefix / folder / file).exists():
            return prefix / folder / file
    raise Error(f"{file} is missing from {prefix / 'lib'}; build or install vkc again")
