"""Checks and times decoding and prefill of a model of Llama-3.2-1B's shape, with seeded weights.

--shape gives it that of another model instead.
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
from functools import partial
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


def qwen_config(layers: int) -> Any:
    return transformers.Qwen3_5TextConfig(
        num_hidden_layers=layers,
        hidden_size=1024,
        intermediate_size=3584,
        num_attention_heads=8,
        num_key_value_heads=2,
        linear_num_value_heads=16,
        tie_word_embeddings=True,
    )


def gemma_config(layers: int) -> Any:
    return transformers.Gemma4TextConfig(
        num_hidden_layers=layers,
        num_kv_shared_layers=layers * 4 // 7 // 5 * 5,
        layer_types=[*["sliding_attention"] * 4, "full_attention"] * (layers // 5),
        hidden_size=1536,
        intermediate_size=6144,
        num_key_value_heads=1,
        use_double_wide_mlp=True,
        final_logit_softcapping=30.0,
    )


# Each model's configuration for a number of layers, and the number that it has.
SHAPES: dict[str, tuple[Callable[[int], Any], int]] = {
    "llama": (partial(llama_config, vocabulary=VOCABULARY), 16),
    "qwen3.5-0.8b": (qwen_config, 24),
    "gemma4-e2b": (gemma_config, 35),
}


def fill_with_4_bit_values(seed: int, weight: torch.Tensor) -> None:
    """`q4` keeps these as they are, so the floating model is the quantised one's reference."""
    generator = torch.Generator().manual_seed(seed)
    weight.random_(-7, 8, generator=generator)
    weight[:, ::GROUP] = -8
    weight *= torch.randn(len(weight), 1, generator=generator).sign() / 256


def build(shape: str = "llama", layers: int | None = None) -> Any:
    configure, all_layers = SHAPES[shape]
    torch.manual_seed(0)
    with no_init_weights():
        model = transformers.AutoModelForCausalLM.from_config(configure(layers or all_layers))
    model.lm_head.weight = model.model.embed_tokens.weight
    for name, weight in model.named_parameters():
        if weight.ndim > 2:
            weight.data.normal_(0, 0.3)
        elif name.endswith(("q_norm.weight", "k_norm.weight")):
            # Gemma does not scale its scores, and untrained ones would make attention chaotic.
            weight.data *= 0.3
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
        given = torch.tensor([tokens[:-1]], device=module.device)
        logits = module(given, logits_to_keep=count).logits[0]
    chosen = logits[range(count), tokens[-count:]]
    return torch.as_tensor((logits.amax(1) - chosen) / logits.std(1))


def measure(model: vkc.Model, module: Any, depth: int, repeats: int) -> dict[str, float]:
    """From the host's tokens to the host's next token, after `depth` tokens of context."""
    text = np.random.default_rng(0).integers(VOCABULARY, size=(1, depth + PROMPT_TOKENS))
    for first in range(0, depth, PROMPT_TOKENS):
        model(text[:, first : min(first + PROMPT_TOKENS, depth)], first, method="prefill")
    context, prompt = text[0, :depth].tolist(), text[:, depth:]

    def decode() -> list[int]:
        tokens = [prompt[:, :1]]
        for position in range(depth, depth + NEW_TOKENS):
            tokens.append(model(tokens[-1], position, method="decode")[0][None])
        return [token.item() for token in tokens]

    def prefill() -> int:
        return int(model(prompt, depth, method="prefill")[0][0])

    decode_s, prefill_s = median_seconds(decode, repeats), median_seconds(prefill, repeats)
    decoded = shortfalls(module, context + decode(), NEW_TOKENS)
    short = torch.cat([decoded, shortfalls(module, [*text[0].tolist(), prefill()], 1)])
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
    parser.add_argument("--shape", choices=list(SHAPES), default="llama")
    parser.add_argument("--layers", type=int, help="by default, all that the model has")
    parser.add_argument("--context", type=int, default=1024, help="the size of the cache")
    parser.add_argument(
        "--depths", type=int, nargs="+", default=[0], help="tokens in the cache before the timing"
    )
    parser.add_argument("--quantize", default="q4")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--repeats", type=int, default=5, help="0 compiles, and runs nothing")
    options, flags = parser.parse_known_args()
    if max(options.depths) + PROMPT_TOKENS > options.context:
        parser.error(f"--context must hold each depth and {PROMPT_TOKENS} tokens more")

    options.folder.mkdir(parents=True, exist_ok=True)
    graph = options.folder / f"{options.shape}-{options.layers or 'all'}-{options.context}.fb"
    bundle = graph.with_suffix(".vkb")
    module = build(options.shape, options.layers)
    if not graph.exists():
        causal_lm.export(
            module, graph, max_length=options.context, max_prompt=PROMPT_TOKENS, greedy=True
        )
    flags += [f"--quantize={options.quantize}", f"--precision={options.precision}"]
    figures: dict[str, object] = {**measure_compile(graph, bundle, flags)}
    if options.repeats > 0:
        with vkc.load(bundle, poll=True) as model:
            figures |= {"device": model.device_name, "program": model.program_name}
            module.to("cuda" if torch.cuda.is_available() else "cpu")
            for depth in options.depths:
                figures[f"at {depth}"] = measure(model, module, depth, options.repeats)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
