"""What ONNX's node tests leave out: dynamic sizes, functions, weights, names and the commands."""

import json
import shlex

import numpy as np
import onnx
import pytest
import torch

import vkc
from e2e.onnx_harness import check, floats, ints, model_from, save
from processes import call


def test_a_chain_of_shape_operators_takes_no_dispatch(tmp_path):
    model = model_from(
        """g (float[batch, length, 6] x) => (float[?, ?, ?, ?] y) {
            shape = Shape(x)
            reversed = Slice(shape, minus_one, least, zero, minus_one)
            length = Gather(reversed, one)
            real = Cast<to = 1>(length)
            halved = Mul(real, half)
            rounded = Ceil(halved)
            kept = Cast<to = 7>(rounded)
            cut = Slice(x, zero, kept, one)
            wanted = Concat<axis = 0>(minus_one, kept, two, three)
            is_open = Equal(wanted, minus_one)
            first = Shape<end = 1>(x)
            target = Where(is_open, first, wanted)
            heads = Reshape(cut, target)
            y = Relu(heads)
        }""",
        zero=ints(0),
        one=ints(1),
        two=ints(2),
        three=ints(3),
        minus_one=ints(-1),
        least=ints(-(2**63) + 1),
        half=np.float32(0.5),
    )
    runs = [{"x": floats(*sizes, 6)} for sizes in [(1, 1), (3, 7), (2, 16)]]
    program = check(save(model, tmp_path), *runs, dim=["batch=1:3", "length=1:16"])
    assert len(program["dispatches"]) == 1


DYNAMIC = {
    "same_upper": 'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w)',
    "transposed": "y = ConvTranspose<pads = [1, 0, 0, 2], strides = [2, 2]>(x, w)",
    "max_pool": 'y = MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [2, 3], strides = [2, 2]>(x)',
    "average": "y = AveragePool<kernel_shape = [3, 2], pads = [1, 0, 0, 1], ceil_mode = 1,"
    " strides = [2, 2]>(x)",
    "nearest": 'y = Resize(x, "", triple)',
    "linear": 'y = Resize<mode = "linear">(x, "", uneven)',
    "cubic": 'y = Resize<mode = "cubic", coordinate_transformation_mode = "asymmetric">'
    '(x, "", uneven)',
    "reflect": 'y = Pad<mode = "reflect">(x, pads)',
    "backwards": "y = Slice(x, starts, ends, axes, steps)",
    "einsum": 'y = Einsum<equation = "...ij,...kj,...kl->...li">(x, x, x)',
    "size_as_data": "n = Size(x)\n r = Cast<to = 1>(n)\n s = Sqrt(r)\n y = Div(x, s)",
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_sizes(name, tmp_path):
    model = model_from(
        f"g (float[1, 2, h, w_] x) => (float[?, ?, ?, ?] y) {{ {DYNAMIC[name]} }}",
        w=floats(2, 2, 3, 3),
        pads=ints(0, 0, 2, 1, 0, 0, -1, 2),
        triple=np.float32([1, 1, 3, 2]),
        uneven=np.float32([1, 1, 1.5, 0.75]),
        starts=ints(-2, 2**63 - 1),
        ends=ints(-(2**63), 0),
        axes=ints(2, 3),
        steps=ints(-2, -1),
    )
    runs = [{"x": floats(1, 2, *sizes)} for sizes in [(4, 4), (7, 12), (10, 5)]]
    check(save(model, tmp_path), *runs, dim=["h=4:10", "w_=4:12"], tolerance=1e-4)


def test_old_opsets_keep_their_meanings(tmp_path):
    model = model_from(
        """g (float[2, 3, 4] x) => (float[?, ?, ?, ?] y) {
            soft = Softmax(x)
            clipped = Clip<min = 0.05>(soft)
            cut = Slice<starts = [1], ends = [1000], axes = [2]>(clipped)
            padded = Pad<pads = [0, 1, 0, 0, 0, 2], value = 3.0>(cut)
            image = Unsqueeze<axes = [0]>(padded)
            y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(image)
        }""",
        opset=7,
    )
    check(save(model, tmp_path), {"x": floats(2, 3, 4)})


def test_functions_subgraphs_and_nodes_in_any_order(tmp_path):
    model = model_from(
        """g (float[n, 4] x) => (float[n, 4] y) {
            y = If(is_matrix) <
                then_branch = t () => (float[n, 4] a) { a = Add(twice, x) },
                else_branch = e () => (float[n, 4] b) { b = Neg(x) }>
            twice = local.Outer<slope = 0.5>(x)
            is_matrix = Equal(rank, two)
            rank = Size(shape)
            shape = Shape(x)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer<slope>(v) => (w) { u = local.Leak<alpha: float = @slope>(v)\n w = local.Leak(u) }
        <domain: "local", opset_import: ["": 18]>
        Leak<alpha: float = 0.25>(v) => (w) { w = LeakyRelu<alpha: float = @alpha>(v) }""",
        two=np.int64(2),
    )
    x = floats(3, 4)
    vkc.compile(save(model, tmp_path), tmp_path / "model.vkb", dim="n=1:4", subgroup_size=0)
    (found,) = vkc.load(tmp_path / "model.vkb")(x)
    np.testing.assert_allclose(found, x + np.where(x > 0, x, x * 0.125), rtol=1e-6)


def linear(**options):
    text = "g (float[n, 64] x) => (float[n, 48] y) { p = MatMul(x, w)\n y = Add(p, b) }"
    return model_from(text, w=floats(64, 48), b=floats(48), **options)


def test_external_data_gives_the_same_bundle(tmp_path):
    def compiled(path):
        vkc.compile(path, tmp_path / "model.vkb", dim="n=2", subgroup_size=0)
        return (tmp_path / "model.vkb").read_bytes()

    store, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (store / "weights", snapshot / "weights"):
        folder.mkdir(parents=True)
    inside = compiled(save(linear(), tmp_path))
    options = {"save_as_external_data": True, "location": "weights/a b.bin", "size_threshold": 0}
    assert compiled(save(linear(), store, **options)) == inside
    # A download cache has links to both files.
    for name in ("model.onnx", options["location"]):
        (snapshot / name).symlink_to(store / name)
    assert compiled(snapshot / "model.onnx") == inside


def test_names_are_kept_and_a_listed_weight_is_no_input(tmp_path):
    model = linear()
    model.graph.input.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [48]))
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1:0 é"
    model.graph.output[0].name = model.graph.node[1].output[0] = '/head/"Out"'
    model.graph.input[0].type.tensor_type.shape.dim[0].Clear()
    check(save(model, tmp_path), {"input.1:0 é": floats(3, 64)}, dim="input.1:0 é:0=1:4")
    loaded = vkc.load(tmp_path / "model.vkb")
    assert (loaded.input_names, loaded.output_names) == (["input.1:0 é"], ['/head/"Out"'])


def test_the_command_in_the_error_compiles_the_model(tmp_path):
    model = model_from(
        """g (float[batch, "a + b", 4] x, float[?] z) => (float[?, ?, ?] y, float[?] w) {
            y = Relu(x)
            w = Neg(z)
        }"""
    )
    with pytest.raises(vkc.Error) as caught:
        vkc.compile(save(model, tmp_path), tmp_path / "my model.vkb", subgroup_size=0)
    *listed, _, command = str(caught.value).splitlines()
    assert [line.split(": ")[0].strip() for line in listed[1:]] == ["batch", "a + b", "z:0"]
    call(*shlex.split(command))
    assert vkc.load(tmp_path / "my model.vkb")(floats(1, 9, 4), floats(5))[1].shape == (5,)


def test_a_constant_fixes_an_input_of_an_exported_model(tmp_path):
    class Scaled(torch.nn.Module):
        def forward(self, scale, x):
            return x * scale[:, None]

    rows, columns = torch.export.Dim("rows", max=8), torch.export.Dim("columns", max=8)
    shapes = {0: rows}, {0: rows, 1: columns}
    model, bundle = tmp_path / "model.fb", tmp_path / "model.vkb"
    vkc.export(Scaled().eval(), (torch.ones(2), torch.ones(2, 4)), model, dynamic_shapes=shapes)
    scale, x = floats(3), floats(3, 5)
    np.save(tmp_path / "scale.npy", scale.astype(np.float64))
    vkc.compile(model, bundle, constant=f"scale={tmp_path / 'scale.npy'}", subgroup_size=0)
    assert vkc.load(bundle).input_names == ["x"]
    np.testing.assert_allclose(vkc.load(bundle)(x)[0], x * scale[:, None], rtol=1e-6)

    np.save(tmp_path / "long.npy", floats(9))
    for name, cause in [("scale", "outside its bounds"), ("x", "has the shape"), ("z", "scale, x")]:
        with pytest.raises(vkc.Error, match=cause):
            vkc.compile(model, bundle, constant=f"{name}={tmp_path / 'long.npy'}")


def levels(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(1).integers(info.min, info.max, shape, dtype, endpoint=True)


QUANTIZED = {
    "qdq": """q = QuantizeLinear(x, step, zero)\n d = DequantizeLinear(q, step, zero)
        v = DequantizeLinear(signed, scales)\n y = MatMul(d, v)""",
    "unsigned": "v = DequantizeLinear(unsigned, scales, zeros)\n y = MatMul(x, v)",
    "dynamic": """q, s, z = DynamicQuantizeLinear(x)\n p = MatMulInteger(q, signed, z)
        f = Cast<to = 1>(p)\n both = Mul(s, scales)\n y = Mul(f, both)""",
    "embedding": """i = ArgMax<axis = 1, keepdims = 0>(x)\n rows = Gather(unsigned, i)
        y = DequantizeLinear(rows, step, zero)""",
    "sixteen": """q = QuantizeLinear(x, step, wide)\n d = DequantizeLinear(q, step, wide)
        v = DequantizeLinear(signed, scales)\n y = MatMul(d, v)""",
}


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantised_weights_stay_bytes(name, tmp_path):
    model = model_from(
        f"g (float[n, 128] x) => (float[n, 96] y) {{ {QUANTIZED[name]} }}",
        opset=21,
        signed=levels(np.int8, 128, 96) // 2,
        unsigned=levels(np.uint8, 128, 96),
        scales=np.abs(floats(96)) / 256,
        zeros=levels(np.uint8, 96),
        step=np.float32(1 / 32),
        zero=np.uint8(120),
        wide=np.uint16(40000),
    )
    program = check(save(model, tmp_path), {"x": floats(5, 128)}, dim="n=1:8", tolerance=1e-4)
    assert program["weight_bytes"] < 128 * 96 * 1.25


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
def test_weights_of_four_bits_stay_nibbles(kind, tmp_path):
    model = model_from(
        """g (float[1, 128] x) => (float[1, 96] y) {
            v = DequantizeLinear<axis = 0, block_size = 64>(w, scales)
            y = MatMul(x, v)
        }""",
        opset=21,
        scales=np.abs(floats(2, 96)) / 16,
    )
    packed = levels(np.uint8, 128 * 48).tobytes()
    model.graph.initializer.append(onnx.helper.make_tensor("w", kind, (128, 96), packed, raw=True))
    program = check(save(model, tmp_path), {"x": floats(1, 128)}, tolerance=1e-4)
    assert program["weight_bytes"] < 128 * 96 * 0.75


def test_an_integer_product_is_exact_beyond_a_floats_digits(tmp_path):
    text = "g (uint8[1, 1001] x) => (int32[1, 2] y) { y = MatMulInteger(x, w) }"
    model = model_from(text, w=np.full((1001, 2), 253, np.uint8))
    check(save(model, tmp_path), {"x": np.full((1, 1001), 255, np.uint8)}, tolerance=0)


def test_every_subcommand_takes_onnx(tmp_path):
    path, x = save(linear(), tmp_path), tmp_path / "x.npy"
    np.save(x, floats(2, 64))
    dim = "--dim=n=1:4"

    method = json.loads(call("vkc", "inspect", path, "--json"))["methods"][0]
    assert method["operators"] == {"Add": 1, "MatMul": 1}
    assert "x: f32[n, 64]" in call("vkc", "inspect", path)
    assert "n is not bounded" in call("vkc", "inspect", path)
    assert "MatMul" in call("vkc", "inspect", path, "--dot")
    assert "contract" in call("vkc", "opt", path, dim)
    call("vkc", "verify", path, dim, "-i", x, "--subgroup-size=0")
    call("vkc", "eval", path, dim, "-i", x, "-o", tmp_path)
    expected = floats(2, 64) @ floats(64, 48) + floats(48)
    np.testing.assert_allclose(np.load(tmp_path / "output0.npy"), expected, atol=1e-4)
    check(path, {"x": floats(2, 64)}, dim="n=1:4", precision="fp16", calibrate=x, tolerance=0.02)
    vkc.compile(path, tmp_path / "model.vkb", dim="n=1:4", self_test=x, subgroup_size=0)
    assert "self-test   yes" in call("vkc", "inspect", tmp_path / "model.vkb", "--summary")


@pytest.mark.full
def test_tune_takes_onnx(tmp_path):
    path, tuning = save(linear(), tmp_path), tmp_path / "tuning.json"
    call("vkc", "tune", path, "--dim=n=4", "-o", tuning)
    check(path, {"x": floats(4, 64)}, dim="n=4", tuning=tuning, tolerance=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Constant folding")
def test_an_assignment_to_slices_needs_no_indices(tmp_path):
    class Assign(torch.nn.Module):
        def forward(self, x):
            y = x * 2
            y[:, -1] = 7
            y[:, 1:5:2] = x[:, :2]
            return y

    path = tmp_path / "model.onnx"
    for axes, flags in [({}, {}), ({"x": {0: "rows"}}, {"dim": ["rows=1:4"]})]:
        options = {"input_names": ["x"], "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(Assign(), (torch.zeros(3, 6, 2),), path, **options)
        runs = [{"x": floats(rows, 6, 2)} for rows in ([1, 4] if axes else [3])]
        assert len(check(path, *runs, **flags)["dispatches"]) <= 2


def test_a_spelled_out_norm_over_a_dynamic_length_is_one_dispatch(tmp_path):
    model = model_from(
        """g (float[1, 3, length] x) => (float[?, ?, ?] y) {
            mean = ReduceMean(x, last)
            centered = Sub(x, mean)
            square = Mul(centered, centered)
            variance = ReduceMean(square, last)
            shifted = Add(variance, epsilon)
            deviation = Sqrt(shifted)
            y = Div(centered, deviation)
        }""",
        last=ints(2),
        epsilon=np.float32(1e-3),
    )
    runs = [{"x": floats(1, 3, length)} for length in (1, 7, 300)]
    assert len(check(save(model, tmp_path), *runs, dim=["length=1:300"])["dispatches"]) == 1
