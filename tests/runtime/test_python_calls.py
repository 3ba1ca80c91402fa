"""Second names, a load's progress, the time budget and cancellation, as Python has them."""

import json
import threading

import numpy as np
import pytest

import vkc
from processes import call

# The last input's second name is the middle one's first.
MODEL = """
%a = input f32[4] {name="pixelvalues", alias="pixelValues"}
%b = input f32[4] {name="t", alias="T"}
%c = input f32[4] {name="t_1", alias="t"}
%y = map f32[4] %a * 100.0 + %b * 10.0 + %c
%p = normalize f32[4] softmax(%y) {axes=[0]}
output %y
output %p
"""
INPUTS = [np.full(4, value, np.float32) for value in (1, 2, 3)]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    source = tmp_path_factory.mktemp("calls") / "model.vkir"
    source.write_text(MODEL)
    vkc.compile(source, source.with_suffix(".vkb"), target="portable")
    return source.with_suffix(".vkb")


@pytest.mark.parametrize("names", [("pixelValues", "T", "t_1"), ("pixelvalues", "t", "t_1")])
def test_an_input_has_two_names_and_the_first_wins_a_clash(bundle, names, tmp_path):
    named = dict(reversed(list(zip(names, INPUTS, strict=True))))
    model = vkc.load(bundle)
    assert model.input_names == ["pixelvalues", "t", "t_1"]
    assert model(**named)[0][0] == 123
    with pytest.raises(vkc.Error, match="input 't' is given twice"):
        model(INPUTS[0], T=INPUTS[1], t=INPUTS[2])

    flags = []
    for index, (name, value) in enumerate(named.items()):
        np.save(tmp_path / f"{index}.npy", value)
        flags += ["-i", f"{name}={tmp_path}/{index}.npy"]
    call("vkc", "run", bundle, *flags, "-o", tmp_path)
    assert np.load(tmp_path / "output0.npy")[0] == 123


def test_a_load_reports_its_progress_and_stops_when_that_raises(bundle):
    fractions = []
    vkc.load(bundle, progress=fractions.append)
    assert len(fractions) > 2 and fractions == sorted(fractions) and fractions[-1] == 1
    with pytest.raises(ZeroDivisionError):
        vkc.load(bundle, progress=lambda _: 1 / 0)


def test_the_runtimes_warnings_reach_python(bundle, tmp_path):
    (tmp_path / "cache").write_text("damaged")
    with pytest.warns(RuntimeWarning, match="pipeline cache .* it is damaged"):
        model = vkc.load(bundle, pipeline_cache=tmp_path / "cache")
    assert model(*INPUTS)[0][0] == 123


def test_another_thread_cancels_a_run(bundle):
    model = vkc.load(bundle, submission_budget_ms=1e-9)
    done = threading.Event()

    def keep_cancelling():
        while not done.wait(1e-4):
            model.cancel()

    other = threading.Thread(target=keep_cancelling)
    other.start()
    try:
        with pytest.raises(vkc.CancelledError):
            for _ in range(100_000):
                model(*INPUTS)
    finally:
        done.set()
        other.join()
    assert model(*INPUTS)[0][0] == 123
    model.close()
    model.cancel()


@pytest.mark.parametrize("budget", [-1, float("nan"), float("inf")])
def test_a_budget_that_is_no_time_is_refused(bundle, budget):
    with pytest.raises(vkc.Error, match="submission_budget_ms"):
        vkc.load(bundle, submission_budget_ms=budget)


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_bench_takes_a_budget(bundle, program):
    bench = (program, "bench", bundle, "--runs", "2", "--json", "--budget")
    assert len(json.loads(call(*bench, "4", "--profile"))["dispatches"]) == 2
    assert "soon" in call(*bench, "soon", status=2)
