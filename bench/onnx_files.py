"""Times vkc beside ONNX Runtime's WebGPU provider on the same ONNX files, from host to host.

./dev run pip install --no-deps --target webgpu onnxruntime-webgpu
PYTHONPATH=webgpu ./dev run python bench/onnx_files.py minilm.onnx \\
    --dim batch_size=1 --dim sequence_length=128

Float inputs are random and the others are ones. Errors are against ONNX Runtime on the CPU.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import engines
import numpy as np
import onnx
from numpy.typing import NDArray

import vkc

WEBGPU, CPU = "WebGpuExecutionProvider", "CPUExecutionProvider"
Inputs = dict[str, NDArray[Any]]


def open_session(path: Path, provider: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if provider not in onnxruntime.get_available_providers():
        sys.exit(f"this onnxruntime has no {provider}; see --help")
    session = onnxruntime.InferenceSession(path, providers=[provider])
    if provider not in session.get_providers():
        sys.exit(f"{provider} did not start, so the CPU would be timed")
    session.disable_fallback()
    return session


def make_inputs(path: Path, sizes: dict[str, int]) -> tuple[Inputs, list[str]]:
    """Also gives the flags for --dim that this file uses."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {each.name for each in graph.initializer}
    random = np.random.default_rng(0)
    inputs, flags = {}, set()
    for given in (each for each in graph.input if each.name not in weights):
        shape = []
        for axis, dimension in enumerate(given.type.tensor_type.shape.dim):
            name = dimension.dim_param or f"{given.name}:{axis}"
            if dimension.dim_value <= 0:
                if name not in sizes:
                    sys.exit(f"{path}: give --dim {name}=N")
                flags.add(f"{name}={sizes[name]}")
            shape.append(dimension.dim_value if dimension.dim_value > 0 else sizes[name])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        values = random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        inputs[given.name] = np.asarray(values, dtype)
    return inputs, sorted(flags)


def measure_vkc(path: Path, inputs: Inputs, **flags: Any) -> engines.Measurement:
    with tempfile.TemporaryDirectory() as folder:
        for index, array in enumerate(inputs.values()):
            np.save(Path(folder, f"input{index:03}.npy"), array)
        vkc.compile(path, Path(folder, "model.vkb"), target="native", **flags)
        return engines.measure_vkc(Path(folder, "model.vkb"))


def measure_webgpu(path: Path, inputs: Inputs) -> engines.Measurement:
    start = time.perf_counter()
    session = open_session(path, WEBGPU)
    load_ms = (time.perf_counter() - start) * 1e3
    output = session.run(None, inputs)[0]
    return engines.Measurement(
        output, engines.median_ms(lambda: session.run(None, inputs)), load_ms
    )


def dimension(text: str) -> tuple[str, int]:
    name, size = text.rsplit("=", 1)
    return name, int(size)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.onnx")
    parser.add_argument("--dim", action="append", type=dimension, default=[], metavar="NAME=N")
    parser.add_argument(
        "--precision", choices=["fp32", "fp16"], help="vkc's; the peer's is the file's"
    )
    options = parser.parse_args()
    print("| File | Engine | Median ms | Load ms | Relative L2 error |\n|---|---|---|---|---|")
    for path in options.files:
        inputs, dimensions = make_inputs(path, dict(options.dim))
        expected = open_session(path, CPU).run(None, inputs)[0].astype(np.float64)
        for engine, run in {
            "onnxruntime-webgpu": measure_webgpu(path, inputs),
            "vkc": measure_vkc(path, inputs, dim=dimensions, precision=options.precision),
        }.items():
            error = np.linalg.norm(run.output - expected) / np.linalg.norm(expected)
            figures = f"{run.median_ms:.2f} | {run.load_ms:.0f} | {error:.1e}"
            print(f"| {path.name} | {engine} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
