"""No OpInfo sample gives a wrong answer or a crash."""

import os
import re
import subprocess
import sys

import pytest


def run(results, *arguments):
    """Gives the number of entries that pass on every float32 sample."""
    done = subprocess.run(
        [sys.executable, "-m", "conformance", "--results", results, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"^float32: (\d+) of", done.stdout, re.MULTILINE)[1])


def test_a_seeded_subset(tmp_path):
    assert run(tmp_path, "--subset", "12") >= 6


@pytest.mark.full
def test_every_entry(tmp_path):
    assert run(tmp_path) >= 350
