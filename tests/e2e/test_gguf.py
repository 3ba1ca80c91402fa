"""GGUF files against the gguf package's own dequantisation, and transformers' models."""

import itertools
import json
import re

import gguf
import numpy as np
import pytest
import tokenizers
import torch
from torch import nn
from torch.export import Dim
from torch.nn.utils import parametrize

import vkc.gguf
from e2e.gguf_files import HEAD_SIZE, VOCABULARY, Type, random_blocks, tiny_model, write
from e2e.harness import (
    FP16,
    Case,
    Together,
    assert_matches,
    dispatches,
    eager,
    exported,
    load,
    relative_l2,
)
from vkc.__main__ import main
from vkc._cli import run_cli
from vkc._gguf.formats import FORMATS, blocks_of
from vkc._gguf.packed import Dequantize
from vkc.recipes import causal_lm

TOKENS = torch.randint(VOCABULARY, (1, 12), generator=torch.Generator().manual_seed(0))
DIVISORS = np.linspace(1, 8, HEAD_SIZE // 2).tolist()


def logits_of(model):
    with torch.no_grad():
        return model(TOKENS, use_cache=False).logits


def packed(layer, name):
    """`layer` with random blocks for its weight, and the values that gguf finds in them."""
    data = random_blocks(tuple(layer.weight.shape), Type[name], np.random.default_rng(0))
    blocks = blocks_of(data, Type[name])
    layer.weight = nn.Parameter(Dequantize.packed(blocks), requires_grad=False)
    parametrize.register_parametrization(layer, "weight", Dequantize(blocks), unsafe=True)
    return layer, torch.tensor(gguf.dequantize(data, Type[name]))


def apply(layer, x):
    return layer(x)


def test_every_format_keeps_its_values_to_the_bit():
    tables = [packed(nn.Embedding(5, 512), name) for name in FORMATS]
    model = Together([Case(apply, torch.arange(5), layers=[table]) for table, _ in tables])
    with exported(model, model.inputs) as graph:
        found = load(graph)(*model.inputs)
    for name, (table, values), on_the_gpu in zip(FORMATS, tables, found, strict=True):
        assert torch.equal(table.weight, values), name
        assert np.array_equal(on_the_gpu, values), name


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        (["Q4_K", "Q6_K"], {"target": "portable"}),
        (["Q5_K"], {"target": "mali", "precision": "fp16", "subgroup_size": 0}),
        pytest.param(list(FORMATS), {"target": "portable"}, marks=pytest.mark.full),
        pytest.param(
            list(FORMATS),
            {"target": "mali", "precision": "fp16", "subgroup_size": 0},
            marks=pytest.mark.full,
        ),
    ],
)
def test_layers_with_one_row_and_with_many(names, flags):
    layers = [packed(nn.Linear(512, 9 + i), name)[0] for i, name in enumerate(names)]
    model = Case(lambda *given: [layer(given[-1]) for layer in given[:-1]], layers=layers)
    x = torch.randn(7, 512, generator=torch.Generator().manual_seed(0))
    with exported(model, (x,), (({0: Dim("rows", max=8)},),)) as graph:
        run = load(graph, **flags)
        in_halves = "precision" in flags
        assert any("half dot" in each["kernel"] for each in dispatches(graph)) == in_halves
    for rows in x[:1], x:
        assert_matches(run(rows), eager(model, (rows,)), FP16 if in_halves else None, names)


def test_scales_too_large_to_boost_are_kept():
    values = np.linspace(-30000, 20000, 64, dtype=np.float32)[None]
    data = gguf.quantize(values, Type.Q4_0)
    blocks = blocks_of(data, Type.Q4_0)
    found = Dequantize(blocks)(Dequantize.packed(blocks))
    assert np.array_equal(found, gguf.dequantize(data, Type.Q4_0))


def rope(**parameters):
    return {"rope_parameters": {"rope_theta": 500.0, **parameters}}


GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 500.0, "factor": 8.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
}
# The architecture, transformers' settings, and the file's keys and extra tensors.
FAMILIES = {
    "llama": ("llama", {"attention_bias": True}, {}, {}),
    "qwen2": (
        "qwen2",
        rope(rope_type="yarn", factor=4.0, original_max_position_embeddings=16),
        {
            ".rope.scaling.type": "yarn",
            ".rope.scaling.factor": 4.0,
            ".rope.scaling.original_context_length": 16,
        },
        {},
    ),
    "qwen3": ("qwen3", {"tie_word_embeddings": True, "head_dim": 64}, {}, {}),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}, {}, {}),
    "granite": (
        "granite",
        {
            "embedding_multiplier": 3.0,
            "residual_multiplier": 0.5,
            "attention_multiplier": 0.25,
            "logits_scaling": 2.0,
        },
        {
            ".embedding_scale": 3.0,
            ".residual_scale": 0.5,
            ".attention.scale": 0.25,
            ".logit_scale": 2.0,
        },
        {},
    ),
    "gemma3_text": (
        "gemma3",
        {
            "num_hidden_layers": 6,
            "sliding_window": 4,
            "query_pre_attn_scalar": HEAD_SIZE,
            "rope_parameters": GEMMA_ROPE,
        },
        {
            ".attention.sliding_window": 4,
            ".rope.scaling.type": "linear",
            ".rope.scaling.factor": 8.0,
        },
        {},
    ),
    "phi3": (
        "phi3",
        {
            "original_max_position_embeddings": 64,
            **rope(
                rope_type="longrope",
                partial_rotary_factor=0.5,
                short_factor=DIVISORS[:8],
                long_factor=DIVISORS[8:],
                attention_factor=1.25,
                factor=1.0,
            ),
        },
        {".rope.dimension_count": 16, ".rope.scaling.attn_factor": 1.25},
        {"rope_factors_short.weight": DIVISORS[:8], "rope_factors_long.weight": DIVISORS[8:]},
    ),
    "lfm2": (
        "lfm2",
        {
            "num_hidden_layers": 2,
            "layer_types": ["conv", "full_attention"],
            "block_auto_adjust_ff_dim": False,
        },
        {".attention.head_count_kv": [0, 2], ".shortconv.l_cache": 3},
        {},
    ),
}


@pytest.mark.parametrize("model_type", FAMILIES)
def test_architecture(model_type, tmp_path):
    architecture, settings, keys, tensors = FAMILIES[model_type]
    model = tiny_model(model_type, **settings)
    kinds = itertools.cycle([*FORMATS, "F16", "BF16", "F32"])
    loaded, tokenizer = vkc.gguf.load(
        write(tmp_path / "m.gguf", architecture, model, kinds, keys, tensors)
    )
    assert tokenizer is None
    assert relative_l2(logits_of(loaded).numpy(), logits_of(model)) < 1e-5


def test_llama_3_has_its_rope_scaling_in_a_tensor(tmp_path):
    model = tiny_model("llama")
    model.model.rotary_emb.inv_freq /= torch.tensor(DIVISORS)
    extra = {"rope_freqs.weight": DIVISORS}
    loaded, _ = vkc.gguf.load(write(tmp_path / "m.gguf", "llama", model, ["Q8_0"] * 9, {}, extra))
    assert relative_l2(logits_of(loaded).numpy(), logits_of(model)) < 1e-5


def test_a_format_that_vkc_lacks_keeps_its_values_as_floats(tmp_path):
    model = tiny_model("llama")
    with pytest.warns(UserWarning, match="weights in Q2_K, which vkc cannot keep packed"):
        loaded, _ = vkc.gguf.load(write(tmp_path / "m.gguf", "llama", model, ["Q2_K"] * 9))
    assert torch.equal(loaded.lm_head.weight, model.lm_head.weight)


@pytest.mark.full
def test_a_bundle_gives_the_logits_and_holds_each_weight_once(tmp_path):
    model = tiny_model("llama", vocab_size=8192, tie_word_embeddings=True)
    kinds = ["Q4_K", "Q4_K", "Q4_K", "Q6_K", "Q5_0", "Q5_K", "Q5_K", "F16"]
    file = write(tmp_path / "m.gguf", "llama", model, kinds)
    causal_lm.export(vkc.gguf.load(file)[0], tmp_path / "m.fb", max_length=16)
    run = load(tmp_path / "m.fb", target="portable")
    expected = logits_of(model)
    [first] = run(TOKENS[:, :-1], np.int64(0), method="prefill")
    [second] = run(TOKENS[:, -1:], np.int64(TOKENS.shape[1] - 1), method="decode")
    assert relative_l2(np.stack([first, second], 1), expected[:, -2:]) < 1e-4
    vkc.compile(tmp_path / "m.fb", tmp_path / "m.vkb", target="adreno", subgroup_size=0)
    described = json.loads(run_cli("inspect", str(tmp_path / "m.vkb"), "--json"))
    assert described["programs"][0]["weight_bytes"] < 1.05 * file.stat().st_size


TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant {% endif %}"
)
TEXTS = ["It's 12345 o'clock,  isn't it?\n\n", " naïve 日本語 🙂", "the other\tone<|im_end|>then"]


def with_vocabulary(path, trained, keys, kind="Q4_0"):
    description = json.loads(trained.to_str())["model"]
    tokens = sorted(description["vocab"], key=description["vocab"].get)
    usual = {
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if x.startswith("<|") else 1 for x in tokens],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in description["merges"]],
        "tokenizer.ggml.scores": [-float(i) for i in range(len(tokens))],
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 0,
        "tokenizer.chat_template": TEMPLATE,
    }
    model = tiny_model("llama", vocab_size=len(tokens), tie_word_embeddings=True)
    return write(path, "llama", model, itertools.repeat(kind), usual | keys)


def train(tokenizer, specials=(), **options):
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<|im_start|>", "<|im_end|>", *specials], show_progress=False, **options
    )
    tokenizer.train_from_iterator(["It's 12 or 345 o'clock, isn't it? the other one"], trainer)
    return tokenizer


def byte_level_tokenizer():
    splitters = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = splitters.Sequence(
        [splitters.Digits(individual_digits=True), splitters.ByteLevel(add_prefix_space=False)]
    )
    return train(tokenizer, initial_alphabet=splitters.ByteLevel.alphabet())


SMOLLM = {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "smollm"}


def test_byte_level_tokenizer_and_its_template(tmp_path):
    trained = byte_level_tokenizer()
    model, tokenizer = vkc.gguf.load(with_vocabulary(tmp_path / "m.gguf", trained, SMOLLM))
    for text in TEXTS:
        assert tokenizer.encode(text) == trained.encode(text).ids
        assert tokenizer.decode(tokenizer.encode(text)) == text
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    assert chat == "<|im_start|>user Hi<|im_end|>"
    assert model.generation_config.eos_token_id == [0, 1]


def test_sentencepiece_tokenizer(tmp_path):
    trained = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    trained.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    train(trained, [f"<0x{byte:02X}>" for byte in range(256)], vocab_size=300)
    keys = {"tokenizer.ggml.model": "llama", "tokenizer.ggml.add_space_prefix": False}
    _, tokenizer = vkc.gguf.load(with_vocabulary(tmp_path / "m.gguf", trained, keys))
    for text in TEXTS:
        assert tokenizer.encode(text) == [0, *trained.encode(text).ids]
        assert tokenizer.decode(tokenizer.encode(text)[1:]) == text


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "m.gguf"
    return with_vocabulary(path, byte_level_tokenizer(), SMOLLM).read_bytes()


def refusal(path, capsys):
    output = path.with_suffix(".fb")
    assert main(["export", str(path), "-o", str(output)]) == 1
    assert not output.exists()
    message = capsys.readouterr().err
    assert str(path) in message
    return message


@pytest.mark.parametrize("size", [0, 3, 10, 100, 3000, 100_000, -40])
def test_a_truncated_file_is_refused(size, whole, tmp_path, capsys):
    (tmp_path / "m.gguf").write_bytes(whole[:size])
    assert "it is truncated; fetch it again" in refusal(tmp_path / "m.gguf", capsys)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"GGUF", b"<htm", "it is not a GGUF file"),
        (b"GGUF\3", b"GGUF\x09", "version 9"),
        (b"llama", b"rwkv9", "its architecture, 'rwkv9', is not one of gemma3, "),
        (b"smollm", b"exotic", "splits text as 'exotic'"),
        (b"ffn_up.weight", b"ffn_xx.weight", "it lacks the tensor 'blk.0.ffn_up.weight'"),
        (b"llama.block_count", b"llama.block_xxxxx", "it lacks the key 'llama.block_count'"),
        (b"_length\4\0\0\0\0\1", b"_length\4\0\0\0\0\2", "but its settings need"),
    ],
)
def test_a_wrong_file_is_refused(old, new, message, whole, tmp_path, capsys):
    (tmp_path / "m.gguf").write_bytes(whole.replace(old, new, 1))
    assert message in refusal(tmp_path / "m.gguf", capsys)


@pytest.mark.parametrize(
    ("keys", "tensors", "message"),
    [
        ({"general.type": "adapter"}, {}, "it holds a GGUF 'adapter', not a model"),
        ({"split.count": 2}, {}, "llama-gguf-split --merge"),
        ({".expert_count": 8}, {}, "it is a mixture of experts"),
        ({}, {"blk.0.attn_sinks.weight": [1]}, "no place for its tensor 'blk.0.attn_sinks.weight'"),
    ],
)
def test_what_is_not_one_known_model_is_refused(keys, tensors, message, tmp_path, capsys):
    path = write(tmp_path / "m.gguf", "llama", tiny_model("llama"), ["Q4_0"] * 9, keys, tensors)
    assert message in refusal(path, capsys)


def test_a_missing_file_is_refused(tmp_path, capsys):
    assert "No such file" in refusal(tmp_path / "m.gguf", capsys)


def test_the_file_is_not_overwritten(whole, tmp_path, capsys):
    path = tmp_path / "m.gguf"
    path.write_bytes(whole)
    assert main(["export", str(path), "-o", str(path)]) == 1
    assert "is a file that is being read" in capsys.readouterr().err
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"A few words.", "is too short; give a text of at least 64 tokens"),
        (("word " * 99).encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_calibration_text_that_is_of_no_use_is_refused(content, message, whole, tmp_path, capsys):
    model, text = tmp_path / "m.gguf", tmp_path / "text.txt"
    model.write_bytes(whole)
    if content:
        text.write_bytes(content)
    assert main(["export", str(model), "--chat", f"--calibration={text}", f"-o={model}.fb"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", [["--length=32"], pytest.param(["--chat"], marks=pytest.mark.full)]
)
def test_a_text_calibrates_every_layer_of_a_file_of_halves(flags, tmp_path, capsys):
    model = with_vocabulary(tmp_path / "m.gguf", byte_level_tokenizer(), SMOLLM, "F16")
    text = tmp_path / "text.txt"
    text.write_text("\r\n".join(TEXTS * 2), encoding="utf-8-sig")
    assert main(["export", str(model), *flags, f"--calibration={text}", f"-o={model}.fb"]) == 0
    run_cli("opt", f"{model}.fb", "--passes=quantize", "--bits=5")
    assert re.search(r"tensors: (\d with \d bits(, )?)+\n", capsys.readouterr().err)
