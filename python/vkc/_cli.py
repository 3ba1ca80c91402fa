"""Calls the vkc command."""

import os
import subprocess
import sys

from vkc._error import Error
from vkc._native import program_path


def run_cli(*arguments: str) -> str:
    """Gives what the command prints, or raises what it says went wrong."""
    done = subprocess.run(
        [program_path(), *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        message = done.stderr.strip().removeprefix("vkc: error: ")
        raise Error(message or f"vkc ended with status {done.returncode}")
    sys.stderr.write(done.stderr)
    return done.stdout


def compile(
    model: str | os.PathLike[str], output: str | os.PathLike[str], **options: object
) -> None:
    """Compiles a model file into a bundle.

    Each keyword is a flag of `vkc compile`, with `_` for `-`. A list repeats its flag, `True` gives
    the flag alone, and `None` or `False` leaves it out.
    """
    flags = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                flags.append(flag)
            elif value is not None and value is not False:
                flags.append(
                    f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
                )
    sys.stdout.write(run_cli("compile", *flags, f"-o={os.fspath(output)}", "--", os.fspath(model)))
