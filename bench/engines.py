"""How each engine is made to run a model, from host input to host output."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from workload import Workload


@dataclass
class Measurement:
    output: NDArray[Any]
    median_ms: float
    load_ms: float
    gpu_memory_bytes: int | None = None
    # The sum of the dispatches' own times.
    gpu_ms: float | None = None


# A peer that has loaded its model. Calling it times the model.
Timer = Callable[[], Measurement]


def vkc_command(*arguments: str | Path) -> str:
    command = ["vkc", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def input_flags(folder: Path) -> list[str]:
    return [word for path in sorted(folder.glob("input*.npy")) for word in ("-i", str(path))]


def median_ms(run: Callable[[], object], seconds: float = 0.5) -> float:
    for _ in range(5):
        run()
    samples: list[float] = []
    while sum(samples) < seconds:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e3


def measure_vkc(bundle: Path, *, poll: bool = True) -> Measurement:
    folder = bundle.parent
    waiting = ["--poll"] if poll else []
    bench = ["bench", str(bundle), "--json", *input_flags(folder)]
    report = json.loads(vkc_command(*bench, *waiting))
    # Profiling builds the pipelines in another way, so it would change the time to load.
    profile = json.loads(vkc_command(*bench, "--profile", "--runs", "20"))
    vkc_command("run", bundle, *input_flags(folder), "-o", folder)
    output = np.load(folder / "output0.npy")
    gpu_ms = sum(dispatch["time_us"] for dispatch in profile["dispatches"]) / 1e3
    return Measurement(
        output, report["median_ms"], report["load_ms"], report["gpu_memory_bytes"], gpu_ms
    )


def load_cuda_graph(workload: Workload, _folder: Path, *, copies: bool = False) -> Timer:
    """torch.compile in fp16, replayed as one CUDA graph between pinned host buffers.

    With `copies`, each run also fills those from ordinary arrays and empties them, as vkc's does.
    """
    start = time.perf_counter()
    torch.cuda.reset_peak_memory_stats()
    module = torch.compile(workload.module.cuda().half())
    hosts = [tensor.pin_memory() for tensor in workload.inputs]

    def compute() -> torch.Tensor:
        inputs = [host.cuda(non_blocking=True) for host in hosts]
        output: torch.Tensor = module(*(x.half() if x.is_floating_point() else x for x in inputs))
        return output.float()

    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        result = compute().cpu().pin_memory()
        with torch.cuda.graph(graph):
            result.copy_(compute(), non_blocking=True)
    load_ms = (time.perf_counter() - start) * 1e3

    output = np.empty_like(result.numpy())
    pairs = [(host.numpy(), x.numpy()) for host, x in zip(hosts, workload.inputs, strict=True)]

    def run() -> None:
        for pinned, array in pairs if copies else []:
            np.copyto(pinned, array)
        graph.replay()
        torch.cuda.synchronize()
        if copies:
            np.copyto(output, result.numpy())

    # The graph reads the module's weights, so the timer must keep it alive.
    def measure(_module: object = module) -> Measurement:
        median = median_ms(run)
        return Measurement(result.numpy(), median, load_ms, torch.cuda.max_memory_allocated())

    return measure


def load_ncnn(workload: Workload, folder: Path) -> Timer:
    """ncnn's Vulkan backend with its default fp16 options, converted by pnnx."""
    import ncnn
    import pnnx

    pnnx.export(workload.module, str(folder / "model.pt"), workload.inputs, check_trace=False)
    ncnn.get_gpu_count()
    start = time.perf_counter()
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if net.load_param(str(folder / "model.ncnn.param")) or net.load_model(
        str(folder / "model.ncnn.bin")
    ):
        raise RuntimeError("ncnn cannot load what pnnx converted")
    load_ms = (time.perf_counter() - start) * 1e3
    arrays = [tensor[0].numpy() for tensor in workload.inputs]
    arrays = [x if x.dtype == np.float32 else x.astype(np.int32) for x in arrays]

    def run() -> NDArray[Any]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(arrays):
                extractor.input(f"in{index}", ncnn.Mat(array))
            return np.array(extractor.extract("out0")[1])[None]

    def measure() -> Measurement:
        with net:
            return Measurement(run(), median_ms(run), load_ms)

    return measure


PEERS: dict[str, Callable[[Workload, Path], Timer]] = {
    "ncnn": load_ncnn,
    "cuda-graph": load_cuda_graph,
    "cuda-graph-copying": partial(load_cuda_graph, copies=True),
}
