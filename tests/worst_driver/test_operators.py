"""Division and masks give PyTorch's answers on the worst driver."""

import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from e2e.harness import Case, Tolerance, as_array, assert_matches, compile_bundle, eager, exported


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def check_on_worst_driver(case, folder, tolerance=None):
    command = [Path(__file__).with_name("run"), "vkc-run", "run", "-o", folder]
    for i, x in enumerate(case.inputs):
        np.save(folder / f"input{i}.npy", as_array(x))
        command += ["-i", folder / f"input{i}.npy"]
    with exported(case, case.inputs) as graph:
        subprocess.run([*command, compile_bundle(graph, subgroup_size=0)], check=True)
    expected = eager(case, case.inputs)
    actual = [np.load(folder / f"output{i}.npy") for i in range(len(expected))]
    assert_matches(actual, expected, tolerance)


def test_an_exact_quotient_is_exact(tmp_path):
    def quotients(q, b):
        a = q * b
        return a / b, (a / b).floor(), a // b, q * 167 / 167, a * 2.0**60 / (b * 2.0**-30)

    q, b = torch.randint(-4000, 4000, (2, 4096)).float()
    b[b == 0] = 167
    check_on_worst_driver(Case(quotients, q, b), tmp_path, Tolerance(0, 0))


def test_any_quotient_is_within_one_last_place(tmp_path):
    a, b = torch.randn(2, 4096) * 2.0 ** torch.randint(-40, 40, (2, 4096))
    check_on_worst_driver(Case(torch.div, a, b), tmp_path, Tolerance(2**-23, 0))


def test_every_use_of_a_mask(tmp_path):
    def uses(x, keep):
        y = x.masked_fill(~keep, -math.inf)
        return (
            (y.softmax(1), y.softmax(0), (y / 0.7).softmax(1), y.log_softmax(1), y.logsumexp(1)),
            (y.amax(1), y.argmax(1), (-y).amin(1), y.topk(2)[0], y.cummax(1)[0]),
            (y.exp(), y.sigmoid(), y.tanh(), y.relu(), y.erf(), F.softplus(y)),
            F.max_pool1d(y, 3, 2, 1),
            F.scaled_dot_product_attention(torch.ones(4, 4), torch.eye(7, 4), torch.eye(7, 4), y),
        )

    x, keep = torch.randn(4, 7), torch.rand(4, 7) < 0.6
    keep[0], keep[1] = False, True
    check_on_worst_driver(Case(uses, x.masked_fill(~keep, math.nan), keep), tmp_path)
