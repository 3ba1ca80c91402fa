"""Counts the models of the phone table in docs/speed.md, and prints that table.

    ./dev run python bench/phone_table.py --update
    ./dev run python bench/phone_table.py --cases resnet18 --gpu g720 a660

It also lists the pipelines that spill or have low occupancy. See docs/phones.md.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meter import Error, bundles, drivers, peer
from meter.counts import count_all
from meter.gpus import GPUS
from meter.report import summarize
from report import markdown

import vkc

COUNTS = Path(__file__).with_name("phone_counts.json")
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
TABLED_GPUS = ("g610", "a750")
# The share of a core's threads that a main kernel must keep resident. These GPUs must not spill.
# docs/phones.md shows why an Adreno does better with less than half.
LEAST_OCCUPANCY = {"g610": 0.5, "g720": 0.5, "a660": 0.125, "a750": 0.25}
# A main kernel has this share of a model's slots.
_MAIN_SHARE = 0.02

# The slots of each case, by column: "g610", "g610 default" or "g610 ncnn".
Slots = dict[str, dict[str, int]]


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    quantize: str | None = None
    method: str | None = None
    # Whether only the dispatches of attention are counted, or only the others. By default, all are.
    attention: bool | None = None
    on_ncnn: bool = False
    # Mesa makes a loop of each shuffle in ncnn's GEMM, which would be unfair to ncnn.
    ncnn_subgroups: bool = True


_LLAMA = "Llama-1B layer (61M weights)"
CASES = {
    "resnet18": Case("ResNet-18", "resnet18", on_ncnn=True),
    "resnet18_int8": Case("ResNet-18, int8 by PT2E", "resnet18_int8"),
    "mobilenet_v2": Case("MobileNetV2", "mobilenet_v2", on_ncnn=True),
    "efficientnet_b0": Case("EfficientNet-B0", "efficientnet_b0", on_ncnn=True),
    "yolo11n": Case("YOLO11n, 640 x 640", "yolo11n", on_ncnn=True),
    "bert_layer": Case(
        "BERT-base layer, 128 tokens", "bert_layer", on_ncnn=True, ncnn_subgroups=False
    ),
    "bert_no_attention": Case("The same, attention aside", "bert_layer", attention=False),
    "vit_s_16": Case("ViT-S/16", "vit_s_16"),
    "whisper_encoder": Case("Whisper-tiny's encoder", "whisper_encoder"),
    "whisper_attention": Case("Its attention, at 1,500 keys", "whisper_encoder", attention=True),
    "q4_decode": Case(f"{_LLAMA}, `q4`, one token", "llama_layer", "q4", "decode"),
    "dq8q4_decode": Case("The same, `dq8q4`", "llama_layer", "dq8q4", "decode"),
    "q4_prefill": Case(f"{_LLAMA}, `q4`, 128 tokens", "llama_layer", "q4", "prefill"),
    "dq8q4_prefill": Case("The same, `dq8q4`", "llama_layer", "dq8q4", "prefill"),
}


class Builder:
    """Makes each file once. `folder` keeps the exported models, and those it has are used."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch

    def graph(self, case: Case) -> Path:
        graph = self._folder / f"{case.model}.fb"
        if not graph.exists():
            import models

            models.export(case.model, graph)
        return graph

    def bundle(self, case: Case, target: str) -> Path:
        graph = self.graph(case)
        bundle = self._scratch / f"{case.model}.{case.quantize}.{target}.vkb"
        if not bundle.exists():
            vkc.compile(graph, bundle, precision="fp16", target=target, quantize=case.quantize)
        return bundle

    def ncnn_model(self, case: Case) -> tuple[Path, list[int]]:
        """Its .param file, and the shape of its input."""
        import models
        import pnnx

        workload = models.build(case.model)
        param = self._folder / f"{case.model}.ncnn.param"
        if not param.exists():
            traced = str(self._folder / f"{case.model}.pt")
            pnnx.export(workload.module, traced, workload.inputs, check_trace=False)
        return param, list(workload.inputs[0].shape[1:])

    def count(self, case: Case, gpu: str, target: str) -> list[dict[str, Any]]:
        _, dispatches = bundles.dispatches(self.bundle(case, target), GPUS[gpu], case.method)
        if case.attention is not None:
            dispatches = [d for d in dispatches if ("attention" in d.name) == case.attention]
        rows: list[dict[str, Any]] = summarize(count_all(GPUS[gpu], dispatches))["dispatches"]
        return rows


def total_slots(rows: list[dict[str, Any]]) -> int:
    for row in rows:
        if unknown := [each for each in row["assumptions"] if "counted once" in each]:
            print(f"the count of '{row['kernel']}' is too low: {unknown[0]}", file=sys.stderr)
    return sum(row["slots"] for row in rows)


def spills(rows: list[dict[str, Any]]) -> set[str]:
    return {f"'{row['kernel']}' has {row['spills']} spills" for row in rows if row["spills"]}


def low_occupancy(rows: list[dict[str, Any]], gpu: str) -> set[str]:
    slots: Counter[str] = Counter()
    for row in rows:
        slots[row["kernel"]] += row["slots"]
    return {
        f"'{row['kernel']}' keeps {row['occupancy']:.0%} of the threads resident"
        for row in rows
        if slots[row["kernel"]] >= _MAIN_SHARE * slots.total()
        and row["occupancy"] < LEAST_OCCUPANCY[gpu]
    }


def _count_vkc(builder: Builder, name: str, gpu: str) -> dict[str, int]:
    rows = builder.count(CASES[name], gpu, GPUS[gpu].target)
    if gpu in LEAST_OCCUPANCY:
        for fault in sorted(spills(rows) | low_occupancy(rows, gpu)):
            print(f"{name} on {gpu}: {fault}", file=sys.stderr)
    default = builder.count(CASES[name], gpu, "default")
    return {gpu: total_slots(rows), f"{gpu} default": total_slots(default)}


def _count_ncnn(builder: Builder, name: str, gpu: str) -> dict[str, int]:
    if not CASES[name].on_ncnn:
        return {}
    param, shape = builder.ncnn_model(CASES[name])
    _, dispatches = peer.dispatches(param, GPUS[gpu], shape, CASES[name].ncnn_subgroups)
    return {f"{gpu} ncnn": total_slots(summarize(count_all(GPUS[gpu], dispatches))["dispatches"])}


def table(slots: Slots, names: list[str], gpus: list[str]) -> str:
    columns = {}
    for gpu in gpus:
        title = f"{GPUS[gpu].title}: `{GPUS[gpu].target}`"
        columns |= {gpu: title, f"{gpu} default": "Default bundle", f"{gpu} ncnn": "ncnn"}
    rows = [["Millions of slots", *columns.values()]]
    for name in names:
        counts = (slots.get(name, {}).get(column) for column in columns)
        rows.append([CASES[name].title, *(f"{n / 1e6:,.0f}" if n else "" for n in counts)])
    return markdown(rows)


def _update(slots: Slots) -> None:
    mesa = drivers.mesa_version("amd64")
    COUNTS.write_text(json.dumps({"mesa": mesa, "slots": slots}, indent=2, sort_keys=True) + "\n")
    written = f"{table(slots, list(CASES), list(TABLED_GPUS))}\nThe compilers are Mesa {mesa}'s.\n"
    marked = re.compile(r"(?<=<!-- phone table -->\n\n).*(?=\n<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda _: written, PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    counted = [name for name, gpu in GPUS.items() if gpu.read_code]
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--gpu", nargs="+", choices=counted, default=list(TABLED_GPUS))
    parser.add_argument("--models", type=Path, help="keep the exported models here, and reuse them")
    parser.add_argument("--ncnn", action="store_true", help="count ncnn in place of vkc")
    parser.add_argument("--update", action="store_true", help=f"rewrite {COUNTS.name} and the docs")
    options = parser.parse_args()

    slots: Slots = json.loads(COUNTS.read_text())["slots"]
    count = _count_ncnn if options.ncnn else _count_vkc
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.models or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        builder = Builder(folder, Path(scratch))
        for name in options.cases:
            for gpu in options.gpu:
                slots.setdefault(name, {}).update(count(builder, name, gpu))
                if options.update:
                    _update(slots)
    print(table(slots, options.cases, options.gpu))


if __name__ == "__main__":
    try:
        main()
    except (Error, vkc.Error) as error:
        sys.exit(f"phone_table.py: error: {error}")
