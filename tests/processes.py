"""Runs a program for a test."""

import os
import subprocess


def call(*command, status=0, cwd=None, timeout=None, **environment):
    """Checks the exit status. Gives stdout after a success, and stderr after a failure."""
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=timeout,
        env=os.environ | environment,
    )
    assert done.returncode == status, done.stdout[-6000:] + done.stderr[:12000]
    return done.stderr if status else done.stdout
