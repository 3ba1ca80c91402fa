"""A language model's past and present become state. ONNX Runtime, fed its own, is the oracle."""

import json

import numpy as np
import pytest

import vkc
from e2e.onnx_harness import floats, ints, model_from, onnx_runtime, save
from processes import call

SIGNATURE = """g (int64[batch, tokens] input_ids, int64[batch, total] attention_mask,
                  float[batch, 1, past, {0}] past_key, float[batch, 1, past, {0}] past_value)
    => (float[?, ?, ?] logits, float[?, ?, ?, ?] present_key, float[?, ?, ?, ?] present_value)"""
LENGTHS = ["tokens=1:4", "total=1:12"]


def as_the_builder_writes():
    """One layer in the form of ONNX Runtime GenAI's, which names the width of a head."""
    body = """{
        count = ReduceSum<keepdims = 0>(attention_mask, one)
        last = Sub(count, one)
        seqlens_k = Cast<to = 6>(last)
        length = Shape<start = 1>(attention_mask)
        total_length = Cast<to = 6>(length)
        x = Gather(embedding, input_ids)
        qkv = com.microsoft.MatMulNBits<K = 32, N = 64, block_size = 32>(x, weight, scales)
        logits, present_key, present_value =
            com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
                qkv, "", "", past_key, past_value, seqlens_k, total_length, cosines, sines)
    }"""
    return model_from(
        SIGNATURE.format("width") + body,
        one=ints(1),
        embedding=floats(9, 32),
        weight=np.random.default_rng(0).integers(0, 256, (64, 1, 16), np.uint8),
        scales=floats(64, 1) / 30,
        cosines=floats(12, 8),
        sines=floats(12, 8, seed=1),
    )


def spelled_out():
    """The keys are appended in place; the values are not, and so are copied."""
    body = """{
        rows = Gather(embedding, input_ids)
        x = Unsqueeze(rows, one)
        present_key = Concat<axis = 2>(past_key, x)
        faded = Mul(past_value, half)
        present_value = Concat<axis = -2>(faded, x)
        keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
        scores = MatMul(x, keys)
        kept = Cast<to = 1>(attention_mask)
        masked = Mul(scores, kept)
        weights = Softmax(masked)
        mixed = MatMul(weights, present_value)
        logits = Squeeze(mixed, one)
    }"""
    return model_from(
        SIGNATURE.format(16) + body, one=ints(1), half=np.float32(0.5), embedding=floats(9, 16)
    )


def compiled(model, folder, batch=1):
    path = save(model, folder)
    vkc.compile(path, folder / "model.vkb", dim=[f"batch={batch}", *LENGTHS], subgroup_size=0)
    return vkc.load(folder / "model.vkb"), onnx_runtime(path)


def converse(model, reference, masks):
    """Each mask is that of one run's new tokens."""
    random = np.random.default_rng(0)
    key = value = np.zeros((len(masks[0]), 1, 0, 16), np.float32)
    for count, new in enumerate(masks, 1):
        inputs = {
            "input_ids": random.integers(0, 9, new.shape),
            "attention_mask": np.concatenate(masks[:count], 1),
        }
        expected, key, value = reference({**inputs, "past_key": key, "past_value": value})
        (logits,) = model(**inputs, method="decode" if new.shape[1] == 1 else "forward")
        np.testing.assert_allclose(logits[new == 1], expected[new == 1], rtol=1e-4, atol=1e-4)


def ones(*lengths, batch=1):
    return [np.ones((batch, length), np.int64) for length in lengths]


@pytest.mark.parametrize("make", [as_the_builder_writes, spelled_out])
def test_the_caches_stay_on_the_gpu(tmp_path, make):
    model, reference = compiled(make(), tmp_path)
    with model:
        assert model.input_names == ["input_ids", "attention_mask"]
        converse(model, reference, ones(4, 1, 3, 1, 3))
        # A mask of the new tokens alone starts again.
        converse(model, reference, ones(2, 1))
        with pytest.raises(vkc.Error, match="longer than the cached tokens"):
            model(*ones(1, 5))
        with pytest.raises(vkc.Error, match="must cover"):
            model(*ones(3, 2))
    description = json.loads(call("vkc", "inspect", tmp_path / "model.vkb", "--json"))
    assert [method["name"] for method in description["methods"]] == ["forward", "decode"]


def test_each_row_of_a_batch_has_its_own_length(tmp_path):
    model, reference = compiled(as_the_builder_writes(), tmp_path, batch=2)
    with model:
        converse(model, reference, [np.array([[1, 1, 1, 1], [1, 1, 0, 0]]), *ones(1, 1, batch=2)])


def test_a_batch_that_varies_is_refused(tmp_path):
    with pytest.raises(vkc.Error, match="key-value caches: the batch must not be dynamic"):
        compiled(spelled_out(), tmp_path, batch="1:2")
