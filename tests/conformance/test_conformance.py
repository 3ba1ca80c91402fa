"""No OpInfo sample gives a wrong answer or a crash, and no entry does worse than is recorded."""

import os
import subprocess
import sys

import pytest

from conformance import record
from conformance.samples import ENTRIES


def run(results, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "conformance", "--results", results, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_every_entry_is_recorded():
    assert record.read().keys() == ENTRIES.keys()


def test_a_seeded_subset(tmp_path):
    run(tmp_path, "--subset", "12")


def test_booleans_are_clamped_and_a_sparse_input_is_refused(tmp_path):
    run(tmp_path, "clamp_m*", "--dtype", "bool")
    run(tmp_path, "sparse.sampled_addmm", "--dtype", "float32")


def test_one_lost_entry_is_a_failure(tmp_path):
    claimed = tmp_path / "verdicts.txt"
    record.write({"linalg.eig": {"float32": "all"}}, claimed)
    report = run(tmp_path, "linalg.eig", "--dtype", "float32", "--record", claimed, status=1)
    assert "lost: linalg.eig float32: recorded as 'all', now 'none'" in report


@pytest.mark.full
def test_every_entry(tmp_path):
    run(tmp_path)
