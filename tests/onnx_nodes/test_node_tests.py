"""No node test of ONNX's gives a wrong answer or a crash, and each does as is recorded."""

import dataclasses
import os
from collections import Counter

import pytest

from onnx_nodes import record
from onnx_nodes.__main__ import faults_among, seeded_subset
from onnx_nodes.cases import all_cases
from onnx_nodes.judge import INEXACT, PASSED, RANDOM, REFUSED, SUPERSEDED, WRONG, judge


@pytest.fixture(scope="module")
def cases():
    return all_cases()


def test_every_test_is_recorded(cases):
    recorded = record.read()
    assert recorded.keys() == cases.keys()
    assert set(recorded.values()) == {PASSED, INEXACT, RANDOM, SUPERSEDED, REFUSED}
    passed = Counter(name.split("/")[0] for name in recorded if recorded[name] == PASSED)
    assert passed["onnx"] >= 1850
    assert passed["debian"] >= 840


def test_a_wrong_answer_is_seen(cases):
    case = cases["onnx/test_relu"]
    altered = dataclasses.replace(case, outputs=[case.outputs[0] * 1.01])
    assert judge("onnx/test_relu", altered, on_gpu=False)[0] == WRONG


@pytest.mark.parametrize(("on_gpu", "count"), [(False, 600), (True, 60)])
def test_a_seeded_subset(cases, on_gpu, count):
    assert faults_among(seeded_subset(cases, count), on_gpu)[1] == []


@pytest.mark.full
@pytest.mark.parametrize("on_gpu", [False, True])
def test_every_test(cases, on_gpu):
    assert faults_among(cases, on_gpu, os.cpu_count())[1] == []
