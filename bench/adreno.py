"""Prints the registers, waves and spills of each pipeline, as Mesa's Adreno compiler reports them.

    scripts/build-turnip .dev/turnip
    ./dev run vkc compile model.fb -o model.vkb --target adreno
    ./dev run python bench/adreno.py model.vkb...

The driver runs over a stub of an Adreno 660's kernel driver, and executes nothing. The exit status
is 1 if any pipeline spills.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_DRIVER = Path(
    os.environ.get("VKC_TURNIP", Path(__file__).resolve().parents[1] / ".dev" / "turnip")
)


@dataclass(frozen=True)
class Pipeline:
    name: str
    registers: int
    waves: int
    # The instructions that store to and load from private memory.
    spills: int


def run_vkc(*arguments: str | Path, environment: dict[str, str] | None = None) -> Any:
    """The stub is noisy on stderr, which is therefore shown only after a failure."""
    done = subprocess.run(
        ["vkc", *arguments, "--json"],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def measure(bundle: Path, driver: Path = DEFAULT_DRIVER) -> tuple[str, list[Pipeline]]:
    """The program that the driver takes, and the pipeline of each of its dispatches."""
    if not (driver / "icd.json").exists():
        raise FileNotFoundError(f"Turnip is missing; `scripts/build-turnip {driver}` builds it")
    environment = {
        "VK_DRIVER_FILES": str(driver.resolve() / "icd.json"),
        "LD_PRELOAD": str(driver.resolve() / "drm_shim.so"),
        "FD_GPU_ID": "660",
    }
    pipelines = []
    for method in run_vkc("inspect", bundle)["methods"]:
        report = run_vkc(
            "bench",
            bundle,
            "--method",
            method["name"],
            "--runs=1",
            "--profile",
            environment=environment,
        )
        for dispatch in report["dispatches"]:
            figures = dispatch["statistics"]
            spills = figures["STP Count"] + figures["LDP Count"]
            pipelines.append(
                Pipeline(
                    dispatch["pipeline"],
                    figures["Registers used"],
                    figures["Max Waves Per Core"],
                    spills,
                )
            )
    return report["program"], pipelines


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--driver", type=Path, default=DEFAULT_DRIVER, metavar="DIR")
    arguments = parser.parse_args()
    spilled = False
    for bundle in arguments.bundles:
        program, pipelines = measure(bundle, arguments.driver)
        print(f"{bundle}, program {program}\n  registers  waves  spills  kernel")
        for each in dict.fromkeys(pipelines):
            print(f"  {each.registers:9}  {each.waves:5}  {each.spills:6}  {each.name}")
            spilled |= each.spills > 0
    return int(spilled)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (FileNotFoundError, RuntimeError) as error:
        sys.exit(str(error))
