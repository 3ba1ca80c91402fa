"""Checks each model against PyTorch, then times vkc and its peers on this machine's GPU.

./dev run python bench/run.py --tune --sleeping --peers ncnn cuda-graph --out results
./dev run python bench/run.py --targets mali --subgroup-size 32 --against earlier/speed.json
./dev run python bench/run.py --untuned --jobs 16
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import engines
import models
import numpy as np
import report
import torch
import untuned
from peer_process import PeerProcess

import vkc

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
TARGETS = ["native", "portable", "default"]
UNTUNED_PEER = "cuda-graph-copying"
MODELS = [
    "mobilenet_v2",
    "resnet18",
    "resnet50",
    "vit_b_16",
    "minilm",
    "minilm_dynamic",
    "whisper_encoder",
]


def prepare(folder: Path, options: argparse.Namespace) -> None:
    """Everything that needs no GPU time, so that it can run for several models at once."""
    workload = models.build(folder.name, options.batch)
    for index, tensor in enumerate(workload.inputs):
        np.save(folder / f"input{index}.npy", tensor.numpy())
    with torch.no_grad():
        np.save(folder / "expected.npy", workload.module(*workload.inputs).numpy())
    workload.export(folder / "model.fb")
    flags = {"precision": options.precision, "subgroup_size": options.subgroup_size}
    for target in options.targets:
        vkc.compile(folder / "model.fb", folder / f"{target}.vkb", target=target, **flags)


def tune(folder: Path, precision: str) -> Path:
    model, tuning, bundle = folder / "model.fb", folder / "tuning.json", folder / "tuned.vkb"
    inputs = engines.input_flags(folder)
    engines.vkc_command("tune", model, "-o", tuning, "--precision", precision, *inputs)
    vkc.compile(model, bundle, precision=precision, target="native", tuning=tuning)
    return bundle


def judge(measurement: engines.Measurement, folder: Path) -> dict[str, Any]:
    expected = np.load(folder / "expected.npy")
    difference = measurement.output.reshape(expected.shape) - expected
    return {
        "median_ms": measurement.median_ms,
        "gpu_ms": measurement.gpu_ms,
        "load_ms": measurement.load_ms,
        "gpu_memory_bytes": measurement.gpu_memory_bytes,
        "error": float(np.linalg.norm(difference) / np.linalg.norm(expected)),
    }


def measure(
    folder: Path, loaded: dict[str, PeerProcess], options: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    runs = {target: engines.measure_vkc(folder / f"{target}.vkb") for target in options.targets}
    if options.sleeping:
        runs["native, sleeping"] = engines.measure_vkc(folder / "native.vkb", poll=False)
    if options.tune:
        runs["native, tuned"] = engines.measure_vkc(tune(folder, options.precision))
    row = {f"vkc {label}": judge(run, folder) for label, run in runs.items()}
    for peer, process in loaded.items():
        if run := process.measure():
            row[peer] = judge(run, folder)
    return row


def measure_group(folders: list[Path], options: argparse.Namespace) -> report.Results:
    """A peer can take a minute to compile, so a group's models are all made ready side by side."""
    for folder in folders:
        folder.mkdir()
    loaded: dict[Path, dict[str, PeerProcess]] = {folder: {} for folder in folders}
    # The peers are timed at fixed shapes, which another row covers.
    fixed = [folder for folder in folders if not folder.name.endswith("_dynamic")]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        prepared = pool.map(prepare, folders, [options] * len(folders))
        if options.jobs == 1:
            # Nothing may disturb the time that a peer takes to load.
            pool.shutdown()
        for peer in options.peers:
            for folder in fixed:
                loaded[folder][peer] = PeerProcess(peer, options.batch, folder)
            for folder in fixed:
                loaded[folder][peer].wait_for_load()
        list(prepared)
    print(f"Timing {', '.join(folder.name for folder in folders)}", file=sys.stderr)
    return {folder.name: measure(folder, loaded[folder], options) for folder in folders}


def save(results: report.Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "speed.json").write_text(json.dumps(results, indent=2) + "\n")
    (folder / "speed.md").write_text(report.tables(results))
    (folder / "speed.svg").write_text(report.chart(results))


def print_goals(results: report.Results) -> None:
    table, ratios = report.goals(results, "vkc native", UNTUNED_PEER, untuned.GOALS, untuned.OTHERS)
    print(table)
    if ratios:
        print(
            f"{len(ratios)} of the {len(untuned.OTHERS)} others: a geometric mean of "
            f"{statistics.geometric_mean(ratios):.2f} (goal {untuned.MEAN_GOAL}), "
            f"and at worst {max(ratios):.2f} (goal {untuned.WORST_GOAL})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=models.NAMES)
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=list(engines.PEERS), default=[])
    parser.add_argument("--precision", choices=list(TOLERANCES), default="fp16")
    parser.add_argument(
        "--subgroup-size", type=int, help="this GPU's, so that it can run a phone's best programs"
    )
    parser.add_argument("--tune", action="store_true", help="also time the result of vkc tune")
    parser.add_argument("--sleeping", action="store_true", help="also time native without polling")
    parser.add_argument(
        "--jobs",
        type=int,
        default=1,
        help="models to make ready at once, which slows peers' loads",
    )
    parser.add_argument("--against", type=Path, help="compare with this speed.json")
    parser.add_argument("--out", type=Path, help="write speed.json, speed.md and speed.svg here")
    parser.add_argument(
        "--untuned", action="store_true", help="the models of untuned.py, beside the CUDA graph"
    )
    options = parser.parse_args()
    if options.untuned:
        options.targets, options.peers = ["native"], [UNTUNED_PEER]
    options.models = options.models or (untuned.NAMES if options.untuned else MODELS)
    if options.sleeping and "native" not in options.targets:
        parser.error("--sleeping needs native among --targets")
    earlier = json.loads(options.against.read_text()) if options.against else None

    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in options.models]
        results: report.Results = {}
        for first in range(0, len(folders), options.jobs):
            results |= measure_group(folders[first : first + options.jobs], options)
            if options.out:
                save(results, options.out)
    print(report.tables(results))
    if earlier:
        print(report.comparison(earlier, results))
    if options.untuned:
        print_goals(results)
    wrong = [
        f"{name}: {label} is wrong, by a relative L2 of {result['error']:.2g}"
        for name, row in results.items()
        for label, result in row.items()
        if label.startswith("vkc") and not result["error"] <= TOLERANCES[options.precision]
    ]
    if wrong:
        raise SystemExit("\n".join(wrong))


if __name__ == "__main__":
    main()
