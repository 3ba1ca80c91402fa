"""ExecuTorch's exports of whole models give what eager PyTorch gives."""

import functools

import numpy as np
import pte_models
import pytest
from pte_files import compiled, data_files, pte, replay, runs

import vkc
from e2e.harness import (
    FP16,
    RELATIVE_L2,
    compile_bundle,
    dispatches,
    exported,
    load,
    relative_l2,
)

BOTH_WAYS = ("vulkan", "portable")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def assert_close_as_a_model(name, model):
    for _, inputs, expected in runs(name):
        for actual, wanted in zip(model(*inputs), expected, strict=True):
            assert relative_l2(actual, wanted) < RELATIVE_L2["fp32"]


@functools.cache
def dispatches_through_vkc_export(family):
    with exported(*pte_models.MODELS[family]()) as graph:
        compile_bundle(graph, subgroup_size=0)
        return len(dispatches(graph))


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("cnn-vulkan", "cnn-portable", "bert-vulkan") else full(name)
        for name in (f"{family}-{way}" for family in pte_models.MODELS for way in BOTH_WAYS)
    ],
)
def test_a_model_matches_with_about_the_dispatches_of_vkc_export(name, tmp_path):
    assert_close_as_a_model(name, compiled(name, tmp_path))
    count = len(dispatches(tmp_path / f"{name}.pte"))
    assert count <= 1.1 * dispatches_through_vkc_export(name.split("-")[0])


def test_bert_is_joined_from_many_delegates():
    assert pte("bert-vulkan").read_bytes().count(b"VH00") > 2


@pytest.mark.parametrize(
    ("name", "dynamic"),
    [
        *((f"cnn_dynamic-{way}", ["0:2", "input0:-1"]) for way in BOTH_WAYS),
        ("cnn_dynamic-portable", ["forward.0:2", "forward.input0:3"]),
        *(
            full(f"bert_dynamic-{way}", ["0:0=batch", "0:1=length", "1:0=batch", "1:1=length"])
            for way in BOTH_WAYS
        ),
    ],
)
def test_dynamic_shapes(name, dynamic, tmp_path):
    assert_close_as_a_model(name, compiled(name, tmp_path, dynamic=dynamic))


def test_without_the_flag_a_dynamic_model_is_compiled_at_its_bounds(tmp_path, capsys):
    model = compiled("cnn_dynamic-vulkan", tmp_path)
    assert capsys.readouterr().err.count("compiled at its bounds, [1, 3, 20, 20]") == 1
    (_, smaller, _), (_, largest, expected), _ = runs("cnn_dynamic-vulkan")
    assert relative_l2(model(*largest)[0], expected[0]) < RELATIVE_L2["fp32"]
    with pytest.raises(vkc.Error):
        model(*smaller)


@pytest.mark.parametrize(
    "name", ["llama_4w-vulkan", full("llama-portable"), full("llama_8da4w-vulkan")]
)
def test_llama_generates_the_tokens_of_eager(name, tmp_path, capsys):
    model = compiled(name, tmp_path, dynamic="0:1=length")
    assert "get_max_context_len = 32" in capsys.readouterr().err
    recorded = list(runs(name))
    tokens, position = recorded[0][1]
    for _, _, (expected,) in recorded:
        (logits,) = model(tokens, position)
        assert logits.argmax() == expected.argmax()
        # With 8-bit activations, a value that rounds the other way moves the logits by a step.
        if "8da" not in name:
            assert relative_l2(logits, expected) < RELATIVE_L2["fp32"]
        position, tokens = position + tokens.shape[1], logits.argmax(-1).reshape(1, 1)
    with pytest.raises(vkc.Error):
        model(np.array([[1, 2]]), np.array([31]))


@pytest.mark.parametrize(
    "name",
    [
        "accumulator-portable",
        "accumulator-initialized",
        "accumulator-aliased",
        "methods",
        "cnn-channels_last",
    ],
)
def test_buffers_methods_and_memory_formats(name, tmp_path):
    replay(name, compiled(name, tmp_path))


@pytest.mark.parametrize("way", BOTH_WAYS)
def test_weights_in_other_files(way, tmp_path):
    name = f"external-{way}"
    replay(name, compiled(name, tmp_path, data=data_files(name)))


def test_forced_half_precision(tmp_path, capsys):
    replay("cnn-fp16", compiled("cnn-fp16", tmp_path, precision="fp16"), FP16)
    assert "force_fp16" in capsys.readouterr().err


def test_a_bare_blob_under_any_name(tmp_path):
    program = pte("external-vulkan").read_bytes()
    blob = tmp_path / "blob.fb"
    blob.write_bytes(program[program.index(b"VH00") - 4 :])
    replay("external-vulkan", load(blob, subgroup_size=0, data=data_files("external-vulkan")))


def test_weights_inside_the_blob(tmp_path):
    replay("cnn-embedded", compiled("cnn-embedded", tmp_path))
    program = pte("cnn-embedded").read_bytes()
    blob = tmp_path / "blob"
    blob.write_bytes(program[program.index(b"VH00") - 4 :])
    replay("cnn-embedded", load(blob, subgroup_size=0))
