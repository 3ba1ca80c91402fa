"""Refits the costs in a target file, by which each kernel's configurations are ranked.

    ./dev run python bench/fit_costs.py gpu.json a.fb b.fb -o new.json --rates -- --precision fp16
    ./dev run python bench/fit_costs.py mali.json a.fb -o new.json --gpu g610
    ./dev run python bench/fit_costs.py phone.json a.fb -o new.json --timings tuning.json

The times are this GPU's, or made of the meter's counts, or those in a file from `vkc tune`. What
follows `--` are flags of `vkc compile`. See docs/phones.md.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from meter import Error, bundles
from meter.counts import Count, count_all
from meter.drivers import call
from meter.gpus import GPUS, Gpu
from numpy.typing import NDArray

# By problem and then by configuration, as in a tuning file.
Times = dict[str, dict[str, float]]
Vector = NDArray[np.float64]

# All of these are changes in the logarithm of a cost.
_PROBE = 0.1
_LONGEST_STEP = 1.0
_STEPS = 8
# How strongly a cost is held near its old value, of which the times may say little.
_INERTIA = 0.01
# Below this, too few threads are resident to hide the wait for memory.
_ENOUGH_OCCUPANCY = 0.5


def counted_microseconds(count: Count, gpu: Gpu, target: Any) -> float:
    """The busiest unit's time, which is longer if it has too few threads, or else memory's."""
    assert count.work and count.occupancy and count.invocations is not None
    costs = target["costs"]
    slots = max(count.work.cycles.values()) * gpu.rates["alu"]
    filled = max(count.invocations, 1) / target["preferences"]["busy_invocations"]
    busy = min(1, count.occupancy / _ENOUGH_OCCUPANCY, filled)
    computing = slots / busy / costs["tiles"]["slots_per_microsecond"]
    moving = (count.dispatch.tensor_bytes or 0) / costs["bytes_per_microsecond"]
    return float(max(computing, moving) + costs["dispatch_microseconds"])


def _time(model: Path, options: argparse.Namespace, target: Any, folder: Path) -> Times:
    tune = ["vkc", "tune", model, "--target", options.target, *options.flags]
    tune += ["--candidates", str(options.candidates)]
    if options.gpu:
        gpu = GPUS[options.gpu]
        call(*tune, "--emit", folder)
        for bundle in folder.glob("*.vkb"):
            counts = count_all(gpu, bundles.dispatches(bundle, gpu)[1])
            rows = [{"time_us": counted_microseconds(count, gpu, target)} for count in counts]
            bundle.with_suffix(".json").write_text(json.dumps({"dispatches": rows}))
        tune += ["--timings", folder]
    call(*tune, "-o", folder / "tuning.json")
    return _read_times(folder / "tuning.json")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{path}: {error}") from None


def _read_times(path: Path) -> Times:
    tuning = _read_json(path)
    if not isinstance(tuning, dict) or "microseconds" not in tuning:
        raise Error(f"{path} has no times; give a file that `vkc tune` wrote")
    times: Times = tuning["microseconds"]
    return times


def _contests(times: Times, estimates: Times) -> list[tuple[str, list[str]]]:
    """The configurations that are ranked against one another: one family's, for one problem."""
    rivals = defaultdict(list)
    for problem, measured in times.items():
        for name in measured.keys() & estimates.get(problem, {}).keys():
            if estimates[problem][name] > 0 and measured[name] > 0:
                rivals[problem, name.split()[0]].append(name)
    return [(problem, sorted(names)) for (problem, _), names in rivals.items() if len(names) > 1]


def fit(start: Vector, estimate: Callable[[Vector], Times], times: Times) -> tuple[Vector, str]:
    """Gauss-Newton on logarithms. Only the ratios within a contest count, since only ranks do."""
    first = estimate(start)
    contests = _contests(times, first)
    if not contests:
        raise Error("no problem of these models has times for two configurations")

    def pick(table: Times) -> list[Vector]:
        # A cost may rule a configuration out, which then keeps its first estimate.
        rows = [(first[p] | table.get(p, {}), names) for p, names in contests]
        return [np.array([row[name] for name in names]) for row, names in rows]

    measured = pick(times)
    # It matters little how slow a slow configuration is.
    weights = [each.min() / each for each in measured]

    def errors(estimates: list[Vector]) -> Vector:
        ratios = (np.log(a / b) for a, b in zip(estimates, measured, strict=True))
        pairs = zip(ratios, weights, strict=True)
        return np.concatenate([w * (r - np.average(r, weights=w**2)) for r, w in pairs])

    def judge(estimates: list[Vector]) -> tuple[float, float]:
        chosen = sum(t[e.argmin()] for e, t in zip(estimates, measured, strict=True))
        loss = chosen / sum(each.min() for each in measured) - 1
        return float(loss), float(np.sqrt(np.mean(errors(estimates) ** 2)))

    def at(shift: Vector) -> list[Vector]:
        return pick(estimate(start * np.exp(shift)))

    shift, estimates = np.zeros(len(start)), pick(first)
    tried = [(judge(estimates), shift)]
    free = np.eye(len(start))
    for _ in range(_STEPS):
        here = errors(estimates)
        slopes = np.array([(errors(at(shift + _PROBE * axis)) - here) / _PROBE for axis in free])
        matters = np.abs(slopes).max(axis=1) > 1e-9
        if not matters.any():
            break
        free, slopes = free[matters], slopes[matters]
        step = np.linalg.solve(
            slopes @ slopes.T + _INERTIA * np.eye(len(free)),
            -slopes @ here - _INERTIA * free @ shift,
        )
        shift = shift + step @ free / max(1, np.abs(step).max() / _LONGEST_STEP)
        estimates = at(shift)
        tried.append((judge(estimates), shift))
    after, best = min(tried, key=lambda each: each[0])
    before = tried[0][0]
    return start * np.exp(best), (
        f"{len(contests)} problems. The chosen configurations were {before[0]:.1%} slower than the "
        f"best, and are now {after[0]:.1%}. The error was {before[1]:.1%}, and is {after[1]:.1%}."
    )


def _microseconds(shape: str, kernel: str, result: str, target: Path, folder: Path) -> float:
    """Of one dispatch from state to state, so that the host's memory plays no part."""
    source, bundle = folder / "rate.vkir", folder / "rate.vkb"
    source.write_text(
        f"state @x {shape}\nstate @y {result}\n%x = state {shape} @x\n%y = {kernel}\nupdate @y = %y"
    )
    call("vkc", "compile", source, "-o", bundle, "--target", target)
    profile = json.loads(call("vkc", "bench", bundle, "--profile", "--json"))
    return float(sum(dispatch["time_us"] for dispatch in profile["dispatches"]))


def measure_rates(target: Path, folder: Path) -> dict[str, float]:
    """The costs with which passes weigh a dispatch against work, from four small kernels."""

    def mapped(count: int, body: str) -> float:
        shape = f"f32[{count}]"
        return _microseconds(shape, f"map {shape} {body}", shape, target, folder)

    elements, steps, row = 1 << 23, 64, 1 << 12
    dispatch = mapped(4, "%x * 2.0")
    polynomial = "(" * steps + "%x" + " * %x + 0.5)" * steps
    reduction = f"reduce f32[1] over [{row}] sum(%x[d1])"
    reducing = _microseconds(f"f32[{row}]", reduction, "f32[1]", target, folder)
    work = {
        "bytes": (8 * elements, mapped(elements, "%x * 2.0")),
        "operations": (2 * steps * elements, mapped(elements, polynomial)),
        "workgroup_elements": (row, reducing),
    }
    return {"dispatch_microseconds": dispatch} | {
        f"{name}_per_microsecond": amount / (time - dispatch)
        for name, (amount, time) in work.items()
        # Anything shorter is lost in the noise of the dispatch.
        if time > 1.2 * dispatch
    }


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", type=Path, help="a target file")
    parser.add_argument("models", type=Path, nargs="+", help="each with one method")
    parser.add_argument("-o", dest="output", type=Path, required=True)
    parser.add_argument("--candidates", type=int, default=12, help="to time for each kernel")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--gpu", choices=[name for name, gpu in GPUS.items() if gpu.read_code])
    source.add_argument("--timings", type=Path, nargs="+", metavar="TUNING")
    source.add_argument("--rates", action="store_true", help="also time a dispatch, and memory")
    words = [*sys.argv[1:], "--"]
    options = parser.parse_args(words[: words.index("--")])
    options.flags = words[words.index("--") + 1 : -1]
    return options


def _refit(options: argparse.Namespace, folder: Path) -> None:
    written = _read_json(options.target)
    tune = ["vkc", "tune", *options.flags, "--target"]
    target = json.loads(call(*tune, options.target, options.models[0], "--print-target"))
    times: Times = {}
    for path in options.timings or []:
        times |= _read_times(path)
    for model in [] if options.timings else options.models:
        times |= _time(model, options, target, folder)

    # The costs outside these groups decide what the problems are, so they stay as they were timed.
    costs = target["costs"]
    keys = [(g, name) for g, group in costs.items() if isinstance(group, dict) for name in group]
    start = np.array([costs[group][name] for group, name in keys])

    def estimate(values: Vector) -> Times:
        for (group, name), value in zip(keys, values, strict=True):
            costs[group][name] = value
        (folder / "target.json").write_text(json.dumps(target))
        outputs = (call(*tune, folder / "target.json", m, "--estimates") for m in options.models)
        return {problem: row for text in outputs for problem, row in json.loads(text).items()}

    fitted, verdict = fit(start, estimate, times)
    changed = written.setdefault("costs", {})
    for (group, name), old, new in zip(keys, start, fitted, strict=True):
        if old != new:
            changed.setdefault(group, {})[name] = float(f"{new:.3g}")
            print(f"{group}.{name}: {old:.3g} to {new:.3g}")
    for name, new in (measure_rates(options.target, folder) if options.rates else {}).items():
        changed[name] = float(f"{new:.3g}")
        print(f"{name}: {costs[name]:.3g} to {new:.3g}")
    print(verdict)
    options.output.write_text(json.dumps(written, indent=2) + "\n")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _refit(_parse_arguments(), Path(scratch))
    except Error as error:
        sys.exit(f"fit_costs.py: error: {error}")
