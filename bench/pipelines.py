"""Checks and times the parts of whole pipelines: frames, suppression and mixtures of experts.

./dev run python bench/pipelines.py DIR

Each case's bundle is kept in the folder and used again. Times are medians, from host to host.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import engines
import models
import numpy as np
import torch
import torchvision
import transformers
from torch import nn
from untuned import Applied

import vkc
from vkc.recipes import causal_lm
from vkc.vision import ImageInput

# Qwen3-30B-A3B's widths. A token uses 8 of its 128 experts.
QWEN3 = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
EXPERTS, CHOSEN, EXPERT_WIDTH = 128, 8, 768
LAYERS = 2
# So few that the layers take all of the time.
TOKENS = 256


@dataclass
class Case:
    # Writes model.fb, and expected.npy if the first output can be compared with PyTorch's.
    export: Callable[[Path, tuple[Any, ...]], None]
    inputs: Callable[[], tuple[Any, ...]]
    options: dict[str, str]
    method: str | None = None


def _export(module: nn.Module, folder: Path, inputs: tuple[Any, ...]) -> None:
    tensors = tuple(torch.as_tensor(x.pack() if isinstance(x, vkc.Frame) else x) for x in inputs)
    vkc.export(module, tensors, folder / "model.fb")
    with torch.no_grad():
        result = module(*tensors)
    np.save(folder / "expected.npy", result[0] if isinstance(result, tuple) else result)


def _frame(kind: str, *shape: int) -> tuple[vkc.Frame]:
    return (vkc.Frame(kind, np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)),)


def _export_detector(folder: Path, inputs: tuple[Any, ...]) -> None:
    """examples/detect around YOLO11n, with a threshold that 300 candidates pass."""
    sys.path.append(str(Path(__file__).parents[1] / "examples/detect"))
    from pipeline import Pipeline

    yolo = models.yolo11n_with_distinct_scores()
    torch.export.save(torch.export.export(yolo.module, yolo.inputs), folder / "yolo.pt2")
    picture = ImageInput((640, 640), letterbox=True)(torch.from_numpy(inputs[0].pack()))
    with torch.no_grad():
        threshold = yolo.module(picture)[0, 4:].amax(0).topk(300).values[-1].item()
    _export(Pipeline(folder / "yolo.pt2", threshold, 0.7), folder, inputs)
    # In halves, near ties would come in another order. tests/e2e/test_detect.py compares in fp32.
    (folder / "expected.npy").unlink()


def _candidates() -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    corners, sizes = random.uniform(0, 540, (8400, 2)), random.uniform(20, 100, (8400, 2))
    boxes = np.concatenate([corners, corners + sizes], 1)
    return boxes.astype(np.float32), random.random(8400, np.float32)


def _export_decoder(config: Any, folder: Path, _inputs: tuple[Any, ...]) -> None:
    config.update({**QWEN3, "vocab_size": TOKENS})
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    causal_lm.export(model, folder / "model.fb", max_length=256, max_prompt=16, greedy=True)


def _decoding_step(config: Any) -> Case:
    def inputs() -> tuple[Any, ...]:
        return np.ones((1, 1), np.int64), np.int64(100)

    options = {"precision": "fp16", "quantize": "q4"}
    return Case(partial(_export_decoder, config), inputs, options, "decode")


CASES = {
    "rgba_to_224": Case(
        partial(_export, ImageInput((224, 224)).eval()), partial(_frame, "rgba", 1080, 1920, 4), {}
    ),
    "nv21_to_boxes": Case(
        _export_detector, partial(_frame, "nv21", 1620, 1920), {"precision": "fp16"}
    ),
    "nms": Case(
        partial(_export, Applied(lambda *x: torchvision.ops.nms(*x, 0.7)[:300])), _candidates, {}
    ),
    "mixture_step": _decoding_step(
        transformers.Qwen3MoeConfig(
            num_hidden_layers=LAYERS,
            num_experts=EXPERTS,
            num_experts_per_tok=CHOSEN,
            moe_intermediate_size=EXPERT_WIDTH,
        )
    ),
    "dense_step": _decoding_step(
        transformers.Qwen3Config(num_hidden_layers=LAYERS, intermediate_size=CHOSEN * EXPERT_WIDTH)
    ),
}


def measure(case: Case, folder: Path) -> dict[str, float]:
    inputs = case.inputs()
    with vkc.load(folder / "model.vkb", poll=True) as model:
        run = partial(model, *inputs, method=case.method)
        if (folder / "expected.npy").exists():
            np.testing.assert_allclose(run()[0], np.load(folder / "expected.npy"), atol=1e-4)
        return {"median_ms": round(engines.median_ms(run), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--target", default="native")
    parser.add_argument("--build-only", action="store_true", help="time nothing")
    options = parser.parse_args()
    for name in options.cases:
        case, folder = CASES[name], options.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "model.vkb").exists():
            torch.manual_seed(0)
            case.export(folder, case.inputs())
            files = folder / "model.fb", folder / "model.vkb"
            vkc.compile(*files, target=options.target, **case.options)
        if not options.build_only:
            print(json.dumps({name: measure(case, folder)}), flush=True)


if __name__ == "__main__":
    main()
