"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from e2e.onnx_harness import floats, onnx_runtime, save
from processes import call


class Given:
    """An input of the graph. Any other array is a weight."""

    def __init__(self, array):
        self.array = np.asarray(array)


def x(*shape, seed=0):
    return Given(floats(*shape, seed=seed + sum(shape)))


def int32(*values):
    return Given(np.array(values, np.int32))


def codes(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(floats(*shape, seed=5)) / 50 + 0.01


def node(op, *inputs, outputs=(0,), tolerance=2e-5, **attributes):
    return pytest.param(op, inputs, outputs, tolerance, attributes, id=op)


def levels(*shape):
    return Given(codes(*shape)), np.float32(0.031), np.uint8(120)


def grouped(*inputs, **attributes):
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return node("GroupQueryAttention", *inputs, outputs=(0, 1, 2), **heads, **attributes)


def step(batch, length):
    return x(batch, length, 64), x(batch, length, 32), x(batch, length, 32, seed=1)


def past(batch, length, heads=2, width=16):
    return x(batch, heads, length, width), x(batch, heads, length, width, seed=1)


def total(length):
    return np.int32(length)


RESULT = np.float32(0.047), np.uint8(101)
TABLES = floats(12, 8), floats(12, 8, seed=1)
PADDING = int32([1, 1, 1], [1, 1, 0])
INT4 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
UINT4 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.UINT4)
IDS = int32([1, 4, 0], [2, 2, 3])
GAINS = floats(8, seed=1), floats(8, seed=2), floats(8, seed=3)
WEIGHT = codes(8, 24, dtype=np.int8) // 2

# fmt: off
CASES = [
    node("SimplifiedLayerNormalization", x(2, 3, 8), floats(8), epsilon=0.1, domain=""),
    node("SkipLayerNormalization", x(2, 3, 8), x(3, 8), *GAINS, outputs=(0, 3)),
    node("SkipSimplifiedLayerNormalization", x(2, 3, 8), x(1, 3, 8), *GAINS[:2], outputs=(0, 3)),
    node("EmbedLayerNormalization", IDS, IDS, floats(5, 8), floats(6, 8, seed=1),
         floats(5, 8, seed=2), *GAINS[:2], PADDING, outputs=(0, 1, 2)),
    node("Gelu", x(9)),
    node("BiasGelu", x(3, 8), floats(8)),
    node("FastGelu", x(3, 8), floats(8)),
    node("QuickGelu", x(9)),
    node("FusedMatMul", x(4, 2, 3), x(2, 5, 4), alpha=0.5, transA=1, transB=1, transBatchA=1),
    node("FusedConv", x(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3), x(1, 3, 5, 5), pads=[1] * 4,
         activation="Clip", activation_params=[0.0, 2.0]),
    node("FusedGemm", x(2, 3), floats(4, 3), floats(4), transB=1, alpha=2.0,
         activation="LeakyRelu", activation_alpha=0.3),
    node("Attention", x(2, 3, 8), floats(8, 24), floats(24), int32(3, 2), num_heads=2),
    node("Attention", x(2, 3, 8), floats(8, 24), floats(24), int32(3, 3, 0, 1), num_heads=2),
    node("Attention", x(2, 3, 8), floats(8, 20), floats(20), PADDING, None, x(1, 2, 3, 3),
         num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.2, mask_filter_value=-3.0),
    node("Attention", x(2, 3, 8), floats(8, 24), floats(24), None, x(2, 2, 2, 4, 4),
         outputs=(0, 1), num_heads=2, unidirectional=1),
    node("QAttention", Given(codes(2, 3, 8)), WEIGHT, floats(24), np.float32(0.01), scales(24) / 4,
         PADDING, np.uint8(120), np.zeros(24, np.int8), num_heads=2),
    node("MultiHeadAttention", x(2, 4, 8), x(2, 3, 8), x(2, 3, 6), floats(22), PADDING,
         x(1, 2, 4, 3), num_heads=2),
    node("MultiHeadAttention", x(2, 4, 32), *past(2, 3), floats(96), num_heads=2),
    node("MultiHeadAttention", x(1, 2, 32), x(1, 2, 32, seed=1), x(1, 2, 32, seed=2), None, None,
         None, *past(1, 3), outputs=(0, 1, 2), num_heads=2, unidirectional=1),
    node("RotaryEmbedding", x(2, 3, 32), Given([4]), *TABLES),
    node("RotaryEmbedding", x(1, 2, 3, 20), Given([[7, 0, 2]]), *TABLES, interleaved=1,
         num_heads=2, rotary_embedding_dim=16),
    grouped(*step(1, 5), None, None, int32(4), total(5), *TABLES, do_rotary=1),
    grouped(x(1, 3, 128), None, None, *past(1, 4), int32(6), total(7), *TABLES, do_rotary=1,
            rotary_interleaved=1, local_window_size=2),
    grouped(*step(2, 1), *past(2, 4), int32(4, 4), total(5), None, None, None, x(1, 4, 1, 5),
            softcap=1.5, scale=0.4),
    grouped(*step(1, 3), *past(1, 2), int32(4), total(5), None, None, None, None, floats(4)),
    grouped(*step(1, 3), *past(1, 2), int32(4), total(5), smooth_softmax=1),
    node("GroupQueryAttention", *step(2, 1), *past(2, 6), int32(4, 1), total(5), *TABLES,
         outputs=(0,), num_heads=4, kv_num_heads=2, do_rotary=1),
    node("MatMulNBits", x(3, 48), codes(5, 3, 8), scales(5, 3), K=48, N=5, block_size=16),
    node("MatMulNBits", x(3, 40), codes(5, 3, 8), scales(15), codes(10), None, floats(5), K=40, N=5,
         block_size=16),
    node("MatMulNBits", x(3, 32), codes(5, 2, 8), scales(5, 2), floats(5, 2) + 7, K=32, N=5,
         block_size=16),
    node("MatMulNBits", x(3, 32), codes(5, 2, 16), scales(5, 2), codes(5, 2), K=32, N=5, bits=8,
         block_size=16),
    node("MatMulNBits", x(3, 32), codes(5, 2, 4), scales(5, 2), K=32, N=5, bits=2, block_size=16),
    node("GatherBlockQuantized", codes(5, 24), IDS, scales(5, 3), codes(5, 2), block_size=16),
    node("GatherBlockQuantized", codes(5, 32), IDS, scales(5, 2), block_size=16, bits=8),
    node("GatherBlockQuantized", (codes(5, 32) // 16).astype(UINT4), IDS, scales(5, 2),
         block_size=16),
    node("GatherBlockQuantized", (codes(32, 5, dtype=np.int8) // 16).astype(INT4), IDS,
         scales(2, 5), block_size=16, quantize_axis=0, gather_axis=1),
    node("MatMulIntegerToFloat", Given(codes(3, 8)), WEIGHT, np.float32(0.01), scales(24),
         np.uint8(120), None, floats(24)),
    node("DynamicQuantizeMatMul", x(3, 8), WEIGHT, scales(24), None, floats(24)),
    # ONNX Runtime rounds the activations too.
    node("DynamicQuantizeLSTM", x(4, 1, 8), codes(2, 8, 12, dtype=np.int8) // 2,
         codes(2, 3, 12, dtype=np.int8) // 2, floats(2, 24), None, None, None, None,
         scales(2, 12) / 4, np.zeros((2, 12), np.int8), scales(2) / 4, np.zeros(2, np.int8),
         outputs=(0, 1, 2), hidden_size=3, direction="bidirectional", tolerance=1e-2),
    node("QGemm", *levels(3, 8), WEIGHT, scales(24) / 9, np.zeros(24, np.int8),
         np.arange(24, dtype=np.int32) * 99, *RESULT),
    node("QLinearAdd", *levels(3, 8), *levels(8), *RESULT),
    node("QLinearMul", *levels(3, 8), *levels(8), *RESULT),
    node("QLinearSigmoid", *levels(9), *RESULT),
    node("QLinearLeakyRelu", *levels(9), *RESULT, alpha=0.3),
    node("QLinearSoftmax", *levels(2, 3, 2), np.float32(1 / 256), np.uint8(0), axis=1, opset=11),
    node("QLinearConcat", *RESULT, *levels(2, 3), *levels(2, 1), axis=1),
    node("QLinearAveragePool", *levels(1, 2, 4, 4), *RESULT, kernel_shape=[3, 3]),
    node("QLinearGlobalAveragePool", *levels(1, 3, 3, 2), *RESULT, channels_last=1),
    node("DequantizeLinear", *levels(9)),
    node("QuantizeLinear", x(9), *RESULT),
]
# fmt: on


@pytest.mark.parametrize(("op", "inputs", "outputs", "tolerance", "attributes"), CASES)
def test_an_operator(tmp_path, op, inputs, outputs, tolerance, attributes):
    names = [f"in{i}" if value is not None else "" for i, value in enumerate(inputs)]
    named = {name: value for name, value in zip(names, inputs, strict=True) if name}
    given = {name: value.array for name, value in named.items() if isinstance(value, Given)}
    count = 3 if op == "GroupQueryAttention" else max(outputs) + 1
    results = [f"out{i}" if i in outputs or count == 3 else "" for i in range(count)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **{"domain": "com.microsoft", **attributes})],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in given.items()
        ],
        [onnx.ValueInfoProto(name=results[i]) for i in outputs],
        [
            onnx.numpy_helper.from_array(np.asarray(value), name)
            for name, value in named.items()
            if name not in given
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    path = save(helper.make_model(graph, opset_imports=opsets, ir_version=10), tmp_path)
    for name, array in given.items():
        np.save(tmp_path / f"{name}.npy", array)
    call("vkc", "eval", path, "-o", tmp_path, *(f"-i={tmp_path}/{name}.npy" for name in given))
    for i, theirs in enumerate(onnx_runtime(path)(given)):
        ours = np.load(tmp_path / f"output{i}.npy")
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
