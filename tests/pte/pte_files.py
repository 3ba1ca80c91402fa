"""Finds the exported files, and replays the runs that eager PyTorch recorded beside them."""

import os
import shutil
from pathlib import Path

import numpy as np
import torch

from e2e.harness import assert_matches, load

# `./dev test --full` exports every file afresh, and names the folder here.
FOLDER = Path(os.environ.get("VKC_EXECUTORCH_FIXTURES") or Path(__file__).parent / "fixtures")


def pte(name):
    path = FOLDER / f"{name}.pte"
    assert path.exists(), f"{path} is missing; ./dev test --full exports it"
    return path


def data_files(name):
    return sorted(FOLDER.glob(f"{name}.*.ptd"))


def runs(name):
    """The method, inputs and eager outputs of each."""
    with np.load(pte(name).with_suffix(".npz")) as arrays:
        for i, method in enumerate(arrays["methods"]):
            inputs = [arrays[key] for key in arrays if key.startswith(f"{i}.input")]
            outputs = [arrays[key] for key in arrays if key.startswith(f"{i}.output")]
            yield str(method), inputs, [torch.from_numpy(x) for x in outputs]


def compiled(name, folder, **flags):
    return load(shutil.copy(pte(name), folder), subgroup_size=0, **flags)


def replay(name, model, tolerance=None):
    for method, inputs, expected in runs(name):
        assert_matches(model(*inputs, method=method), expected, tolerance)
