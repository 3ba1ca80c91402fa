"""Prints how far a language model's predictions move under --bits, beside llama.cpp's formats.

    ./dev run python bench/divergence.py --llama-quantize PATH

The figure is the mean KL divergence from fp32, in nats. Each model runs in PyTorch, with the
weights that its file or bundle holds. A bundle also runs a few tokens itself, as a check.
"""

import argparse
import copy
import shutil
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import llama_gguf
import torch
import transformers
from torch import Tensor, nn

import vkc.gguf
from vkc._exporter.importance import MeasuredSamples, measure_language_model

ROOT = Path(__file__).parents[1]
TEXTS = [ROOT / "bench/perplexity.txt", ROOT / "docs/architecture.md", ROOT / "LICENSE"]
WINDOW = 512
CHECKED_TOKENS = 8
# Left free in a bundle for its shaders.
OTHER_BYTES = 2_500_000


class Logits(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, use_cache=False).logits


class Matrices(Logits):
    """Looks up every row of each, so that a bundle tells what it has rounded them to."""

    def forward(self, rows: Tensor) -> list[Tensor]:
        return [nn.functional.embedding(rows[: len(x)], x) for x in matrices_of(self.model)]


def matrices_of(model: Any) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.ndim == 2]


def windows_of(tokenizer: Any, text: str, count: int) -> list[Tensor]:
    return list(torch.tensor([tokenizer.encode(text, verbose=False)[:count]]).split(WINDOW, 1))


@torch.no_grad()
def predictions(model: Any, windows: list[Tensor]) -> list[Tensor]:
    return [Logits(model)(tokens)[0].log_softmax(-1) for tokens in windows]


def divergence(model: Any, windows: list[Tensor], exact: list[Tensor]) -> float:
    total = sum(
        float(nn.functional.kl_div(*predictions(model, [x]), y, reduction="sum", log_target=True))
        for x, y in zip(windows, exact, strict=True)
    )
    return total / sum(map(len, exact))


@torch.no_grad()
def with_weights_of(bundle: Path, model: Any, rows: Tensor, tokens: Tensor) -> Any:
    rounded = copy.deepcopy(model)
    with vkc.load(bundle) as loaded:
        for matrix, found in zip(matrices_of(rounded), loaded(rows, method="rows"), strict=True):
            matrix.copy_(torch.from_numpy(found))
        logits = torch.from_numpy(loaded(tokens, method="logits")[0])
    if (gap := float((logits - Logits(rounded)(tokens)).norm() / logits.norm())) > 1e-4:
        raise SystemExit(f"the bundle's logits are {gap:.1e} from those of its own weights")
    return rounded


def measure(options: argparse.Namespace, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    text = "\n".join(path.read_text(encoding="utf-8-sig") for path in options.text)
    windows = windows_of(tokenizer, text, options.tokens)
    exact = predictions(model, windows)
    print(f"{sum(map(len, exact))} tokens\n{'':28}{'MB':>7}{'KL':>9}")

    def report(name: str, path: Path, quantized: Any) -> None:
        size, figure = path.stat().st_size / 1e6, divergence(quantized, windows, exact)
        print(f"{name:28}{size:7.1f}{figure:9.4f}", flush=True)

    budgets = []
    llama_gguf.write(model, tokenizer, options.splitter, folder / "F16.gguf")
    for kind in options.formats:
        path = folder / f"{kind}.gguf"
        llama_gguf.quantize(options.llama_quantize, folder / "F16.gguf", kind, path)
        with nn.utils.parametrize.cached():
            report(kind, path, vkc.gguf.load(path)[0])
        count = sum(x.numel() for x in matrices_of(model))
        budgets.append(int(800 * (path.stat().st_size - OTHER_BYTES) / count) / 100)

    sample = topics["types"]
    if options.calibration:
        sample = options.calibration.read_text(encoding="utf-8-sig")
    meter = measure_language_model(model, windows_of(tokenizer, sample, options.calibration_tokens))
    rows, tokens = torch.arange(max(map(len, matrices_of(model)))), windows[0][:, :CHECKED_TOKENS]
    methods = {
        "logits": torch.export.export(Logits(model).eval(), (tokens,)),
        "rows": torch.export.export(Matrices(model).eval(), (rows,)),
    }
    graph, bundle = folder / "model.fb", folder / "model.vkb"
    vkc.export(methods, None, graph, calibration=MeasuredSamples({}, meter))
    for name, flags in [
        *((f"--bits {bits}", {"bits": bits}) for bits in budgets + options.bits),
        *((f"--quantize {scheme}", {"quantize": scheme}) for scheme in options.quantize),
    ]:
        vkc.compile(graph, bundle, target="native", **flags)
        report(name, bundle, with_weights_of(bundle, model, rows, tokens))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--llama-quantize", default="llama-quantize", help="conda-forge's llama.cpp has it")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--splitter", default="smollm", help="the model's tokenizer.ggml.pre")
    add("--formats", nargs="*", default=["Q4_K_M", "IQ4_NL"], help="--bits meets each one's size")
    add("--bits", nargs="*", type=float, default=[4.5], help="other averages to try")
    add("--quantize", nargs="*", default=["q4"], choices=["q4", "q8"])
    add("--text", nargs="+", type=Path, default=TEXTS)
    add("--tokens", type=int, default=3072)
    add("--calibration", type=Path, help="default: a chapter of Python's own manual")
    add("--calibration-tokens", type=int, default=2048)
    add("--keep", type=Path, help="a folder in which to leave the files")
    options = parser.parse_args()
    if options.formats and not shutil.which(options.llama_quantize):
        parser.error(f"there is no {options.llama_quantize}; name it with --llama-quantize")
    with tempfile.TemporaryDirectory() as folder:
        measure(options, options.keep or Path(folder))


if __name__ == "__main__":
    main()
