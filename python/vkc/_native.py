"""Finds the vkc command, and the libraries that were built with it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from vkc._error import Error


def program_path() -> Path:
    """The command that an installed package carries, or else, in a checkout, the one on PATH."""
    packaged = Path(__file__).parent / "_prefix" / "bin"
    found = shutil.which("vkc", path=packaged if packaged.is_dir() else None)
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


def main() -> None:
    """The `vkc` script of an installed package."""
    arguments = [str(program_path()), *sys.argv[1:]]
    if os.name == "nt":
        # There, exec returns to the shell before the new program ends.
        sys.exit(subprocess.call(arguments))
    os.execv(arguments[0], arguments)
