"""The recipe for causal language models, against transformers."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import vkc
from e2e.harness import RELATIVE_L2, compile_bundle, dispatches, relative_l2
from hooks import poison
from vkc._cli import run_cli
from vkc.recipes import causal_lm

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = Path(__file__).parents[2] / "examples" / "chat.py"
SIZES = {
    "vocab_size": 203, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
    "initializer_range": 0.15, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
GROUPED = {**SIZES, "intermediate_size": 96, "num_key_value_heads": 2}


def seeded(config):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def greedy(module, prompt, count):
    tokens = module.generate(
        torch.tensor([prompt]), max_new_tokens=count, do_sample=False, eos_token_id=None
    )
    return tokens[0, len(prompt) :].tolist()


def take(tokens, count):
    return list(itertools.islice(tokens, count))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    module = seeded(transformers.LlamaConfig(**GROUPED, tie_word_embeddings=True))
    graph = tmp_path_factory.mktemp("llama") / "model.fb"
    causal_lm.export(module, graph, max_length=600, max_prompt=150)
    return module, graph


def test_greedy_tokens_are_those_of_transformers(llama):
    module, graph = llama
    model = vkc.load(compile_bundle(graph))
    # Each prompt finds the cache full of the one before.
    for length in 40, 1, 17:
        prompt = torch.randint(203, (length,)).tolist()
        poison(model)
        assert take(causal_lm.generate(model, prompt, max_prompt=13), 32) == greedy(
            module, prompt, 32
        )

    assert len(take(causal_lm.generate(model, [1], position=599), 1)) == 1
    with pytest.raises(vkc.Error, match="'position' is 600, but the model takes 0 to 599"):
        take(causal_lm.generate(model, [1, 2], position=598), 2)
    with pytest.raises(vkc.Error, match="out of range for size 600"):
        take(causal_lm.generate(model, [1, 2], position=599), 1)


def test_half_precision_holds_at_late_positions(llama):
    """Rotary angles of hundreds of radians are too coarse as halves."""
    module, graph = llama
    model = vkc.load(compile_bundle(graph, precision="fp16", subgroup_size=0))
    tokens = torch.randint(203, (1, 600))
    for first in range(0, 599, 150):
        [logits] = model(tokens[:, first : min(first + 150, 599)], first, method="prefill")
    expected = module(tokens).logits
    assert relative_l2(logits, expected[:, 598]) < RELATIVE_L2["fp16"]
    [logits] = model(tokens[:, 599:], 599, method="decode")
    assert relative_l2(logits, expected[:, 599]) < RELATIVE_L2["fp16"]


@pytest.mark.parametrize("precision", RELATIVE_L2)
def test_decoding_computes_norms_and_gates_within_its_layers(precision, tmp_path):
    module = seeded(transformers.LlamaConfig(**GROUPED))
    for name, weight in module.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 2)
    graph, target = tmp_path / "model.fb", tmp_path / "roomy.json"
    target.write_text('{"limits": {"storage_buffers": 12}}')
    causal_lm.export(module, graph, max_length=8)
    model = vkc.load(compile_bundle(graph, target=target, precision=precision))
    kernels = [each["kernel"] for each in dispatches(graph) if each["method"] == "decode"]
    assert [k[0] for k in kernels if " dots " in k] == ["2", "3", "2", "3", "2"]

    tokens = torch.randint(203, (1, 4))
    for position, expected in enumerate(module(tokens).logits.unbind(1)):
        poison(model)
        [logits] = model(tokens[:, position, None], position, method="decode")
        assert relative_l2(logits, expected) < RELATIVE_L2[precision]


def test_the_cache_is_written_in_place_and_read_as_far_as_it_is_filled(llama):
    text = run_cli("opt", str(llama[1]), "--passes=all")
    for method in text.split("method @")[1:]:
        lines = method.splitlines()
        assert sum(" rms(" in line for line in lines) >= 1
        assert [("visible=" in line) for line in lines if " = attention " in line] == [True] * 2
        writes = [line for line in lines if "at=state" in line and " = state " not in line]
        assert len(writes) == 4
        assert not any(" = map " in line for line in writes)


@pytest.mark.parametrize(
    "config",
    [
        transformers.GPT2Config(**SIZES, attn_implementation="eager"),
        pytest.param(
            transformers.MistralConfig(**GROUPED, sliding_window=5), marks=pytest.mark.full
        ),
        pytest.param(transformers.Qwen3Config(**GROUPED, head_dim=24), marks=pytest.mark.full),
        pytest.param(
            transformers.Gemma2Config(**GROUPED, head_dim=16, sliding_window=5),
            marks=pytest.mark.full,
        ),
    ],
    ids=lambda config: config.model_type,
)
def test_other_families_with_the_choice_made_on_the_gpu(config, tmp_path):
    module = seeded(config)
    causal_lm.export(module, tmp_path / "model.fb", max_length=24, greedy=True)
    model = vkc.load(compile_bundle(tmp_path / "model.fb", subgroup_size=0))
    prompt = torch.randint(203, (9,)).tolist()
    assert take(causal_lm.generate(model, prompt), 16) == greedy(module, prompt, 16)


def test_what_cannot_be_exported_is_refused(tmp_path):
    with pytest.raises(vkc.Error, match="the model has only 1024 positions"):
        causal_lm.export(seeded(transformers.GPT2Config(**SIZES)), tmp_path / "m", max_length=1025)
    with pytest.raises(vkc.Error, match="remembers more than keys and values"):
        causal_lm.export(seeded(transformers.MambaConfig(**SIZES)), tmp_path / "m")


@pytest.mark.full
def test_chat_gives_the_replies_of_transformers():
    questions = ["Write a short story about a lighthouse keeper.", "What is the capital of France?"]
    command = [sys.executable, CHAT, "--max-tokens=32"]
    done = subprocess.run(
        command, input="\n".join(questions), stdout=subprocess.PIPE, text=True, check=True
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    module = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32")
    messages, counts = [], []
    for question in questions:
        messages.append({"role": "user", "content": question})
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = module.generate(**inputs, max_new_tokens=32)[0, inputs["input_ids"].shape[1] :]
        reply = tokenizer.decode(tokens, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply})
        counts.append(len(tokens))
    assert counts[0] == 32
    assert done.stdout == "".join(message["content"] + "\n" for message in messages[1::2])
