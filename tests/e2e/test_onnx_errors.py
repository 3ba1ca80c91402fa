"""An ONNX file that cannot be compiled gets a quick message with the cause and the way out."""

import numpy as np
import onnx
import pytest

from e2e.onnx_harness import floats, model_from, save
from processes import call

RELU = "g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"


def refusal(path, *flags, status=1):
    bundle = path.with_suffix(".vkb")
    message = call("vkc", "compile", path, "-o", bundle, *flags, status=status, timeout=60)
    assert not bundle.exists()
    return message


def test_every_unsupported_node_is_listed(tmp_path):
    model = model_from(
        """g (float[4] x) => (float[4] y, float[4] z) {
            [first] a = custom.Warp(x)
            [fine] b = Relu(a)
            [behind] d = TfIdfVectorizer(b)
            c = IsNaN(d)
            y = If(c) <then_branch = t () => (float[4] e) { [inner] e = local.Wrapper(d) },
                       else_branch = f () => (float[4] h) { h = Neg(d) }>
            [odd] z = Gelu<approximate = "guess">(x)
        }
        <domain: "local", opset_import: ["custom": 3]>
        Wrapper(v) => (w) { [deep] w = custom.Fold(v) }""",
        opset=20,
    )
    message = refusal(save(model, tmp_path))
    assert "cannot compile 4 nodes" in message
    for line in (
        "node 'first': custom.Warp (opset 1): this operator is not supported",
        "node 'behind': TfIdfVectorizer (opset 20)",
        "node 'deep': custom.Fold (opset 3)",
        "node 'odd': Gelu (opset 20): its approximate 'guess'",
    ):
        assert line in message


@pytest.mark.parametrize(
    ("text", "opset", "cause"),
    [
        ("g (float[4] x) => (float[4] y) { a = Add(x, y)\n y = Relu(a) }", 18, "has a cycle"),
        ("g (float[4] x) => (float[4] y) { y = Add(x, z) }", 18, "nothing gives 'z'"),
        ("g (float[4] x) => (float[4] y) { y = Abs(x)\n y = Neg(x) }", 18, "two tensors are named"),
        ("g (float[4] x) => (float[4] y) { y = Add(x, x) }", 6, "from opset 7 on"),
        ("g (float[4] x) => (float[4] y) { y = Abs(x) }", 99, "upgrade vkc"),
        ("g (uint32[4] x) => (uint32[4] y) { y = Abs(x) }", 18, "element type uint32"),
        ("g (float[4] x) => (int32[4] y) { y = Abs(x) }", 18, "declares it as int32"),
        ("g (float[65536, 65536] x) => (float[4] y) { y = Abs(x) }", 18, "2^31 elements"),
        ("g (float[4] x, int64[1] a) => (float y) { y = ReduceSum(x, a) }", 18, "--constant a="),
        (
            "g () => (float[?] y) <int64[2] s = {1000000, 1000000}> { y = ConstantOfShape(s) }",
            18,
            "2^31 elements",
        ),
        (
            """g (float[4] x) => (float[4] y) { y = local.F(x) }
            <domain: "local", opset_import: ["local": 1]> F(a) => (b) { b = local.F(a) }""",
            18,
            "local.F calls itself",
        ),
    ],
)
def test_bad_graphs(text, opset, cause, tmp_path):
    assert cause in refusal(save(model_from(text, opset), tmp_path))


def test_functions_that_inline_to_billions_of_nodes(tmp_path):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = f"g (float[4] x) => (float[4] y) {{ y = local.F40(x) }} {header} "
    text += "F0(a) => (b) { b = Abs(a) }"
    for i in range(40):
        text += f"{header} F{i + 1}(a) => (c) {{ b = local.F{i}(a)\n c = local.F{i}(b) }}"
    assert "more than 250000 nodes" in refusal(save(model_from(text), tmp_path))


def field(number, payload):
    size, prefix = len(payload), bytes([number << 3 | 2])
    while size > 127:
        size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
    return prefix + bytes([size]) + payload


def test_deep_nesting(tmp_path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "deep.onnx").write_bytes(b"\x08\x0a" + field(7, graph))
    assert "nest more than 48 deep" in refusal(tmp_path / "deep.onnx")


def weighted(**changes):
    model = model_from("g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=floats(4))
    weight = model.graph.initializer[0]
    if "location" in changes:
        weight.ClearField("raw_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in changes.items():
            weight.external_data.add(key=key, value=str(value))
    elif changes:
        weight.dims[:] = changes["dims"]
    return model.SerializeToString()


def test_a_file_that_is_cut_short(tmp_path):
    whole, path = weighted(), tmp_path / "model.onnx"
    for size in range(1, whole.index(b"\x42\x04\x0a\x00"), 7):
        path.write_bytes(whole[:size])
        assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dims": [2**40, 2**40]}, "2^31 elements"),
        ({"dims": [-4]}, "negative"),
        ({"dims": [2**30]}, "its shape needs 4294967296"),
        ({"dims": [2]}, "more elements than its shape"),
        ({"location": "absent.bin"}, "'absent.bin' is missing"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "{outside}"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "folder"}, "not a file"),
        ({"location": "w.bin", "offset": 8, "length": 16}, "cut short"),
        ({"location": "w.bin", "offset": 2**64 - 1, "length": 2}, "cut short"),
        ({"location": "w.bin", "length": "-1"}, "not a number of bytes"),
    ],
)
def test_bad_weights(changes, cause, tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    (folder / "folder").mkdir(parents=True)
    for file in (outside, folder / "w.bin"):
        file.write_bytes(bytes(16))
    (folder / "link.bin").symlink_to(outside)
    changes = {k: v.format(outside=outside) if k == "location" else v for k, v in changes.items()}
    (folder / "model.onnx").write_bytes(weighted(**changes))
    assert cause in refusal(folder / "model.onnx")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x14\0\0\0ORTM\0\0\0\0", ".ort format"),
        (b"<!DOCTYPE html><html>", "not in ONNX's binary format"),
    ],
)
def test_other_files_of_that_name(contents, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert cause in refusal(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--dim=n"], 2, "NAME=MIN:MAX"),
        (["--dim=n=5:2"], 2, "MIN is at most MAX"),
        (["--dim=n=1", "--dim=n=2"], 2, "given twice"),
        (["--dim=n=1", "--dim=m=2"], 1, "--dim m names no open dimension of the model; they are n"),
        (["--dim=n=1", "--dim=x:1=5"], 1, "the file fixes at 4"),
        (["--dynamic=0:0"], 1, "--dim"),
        (["--constant=x"], 2, "NAME=FILE.npy"),
        (["--constant=z={folder}/x.npy"], 1, "names no input; the model's are x"),
        (["--constant=x={folder}/absent.npy"], 1, "absent.npy"),
        (["--constant=x={folder}/x.npy"], 1, "size 3 along axis 1, but that input needs 4"),
    ],
)
def test_wrong_flags(flags, status, cause, tmp_path):
    np.save(tmp_path / "x.npy", floats(2, 3))
    flags = [flag.format(folder=tmp_path) for flag in flags]
    assert cause in refusal(save(model_from(RELU), tmp_path), *flags, status=status)
