"""Models that remember more, or less, than every key and value, against transformers."""

import json

import pytest
import torch
import transformers

import vkc
from e2e.causal_families import FAMILIES, SIZES, shrunken
from e2e.harness import RELATIVE_L2, compile_bundle, load, relative_l2
from vkc._cli import run_cli
from vkc.recipes import _stand_ins, causal_lm
from vkc.recipes._decoder import Decoder
from vkc.recipes._linear_recurrence import linear_recurrence

LENGTH, PROMPT = 300, 200
# Pieces shorter and longer than a window and a chunk. The second sequence finds the first's state.
SEQUENCES = [3, 1, 1, 200, 1, 5, 64, 1], [1, 1, 8, 9, 2, 1]
TOKENS = torch.randint(203, (1, LENGTH), generator=torch.Generator().manual_seed(0))


def calls(sequences=SEQUENCES):
    """The start and the end of each piece."""
    for pieces in sequences:
        ends = torch.tensor(pieces).cumsum(0).tolist()
        yield from zip([0, *ends], ends, strict=False)


def check_bundle(model, module, tolerance):
    expected = module(TOKENS, use_cache=False).logits
    for start, end in calls():
        method = "decode" if end - start == 1 and end != 5 else "prefill"
        [logits] = model(TOKENS[:, start:end], start, method=method)
        assert relative_l2(logits, expected[:, end - 1]) < tolerance, (method, start, end)


def state_writes(graph, method):
    text = run_cli("opt", str(graph), "--passes=all", "--precision=fp16", "--target=adreno")
    lines = text.split(f"method @{method} ")[1].split("method @")[0].splitlines()
    return [
        line.split(" = ")[1] for line in lines if "at=state" in line and " = state " not in line
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_form_that_is_exported_computes_what_transformers_does(family):
    module = shrunken(family)
    expected = module(TOKENS, use_cache=False).logits
    decoder = Decoder(module, LENGTH, PROMPT, long_rope=family == "phi3")
    for start, end in calls():
        logits = decoder(TOKENS[:, start:end], start, keep=0)
        assert relative_l2(logits.numpy(), expected[:, start:end]) < RELATIVE_L2["fp32"]


@pytest.mark.parametrize(
    "family",
    [
        family if family == "qwen3_5_text" else pytest.param(family, marks=pytest.mark.full)
        for family in (
            "qwen3_5_text", "lfm2_moe", "granitemoehybrid", "gemma3n_text", "gemma4_text", "phi3",
            "gpt_oss",
        )
    ],
)  # fmt: skip
def test_a_bundle_follows_transformers_through_pieces_of_any_length(family, tmp_path):
    module, graph = shrunken(family), tmp_path / "model.fb"
    causal_lm.export(
        module, graph, max_length=LENGTH, max_prompt=PROMPT, rewind=0, long_rope=family == "phi3"
    )
    check_bundle(load(graph, subgroup_size=0), module, RELATIVE_L2["fp32"])
    writes = state_writes(graph, "decode")
    assert writes
    assert all(write.startswith("scatter ") for write in writes)
    if family == "qwen3_5_text":
        assert any(write.startswith("scatter f32[1, 4, 8, 12]") for write in writes)
        check_bundle(load(graph, subgroup_size=0, precision="fp16"), module, RELATIVE_L2["fp16"])


def test_the_delta_rule_is_stable_where_keys_repeat():
    torch.manual_seed(0)
    key = torch.nn.functional.normalize(torch.randn(1, 1, 8), dim=-1).expand(1, 130, 8)
    value, ones = torch.randn(1, 130, 4), torch.ones(1, 130, 1)
    outputs, _ = linear_recurrence(key, key, value, 0 * ones, ones, torch.zeros(1, 8, 4), 130)
    torch.testing.assert_close(outputs, value, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    """A window of 8, in bytes, which can go back by 3."""
    module = shrunken("mistral", num_hidden_layers=1, head_dim=64)
    graph = tmp_path_factory.mktemp("windowed") / "model.fb"
    causal_lm.export(
        module, graph, max_length=LENGTH, max_prompt=PROMPT, cache="int8", rewind=3, embeddings=True
    )
    return module, graph, vkc.load(compile_bundle(graph, subgroup_size=0))


def test_an_int8_window_is_all_that_is_stored(windowed):
    module, graph, model = windowed
    check_bundle(model, module, 0.03)
    for method in "prefill", "decode":
        writes = state_writes(graph, method)
        assert sum(write.startswith("scatter i8[1, 1, 10, 64]") for write in writes) == 2
        assert all(write.startswith("scatter ") for write in writes)
    program = json.loads(run_cli("inspect", str(graph.with_suffix(".vkb")), "--json"))["programs"][
        0
    ]
    state = [each["size"] for each in program["buffers"] if each["lifetime"] == "state"]
    assert 0 < sum(state) < 2 * 10 * 64 * 2


def test_going_back_works_as_far_as_promised_and_fails_beyond(windowed):
    module, _, model = windowed
    expected = module(TOKENS[:, :40]).logits
    other = TOKENS.flip(1)

    def prefill(tokens, start, end):
        return model(tokens[:, start:end], start, method="prefill")[0]

    # Until the ring is full, nothing has been forgotten.
    prefill(torch.cat([TOKENS[:, :2], other], 1), 0, 10)
    prefill(TOKENS, 2, 30)
    prefill(other, 30, 33)
    assert relative_l2(prefill(TOKENS, 30, 31), expected[:, 30]) < 0.03
    for start in 29, 31:
        with pytest.raises(vkc.Error, match=r"go back by more than 3 .* start again at position 0"):
            prefill(TOKENS, start, 40)
    assert relative_l2(prefill(TOKENS, 0, 40), expected[:, 39]) < 0.03
    with pytest.raises(vkc.Error, match="out of range for size 300"):
        model(TOKENS[:, :2], 299, method="prefill")


def test_without_rewind_a_window_can_go_back_anywhere(tmp_path):
    module, graph = shrunken("mistral", num_hidden_layers=1), tmp_path / "model.fb"
    causal_lm.export(module, graph, max_length=48)
    model = vkc.load(compile_bundle(graph, subgroup_size=0))
    model(torch.cat([TOKENS[:, :12], TOKENS[:, -36:]], 1), 0, method="prefill")
    [logits] = model(TOKENS[:, 12:15], 12, method="prefill")
    assert relative_l2(logits, module(TOKENS[:, :15]).logits[:, -1]) < RELATIVE_L2["fp32"]


@pytest.mark.parametrize("family", ["lfm2", "qwen3_5_text"])
def test_without_rewind_a_convolution_keeps_only_its_last_inputs(family):
    assert Decoder(shrunken(family), LENGTH, PROMPT, rewind=None).kept_whole < 8


def test_prefill_takes_embeddings(windowed):
    module, _, model = windowed
    embeddings = module.get_input_embeddings()(TOKENS[:, :21])
    embeddings[:, 5:20] = torch.randn(15, 32, generator=torch.Generator().manual_seed(0)) * 0.15
    expected = module(inputs_embeds=embeddings).logits
    model(TOKENS[:, :5], 0, method="prefill")
    [logits] = model(embeddings[:, 5:20], 5, method="prefill_embeddings")
    assert relative_l2(logits, expected[:, 19]) < 0.03
    [logits] = model(TOKENS[:, 20:21], 20, method="decode")
    assert relative_l2(logits, expected[:, 20]) < 0.03


@pytest.mark.parametrize("family", ["qwen3_5_text", "granitemoehybrid", "lfm2"])
def test_position_zero_forgets_even_what_is_not_a_number(family):
    module = shrunken(family)
    decoder = Decoder(module, LENGTH, PROMPT)
    for buffer in decoder.cache[0].buffers():
        buffer.fill_(torch.nan)
    torch.testing.assert_close(decoder(TOKENS[:, :2], 0, keep=0), module(TOKENS[:, :2]).logits)


def test_long_rope_changes_frequencies_when_transformers_does():
    module = shrunken("phi3")
    with pytest.warns(UserWarning, match="past 24 tokens .* long_rope=True"):
        decoder = Decoder(module, LENGTH, PROMPT)
    cache = transformers.DynamicCache(config=module.config)
    for start, end in calls([[23, 1, 1, 9]]):
        expected = module(TOKENS[:, start:end], past_key_values=cache).logits
        torch.testing.assert_close(decoder(TOKENS[:, start:end], start, keep=0), expected)


def test_a_table_of_too_many_elements_is_cut_into_pieces(monkeypatch):
    module = shrunken("gemma4_text", hidden_size_per_layer_input=16)
    table = module.model.embed_tokens_per_layer
    monkeypatch.setattr(_stand_ins, "_TOO_MANY_ELEMENTS", table.weight.numel())
    decoder = Decoder(module, LENGTH, LENGTH)
    assert max(x.numel() for x in decoder.parameters()) < table.weight.numel()
    assert module.model.embed_tokens_per_layer is table
    every = torch.arange(203)[None]
    pieces = decoder.model.model.embed_tokens_per_layer
    assert torch.equal(pieces(every), table(every))
    for outside in -1, 203:
        with pytest.raises(IndexError):
            pieces(torch.tensor([outside]))


def test_what_cannot_be_reproduced_is_refused(tmp_path):
    def export(module, **options):
        causal_lm.export(module, tmp_path / "model.fb", max_length=64, **options)

    # It takes the end of the keys for the present, as a cache that grows would have it.
    config = transformers.GPTNeoConfig(**SIZES, attention_types=[[["local"], 2]], window_size=4)
    with pytest.raises(vkc.Error, match="its logits would be off by"):
        export(transformers.AutoModelForCausalLM.from_config(config).eval())
    with pytest.raises(vkc.Error, match="cache must be 'float' or 'int8', not 'int4'"):
        export(shrunken("llama"), cache="int4")
    with pytest.raises(vkc.Error, match="rope_type is 'longrope'"):
        export(shrunken("llama"), long_rope=True)
