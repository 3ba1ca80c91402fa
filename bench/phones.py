"""Counts the instructions that phone GPUs would issue for a bundle, with no phone.

    ./dev run python bench/phones.py model.vkb --gpu g610 a750
    ./dev run python bench/phones.py model.vkb --gpu g610 --code 3
    ./dev run python bench/phones.py model.ncnn.param --shape 3 224 224

The first run fetches Mesa's compilers into .dev/phones, or $VKC_PHONES. See docs/phones.md.
"""

import argparse
import json
import sys
from pathlib import Path

from meter import Error, bundles, drivers, peer, report
from meter.counts import Dispatch, count_all
from meter.gpus import GPUS, Gpu


def _size(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    return name, int(value)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, help="bundles, or ncnn's .param files")
    parser.add_argument("--gpu", nargs="+", choices=[*GPUS, "all"], default=["g610", "a750"])
    parser.add_argument("--method", help="the method of a bundle that has several")
    parser.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="a dynamic size, as `vkc inspect` names it",
    )
    parser.add_argument("--shape", type=int, nargs="+", help="of ncnn's input, with no batch")
    parser.add_argument("--no-subgroups", action="store_true", help="turn off ncnn's use of them")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--json", action="store_true")
    view.add_argument("--totals", action="store_true", help="leave out the dispatches")
    view.add_argument("--code", type=int, metavar="N", help="print the machine code of dispatch N")
    return parser.parse_args()


def _dispatches(model: Path, gpu: Gpu, options: argparse.Namespace) -> tuple[str, list[Dispatch]]:
    if model.suffix != ".param":
        return bundles.dispatches(model, gpu, options.method, dict(options.size))
    if not options.shape:
        raise Error(f"{model} needs --shape")
    return peer.dispatches(model, gpu, options.shape, not options.no_subgroups)


def main() -> None:
    options = _parse_arguments()
    results = []
    for model in options.models:
        if not model.is_file():
            raise Error(f"{model}: there is no such file")
        for name in GPUS if "all" in options.gpu else options.gpu:
            gpu = GPUS[name]
            program, dispatches = _dispatches(model, gpu, options)
            mesa = drivers.mesa_version(gpu.compiler.architecture)
            if not options.json:
                print(f"{model} on the {gpu.title}: {program}, Mesa {mesa}")
            if options.code is None:
                summary = report.summarize(count_all(gpu, dispatches))
                results.append(
                    {"model": str(model), "gpu": name, "program": program, "mesa": mesa} | summary
                )
                if not options.json:
                    print(report.table(summary, by_dispatch=not options.totals), flush=True)
            elif not gpu.read_code:
                raise Error(f"the driver of the {gpu.title} does not show its machine code")
            elif options.code not in range(len(dispatches)):
                raise Error(f"--code must be from 0 to {len(dispatches) - 1}")
            else:
                print(report.listing(*count_all(gpu, [dispatches[options.code]])))
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"phones.py: error: {error}")
