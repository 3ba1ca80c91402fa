"""Calls the vkc command."""

import shutil
import subprocess

from vkc._error import Error


def run_cli(*arguments: str) -> str:
    """Gives what the command prints, or raises what it says went wrong."""
    program = shutil.which("vkc")
    if program is None:
        raise Error("the vkc command is not on PATH; run this through `./dev run`")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Error(done.stderr.strip() or f"vkc ended with status {done.returncode}")
    return done.stdout
