"""vkc tune, on this GPU and by way of another, and the file that it writes."""

import json

import pytest
import torch

import vkc
from e2e.harness import relative_l2
from e2e.sample import command, inspect


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tune")
    module, x = torch.nn.Linear(48, 24).eval(), torch.randn(19, 48)
    vkc.export(module, (x,), folder / "linear.fb")
    return folder / "linear.fb", x, module(x).detach()


def pipelines_of(bundle):
    return [pipeline["name"] for pipeline in inspect(bundle)["programs"][0]["pipelines"]]


def kernels_of(bundle):
    return [each["notes"]["configuration"] for each in inspect(bundle)["programs"][0]["dispatches"]]


def test_the_fastest_configuration_is_compiled_in(linear, tmp_path):
    graph, x, expected = linear
    tuning, bundle = tmp_path / "tuning.json", tmp_path / "tuned.vkb"
    command("tune", graph, "-o", tuning, "--candidates", 3)
    written = json.loads(tuning.read_text())
    ((problem, times),) = written["microseconds"].items()
    assert len(times) == 3
    assert written["choices"] == {problem: min(times, key=times.get)}

    # As a Windows editor would save it.
    tuning.write_text(tuning.read_text(), encoding="utf-8-sig", newline="\r\n")
    command("compile", graph, "-o", bundle, "--target", "native", "--tuning", tuning)
    assert kernels_of(bundle) == [written["choices"][problem]]
    assert written["device"] in command("device").stdout
    with vkc.load(bundle) as model:
        assert relative_l2(model(x)[0], expected) < 1e-5


def test_candidates_are_timed_on_another_device(linear, tmp_path):
    graph = linear[0]
    command("tune", graph, "--target", "portable", "--emit", tmp_path, "--candidates", 3)
    for number, microseconds in enumerate([9.0, 7.0, 2.0]):
        bundle = tmp_path / f"candidate{number}.vkb"
        profile = json.loads(command("bench", bundle, "--profile", "--json", "--runs", 1).stdout)
        profile["dispatches"][0]["time_us"] = microseconds
        bundle.with_suffix(".json").write_text(json.dumps(profile))
    tuning, tuned = tmp_path / "tuning.json", tmp_path / "tuned.vkb"
    command("tune", graph, "--target", "portable", "--timings", tmp_path, "-o", tuning)
    command("compile", graph, "-o", tuned, "--target", "portable", "--tuning", tuning)
    assert pipelines_of(tuned) == pipelines_of(tmp_path / "candidate2.vkb")
    assert pipelines_of(tuned) != pipelines_of(tmp_path / "candidate0.vkb")


def compile_tuned(graph, folder, choices):
    tuning, bundle = folder / "tuning.json", folder / "tuned.vkb"
    tuning.write_text(json.dumps({"choices": choices}))
    done = command("compile", graph, "-o", bundle, "--target", "portable", "--tuning", tuning)
    return kernels_of(bundle), done.stderr


def estimates_of(graph, *flags):
    return json.loads(command("tune", graph, "--estimates", "--target", "portable", *flags).stdout)


def test_a_file_of_version_1_still_applies(linear, tmp_path):
    choices = {"matmul 1x19x24 over 48 f32 f32": "2x8 by 16x4x2"}
    assert compile_tuned(linear[0], tmp_path, choices) == (["matmul f32 2x8 by 16x4x2"], "")


def test_an_entry_that_no_longer_applies_is_reported(linear, tmp_path):
    (problem,) = estimates_of(linear[0])
    _, warning = compile_tuned(linear[0], tmp_path, {problem: "matmul f32 3x3 by 1x1x1"})
    assert "1 of 1 entries match no kernel" in warning
    assert problem in warning


def test_tuning_chooses_between_families(tmp_path):
    graph = tmp_path / "rows.fb"
    vkc.export(torch.nn.Linear(48, 24), (torch.randn(4, 48),), graph)
    ((problem, costs),) = estimates_of(graph).items()
    for family in ["matmul", "reduce"]:
        choice = next(name for name in costs if name.startswith(family))
        assert compile_tuned(graph, tmp_path, {problem: choice}) == ([choice], "")


def test_kernels_of_equal_sizes_have_keys_of_their_own(tmp_path):
    keys = []
    for stride, side, storage in [(1, 6, "buffer"), (2, 9, "buffer"), (1, 6, "texture")]:
        graph = tmp_path / "convolution.fb"
        layers = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 1), torch.nn.Conv2d(8, 8, 3, stride))
        vkc.export(layers, (torch.randn(1, 8, side, side),), graph)
        keys += [key for key in estimates_of(graph, "--storage", storage) if "over [3," in key]
    assert len(set(keys)) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"choices": {}, "speed": 1}', "unknown key 'speed'"),
        ('{"choices": {"matmul": 4}}', "'matmul' must be a string"),
        ('{"choices": []}', "'choices' must be an object"),
        ("[" * 100_000, "nest at most"),
        ("", "not valid JSON"),
    ],
    ids=["key", "choice", "choices", "nesting", "empty"],
)
def test_a_wrong_tuning_file_is_refused(linear, tmp_path, text, message):
    tuning = tmp_path / "tuning.json"
    tuning.write_text(text)
    done = command("compile", linear[0], "-o", tmp_path / "x.vkb", "--tuning", tuning, status=1)
    assert message in done.stderr
    assert str(tuning) in done.stderr
