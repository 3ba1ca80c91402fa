"""Prints a language model's perplexity on a text in each precision, beside torchao's 4-bit one."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from torchao import quantization as ao

import vkc


class Losses(torch.nn.Module):
    """The negative log-likelihood of each token but the first."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.model(tokens[:, :-1], use_cache=False).logits[0]
        return -logits.log_softmax(-1).gather(1, tokens[0, 1:, None])


def measure(name: str, text: str, group_size: int) -> dict[str, float]:
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    module = Losses(transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")).eval()
    schemes: dict[str, dict[str, object]] = {
        "fp16": {"precision": "fp16"},
        "q8": {"quantize": "q8"},
        "q4": {"quantize": "q4", "group_size": group_size},
        "dq8q4": {"quantize": "dq8q4", "group_size": group_size},
    }
    with torch.no_grad():
        losses = {"PyTorch fp32": module(tokens)}
    with tempfile.TemporaryDirectory() as folder:
        graph, bundle = Path(folder, "model.fb"), Path(folder, "model.vkb")
        vkc.export(module, (tokens,), graph)
        for scheme, flags in schemes.items():
            vkc.compile(graph, bundle, **flags)
            with vkc.load(bundle) as model:
                losses[scheme] = torch.from_numpy(model(tokens)[0])

    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(group_size))
    ao.quantize_(
        module, config, lambda part, _: isinstance(part, torch.nn.Linear | torch.nn.Embedding)
    )
    with torch.no_grad():
        losses["torchao int4"] = module(tokens)
    return {scheme: float(loss.mean().exp()) for scheme, loss in losses.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_suffix(".txt"))
    parser.add_argument("--group-size", type=int, default=32)
    options = parser.parse_args()
    text = options.text.read_text(encoding="utf-8-sig")
    for scheme, perplexity in measure(options.model, text, options.group_size).items():
        print(f"{scheme:14}{perplexity:8.3f}")


if __name__ == "__main__":
    main()
