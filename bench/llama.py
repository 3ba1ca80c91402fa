"""Compiles a model of Llama-3.2-1B's shape, with seeded weights, and times decoding and prefill.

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
from compile_cost import measure_compile

import vkc
from vkc.recipes import causal_lm

PROMPT_TOKENS = 512
NEW_TOKENS = 128
VOCABULARY = 128256


def build(layers: int) -> Any:
    import torch
    import transformers
    from transformers.initialization import no_init_weights

    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        rms_norm_eps=1e-5,
        rope_theta=500000.0,
        tie_word_embeddings=True,
    )
    with no_init_weights():
        model = transformers.LlamaForCausalLM(config)
    model.lm_head.weight = model.model.embed_tokens.weight

    def fill(seed: int, weight: torch.Tensor) -> None:
        if weight.ndim == 2:
            weight.data.uniform_(-0.035, 0.035, generator=torch.Generator().manual_seed(seed))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, itertools.count(), model.parameters()))
    return model.eval()


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_speed(model: vkc.Model, repeats: int) -> dict[str, float]:
    """From the host's tokens to the host's next token, as a greedy chat loop would see it."""
    prompt = np.random.default_rng(0).integers(VOCABULARY, size=(1, PROMPT_TOKENS))

    def decode() -> None:
        token = prompt[:, :1]
        for position in range(NEW_TOKENS):
            token = model(token, position, method="decode")[0][None]

    return {
        "decode_tokens_per_s": NEW_TOKENS / median_seconds(decode, repeats),
        "prefill_tokens_per_s": PROMPT_TOKENS
        / median_seconds(lambda: model(prompt, 0, method="prefill"), repeats),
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
    if not graph.exists():
        causal_lm.export(build(options.layers), graph, max_prompt=PROMPT_TOKENS, greedy=True)
    flags += [f"--quantize={options.quantize}", f"--precision={options.precision}"]
    figures: dict[str, object] = {**measure_compile(graph, bundle, flags)}
    if options.repeats > 0:
        with vkc.load(bundle, poll=True) as model:
            figures |= {"device": model.device_name, "program": model.program_name}
            figures |= measure_speed(model, options.repeats)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
