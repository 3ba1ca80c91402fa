import json
import subprocess
import sys
from pathlib import Path

import pytest

from vkc._cli import run_cli

FIT_COSTS = Path(__file__).parents[2] / "bench" / "fit_costs.py"
MODEL = "".join(
    f"""%x{n} = input f32[{rows}, {depth}]
    %y{n} = contract f32[{rows}, {rows}] over [{depth}] (%x{n}[d0, d2], %x{n}[d1, d2])
    %s{n} = reduce f32[{rows}] over [{depth}] sum(%x{n}[d0, d1])
    output %y{n}
    output %s{n}
    """
    for n, (rows, depth) in enumerate([(32, 512), (200, 64), (512, 128)])
)


def fit(folder, *flags):
    (folder / "model.vkir").write_text(MODEL)
    (folder / "old.json").write_text('{"name": "mine"}', encoding="utf-8-sig")
    command = [sys.executable, FIT_COSTS, "old.json", "model.vkir", "-o", "new.json", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def estimates(folder, target):
    return json.loads(run_cli("tune", folder / "model.vkir", "--estimates", "--target", target))


def loss(estimated, times):
    """How much slower than the best configurations are those that the estimates choose."""
    chosen = sum(times[problem][min(row, key=row.get)] for problem, row in estimated.items())
    return chosen / sum(min(row.values()) for row in times.values()) - 1


def test_the_fit_learns_the_choices_of_a_gpu_with_other_costs(tmp_path):
    (tmp_path / "model.vkir").write_text(MODEL)
    costs = {"tiles": {"slice_slots": 3000}, "teams": {"shuffle_steps": 8, "barrier_steps": 10}}
    (tmp_path / "truth.json").write_text(json.dumps({"costs": costs}))
    times = estimates(tmp_path, tmp_path / "truth.json")
    (tmp_path / "times.json").write_text(json.dumps({"microseconds": times}))

    done = fit(tmp_path, "--timings", "times.json")
    assert done.returncode == 0, done.stderr
    old, new = (loss(estimates(tmp_path, tmp_path / n), times) for n in ("old.json", "new.json"))
    assert new < old / 4, done.stdout
    written = json.loads((tmp_path / "new.json").read_text())
    assert written["name"] == "mine"
    assert written["costs"]["teams"]["shuffle_steps"] == pytest.approx(8, rel=0.5)
    assert "attention" not in written["costs"]


def test_times_of_other_problems_are_refused(tmp_path):
    (tmp_path / "times.json").write_text('{"microseconds": {"other": {"a": 1, "b": 2}}}')
    done = fit(tmp_path, "--timings", "times.json")
    assert "no problem of these models has times" in done.stderr
    assert not (tmp_path / "new.json").exists()


@pytest.mark.full
@pytest.mark.parametrize("source", [["--gpu", "a750"], ["--rates"]], ids=["meter", "device"])
def test_a_fitted_target_compiles(tmp_path, source):
    done = fit(tmp_path, "--candidates", "4", *source)
    assert done.returncode == 0, done.stderr
    assert "problems. The chosen" in done.stdout
    assert estimates(tmp_path, tmp_path / "new.json")
