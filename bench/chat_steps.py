"""Times a chat's steps on a model of Llama-3.2-1B's shape: greedy, sampled and speculative.

./dev run python bench/chat_steps.py DIR --target native
./dev run python bench/chat_steps.py DIR --target native --gguf Q4_K_M

With --gguf, llama.cpp's llama-quantize makes the weights, and llama-bench is timed on that file.
The bundle is kept in the folder and used again.
"""

import argparse
import json
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import engines
import llama
import llama_gguf
import numpy as np
import torch
from tokenizer import seeded_tokenizer

import vkc
import vkc.gguf
from vkc.recipes import chat

CONTEXT = 1024
SAMPLERS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "temperature": {"temperature": 0.7},
    "top_p": {"temperature": 0.7, "top_p": 0.9},
    "top_k": {"temperature": 0.7, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.1},
}
# The tokens of a step that checks three guesses.
DRAFT = np.array([[1000, 2000, 3000, 4000]], np.int32)


def export(folder: Path, kind: str | None) -> None:
    module, tokenizer = llama.build(), seeded_tokenizer(llama.VOCABULARY)
    # So that no reply ends early.
    module.generation_config.eos_token_id = None
    if kind:
        llama_gguf.write(module, tokenizer, "gpt-2", folder / "f16.gguf")
        llama_gguf.quantize("llama-quantize", folder / "f16.gguf", kind, folder / "model.gguf")
        module, tokenizer = vkc.gguf.load(folder / "model.gguf")
    chat.export(module, tokenizer, folder / "model.fb", max_length=CONTEXT)
    with torch.no_grad():
        np.save(folder / "logits.npy", module(torch.from_numpy(DRAFT).long()).logits[0])


def check(model: vkc.Model, folder: Path) -> None:
    logits = np.load(folder / "logits.npy")
    [tokens] = model(DRAFT, np.int32(0), np.ones(1, np.float32), method="verify")
    shortfall = ((logits.max(1) - logits[range(len(tokens)), tokens]) / logits.std(1)).max()
    if shortfall > llama.MAX_SHORTFALL:
        raise SystemExit(f"a token is {shortfall:.2f} deviations below PyTorch's choice")


def measure(model: vkc.Model, bundle: Path) -> dict[str, float]:
    conversation = vkc.Chat(model, vkc.Tokenizer(bundle))

    def reply(**settings: Any) -> None:
        conversation.messages = []
        list(
            conversation.send("a", max_tokens=llama.NEW_TOKENS, speculate=False, seed=0, **settings)
        )

    figures = {}
    for name, settings in SAMPLERS.items():
        seconds = llama.median_seconds(partial(reply, **settings), repeats=5)
        figures[f"{name}_tokens_per_s"] = conversation.counts.reply_tokens / seconds
    for method, tokens in ("decode", DRAFT[:, :1]), ("verify", DRAFT):
        step = partial(model, tokens, np.int32(64), np.ones(1, np.float32), method=method)
        figures[f"{method}_ms"] = engines.median_ms(step, seconds=0.2)
    return figures


def llama_cpp_tokens_per_s(path: Path) -> float:
    command = ["llama-bench", "-m", str(path), "-fa", "1", "-p", "0", "-o", "json"]
    done = subprocess.run(
        [*command, "-n", str(llama.NEW_TOKENS)], check=True, stdout=subprocess.PIPE
    )
    [result] = json.loads(done.stdout)
    if "Vulkan" not in result["backends"]:
        raise SystemExit("this llama-bench has no Vulkan backend")
    return float(result["avg_ts"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the model (5 GB) and its bundle")
    parser.add_argument("--target", default="native")
    parser.add_argument("--gguf", metavar="KIND", help="such as Q4_K_M; by default, vkc's own q4")
    parser.add_argument("--build-only", action="store_true", help="time nothing")
    options = parser.parse_args()
    folder = options.folder / (options.gguf or "q4")
    folder.mkdir(parents=True, exist_ok=True)
    graph, bundle = folder / "model.fb", folder / f"{options.target}.vkb"
    if not graph.exists():
        export(folder, options.gguf)
    if not bundle.exists():
        scheme = None if options.gguf else "q4"
        vkc.compile(graph, bundle, target=options.target, precision="fp16", quantize=scheme)
    if options.build_only:
        return
    with vkc.load(bundle, poll=True) as model:
        check(model, folder)
        figures = {"bundle_bytes": bundle.stat().st_size, **measure(model, bundle)}
    if options.gguf:
        figures["file_bytes"] = (folder / "model.gguf").stat().st_size
        figures["llama_cpp_tokens_per_s"] = llama_cpp_tokens_per_s(folder / "model.gguf")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
