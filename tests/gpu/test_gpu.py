"""Runs vkc-gpu-tests, in pieces, under the validation layer that conftest.py turns on."""

import re
import subprocess
from pathlib import Path

import pytest

# A software driver takes long to build the large kernels, and those that unpack planes.
KERNELS = [
    pytest.param(path.stem, marks=[pytest.mark.full] if path.stem in ("large", "planes") else [])
    for path in sorted((Path(__file__).parent / "kernels").glob("*.vkir"))
]
CANDIDATES = sorted(path.stem for path in (Path(__file__).parent / "candidates").glob("*.vkir"))
SUITES = ["Quick", pytest.param("Full", marks=pytest.mark.full)]


def run(pattern):
    command = ["vkc-gpu-tests", f"--gtest_filter={pattern}", "--gtest_brief=1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"PASSED +\] [1-9]", done.stdout), f"{pattern} matches no test"


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_in_every_layout(kernel, suite):
    run(f"{suite}/Kernels.*/{kernel}__*")


@pytest.mark.parametrize("cases", CANDIDATES)
def test_the_configurations_that_tuning_tries_first(cases):
    run(f"Quick/FirstCandidates.*/{cases}__*")


@pytest.mark.full
@pytest.mark.parametrize(("target", "first"), [("native", 1), ("mali", 0), ("adreno", 7)])
@pytest.mark.parametrize("cases", CANDIDATES)
def test_every_twelfth_configuration_that_tuning_may_pick(cases, target, first):
    """A software driver needs hours for them all. CONTRIBUTING.md says how to use a GPU."""
    run(f"Full/Candidates.*/{cases}__{target}_{first}")


def test_a_dropped_mask_is_caught():
    run("DroppedMask.*")


@pytest.mark.parametrize("suite", SUITES)
def test_random_graphs(suite):
    run(f"{suite}/RandomGraphs.*:{suite}/EveryChoice.*")
