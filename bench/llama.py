"""Checks and times decoding and prefill of a model of Llama-3.2-1B's shape, with seeded weights.

The exported model is kept in the folder and used again, so only the first run pays for the export.
Flags that this script does not know go to `vkc compile`.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from compile_cost import measure_compile
from models import llama_config
from transformers.initialization import no_init_weights

import vkc
from vkc.recipes import causal_lm

PROMPT_TOKENS = 512
NEW_TOKENS = 128
VOCABULARY = 128256
GROUP = 32
# How far below PyTorch's best logit a token's may lie, in standard deviations of the logits.
# Rounding can swap a near tie, but a token picked at random lies about 4 below.
MAX_SHORTFALL = 0.1


def fill_with_4_bit_values(seed: int, weight: torch.Tensor) -> None:
    """`q4` keeps these as they are, so the floating model is the quantised one's reference."""
    generator = torch.Generator().manual_seed(seed)
    weight.random_(-7, 8, generator=generator)
    weight[:, ::GROUP] = -8
    weight *= torch.randn(len(weight), 1, generator=generator).sign() / 256


def build(layers: int) -> Any:
    with no_init_weights():
        model = transformers.LlamaForCausalLM(llama_config(layers, VOCABULARY))
    model.lm_head.weight = model.model.embed_tokens.weight
    matrices = [weight.data for weight in model.parameters() if weight.ndim == 2]
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill_with_4_bit_values, itertools.count(), matrices))
    return model.eval()


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def shortfalls(module: Any, tokens: list[int], count: int) -> torch.Tensor:
    """Of each of the last `count` tokens, given those before it."""
    with torch.no_grad():
        logits = module(torch.tensor([tokens[:-1]]), logits_to_keep=count).logits[0]
    chosen = logits[range(count), tokens[-count:]]
    return torch.as_tensor((logits.amax(1) - chosen) / logits.std(1))


def measure(model: vkc.Model, module: Any, repeats: int) -> dict[str, float]:
    """From the host's tokens to the host's next token, as a greedy chat loop would see it."""
    prompt = np.random.default_rng(0).integers(VOCABULARY, size=(1, PROMPT_TOKENS))

    def decode() -> list[int]:
        tokens = [prompt[:, :1]]
        for position in range(NEW_TOKENS):
            tokens.append(model(tokens[-1], position, method="decode")[0][None])
        return [token.item() for token in tokens]

    def prefill() -> int:
        return int(model(prompt, 0, method="prefill")[0][0])

    decode_s, prefill_s = median_seconds(decode, repeats), median_seconds(prefill, repeats)
    decoded = shortfalls(module, decode(), NEW_TOKENS)
    short = torch.cat([decoded, shortfalls(module, [*prompt[0].tolist(), prefill()], 1)])
    if short.max() > MAX_SHORTFALL:
        raise SystemExit(f"a token is {short.max():.2f} deviations below PyTorch's choice")
    return {
        "tokens_unlike_pytorch": int(short.count_nonzero()),
        "decode_tokens_per_s": NEW_TOKENS / decode_s,
        "prefill_tokens_per_s": PROMPT_TOKENS / prefill_s,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="for the model (5 GB) and its bundle")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--quantize", default="q4")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--repeats", type=int, default=5, help="0 compiles, and runs nothing")
    options, flags = parser.parse_known_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    graph = options.folder / f"llama{options.layers}.fb"
    bundle = graph.with_suffix(".vkb")
    module = build(options.layers)
    if not graph.exists():
        causal_lm.export(module, graph, max_prompt=PROMPT_TOKENS, greedy=True)
    flags += [f"--quantize={options.quantize}", f"--precision={options.precision}"]
    figures: dict[str, object] = {**measure_compile(graph, bundle, flags)}
    if options.repeats > 0:
        with vkc.load(bundle, poll=True) as model:
            figures |= {"device": model.device_name, "program": model.program_name}
            figures |= measure(model, module, options.repeats)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
