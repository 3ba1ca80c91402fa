import json
import subprocess
import sys
from pathlib import Path

import pytest

from vkc._cli import run_cli

FIT_COSTS = Path(__file__).parents[2] / "bench" / "fit_costs.py"
PRODUCTS = (
    "".join(
        f"""%x{n} = input f32[{rows}, {depth}]
    %w{n} = input f32[{depth}, 64]
    %y{n} = contract f32[{rows}, 64] over [{depth}] (%x{n}[d0, d2], %w{n}[d2, d1])
    """
        for n, (rows, depth) in enumerate([(32, 512), (200, 64), (1024, 128)])
    )
    + "output %y0 output %y1 output %y2"
)


def fit(folder, *flags):
    (folder / "model.vkir").write_text(PRODUCTS)
    (folder / "old.json").write_text('{"name": "mine"}', encoding="utf-8-sig")
    command = [sys.executable, FIT_COSTS, "old.json", "model.vkir", "-o", "new.json", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def estimates(folder, target):
    return json.loads(run_cli("tune", folder / "model.vkir", "--estimates", "--target", target))


def fastest(times):
    return {problem: min(row, key=row.get) for problem, row in times.items()}


def test_the_fit_learns_the_choices_of_a_gpu_with_other_costs(tmp_path):
    (tmp_path / "model.vkir").write_text(PRODUCTS)
    truth = tmp_path / "truth.json"
    truth.write_text('{"costs": {"tiles": {"slice_slots": 3000, "shared_fetch_slots": 40}}}')
    times = estimates(tmp_path, truth)
    (tmp_path / "times.json").write_text(json.dumps({"microseconds": times}))

    done = fit(tmp_path, "--timings", "times.json")
    assert done.returncode == 0, done.stderr
    assert fastest(estimates(tmp_path, tmp_path / "old.json")) != fastest(times)
    assert fastest(estimates(tmp_path, tmp_path / "new.json")) == fastest(times)
    written = json.loads((tmp_path / "new.json").read_text())
    assert (written["name"], list(written["costs"])) == ("mine", ["tiles"])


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
    assert "3 problems" in done.stdout
    assert estimates(tmp_path, tmp_path / "new.json")
