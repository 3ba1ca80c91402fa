"""A node with too much arithmetic for one submission runs in slices of its workgroups."""

import json

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from e2e.harness import Case, applied, as_array, assert_matches, dispatches, eager, exported, load
from e2e.sample import command


@pytest.fixture
def slow(tmp_path):
    path = tmp_path / "slow.json"
    path.write_text(json.dumps({"name": "slow", "preferences": {"submission_gflops": 1}}))
    return str(path)


def linear():
    return applied(nn.Linear(512, 1021), 2003, 512)


def convolution():
    return applied(nn.Conv2d(32, 64, 5, padding=2), 1, 32, 151, 149)


def attention():
    return Case(lambda x: F.scaled_dot_product_attention(x, x, x), torch.randn(1, 3, 1699, 64))


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (linear, {}),
        (linear, {"few_pipelines": True}),
        (convolution, {"storage": "texture"}),
        (attention, {}),
    ],
)
def test_slices_share_a_shader_and_copy_nothing(make, flags, slow):
    model = make()
    with exported(model, model.inputs) as graph:
        actual = load(graph, target=slow, **flags)(*map(as_array, model.inputs))
        found = dispatches(graph)
    assert_matches(actual, eager(model, model.inputs))
    slices = [each for each in found if "slice" in each["notes"]]
    assert [each["notes"]["slice"] for each in slices] == ["1 of 3", "2 of 3", "3 of 3"]
    assert len({each["pipeline"] for each in slices}) == 1
    assert max(each["flops"] for each in found) <= 1e9
    assert all(each["notes"]["primitive"] != "scatter" for each in found)


def test_a_dynamic_size_fills_the_first_slices(slow):
    model = applied(nn.Linear(1024, 1024), 9, 1024)
    with exported(model, model.inputs, (({0: Dim("rows", min=1, max=1300)},),)) as graph:
        run = load(graph, target=slow)
        assert sum("slice" in each["notes"] for each in dispatches(graph)) == 3
        for rows in 1300, 1, 40, 450, 901:
            x = torch.randn(rows, 1024)
            assert_matches(run(as_array(x)), eager(model, (x,)))


def test_tuning_adds_up_the_slices(slow, tmp_path):
    model, tuning = linear(), tmp_path / "tuning.json"
    with exported(model, model.inputs) as graph:
        command("tune", graph, "--target", slow, "--emit", tmp_path, "--candidates", 2)
        for number, times in enumerate([(9.0, 1.0, 1.0), (3.0, 3.0, 3.0)]):
            bundle = tmp_path / f"candidate{number}.vkb"
            profile = {"dispatches": [{"time_us": time} for time in times]}
            bundle.with_suffix(".json").write_text(json.dumps(profile))
        command("tune", graph, "--target", slow, "--timings", tmp_path, "-o", tuning)
    (times,) = json.loads(tuning.read_text())["microseconds"].values()
    assert sorted(times.values()) == [9, 11]
