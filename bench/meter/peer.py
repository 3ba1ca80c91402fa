"""The dispatches of ncnn, which runs on each driver and so chooses its shaders as on that GPU."""

import sys
from pathlib import Path

from meter import Error, drivers
from meter.counts import Dispatch
from meter.gpus import Gpu
from meter.launch import Launch


def _install(architecture: str, python: Path) -> Path:
    folder = drivers.HOME / f"ncnn-{architecture}"
    processor = drivers.ARCHITECTURES[architecture].processor
    with drivers.exclusively(drivers.HOME):
        if not folder.exists():
            drivers.call(
                *(sys.executable, "-m", "pip", "install", "ncnn", "--no-deps", "--target", folder),
                f"--python-version={python.name.removeprefix('python')}",
                f"--platform=manylinux_2_28_{processor}",
                f"--platform=manylinux2014_{processor}",
            )
    return folder


def dispatches(
    param: Path, gpu: Gpu, shape: list[int], subgroups: bool = True
) -> tuple[str, list[Dispatch]]:
    """Gives ncnn's version too."""
    architecture = gpu.compiler.architecture
    prefix = drivers.system_root(architecture) / "usr"
    python = (prefix / "bin" / "python3").resolve()
    output, recorded = drivers.capture(
        gpu,
        *(python, "-P", drivers.SOURCES / "run_ncnn.py", param, *map(str, [subgroups, *shape])),
        variables={"PYTHONHOME": str(prefix), "PYTHONPATH": str(_install(architecture, python))},
    )
    if not recorded:
        raise Error(f"ncnn did not use the {gpu.title} for {param}")
    return output.splitlines()[-1], [
        Dispatch(
            seen.pipeline.name[:8],
            seen.pipeline,
            Launch(seen.groups, push_constants=seen.push_constants),
        )
        for seen in recorded
    ]
