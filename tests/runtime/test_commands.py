"""What sits on runtime-lite: vkc run, bench and device, vkc-run, vkc.load and C."""

import ctypes
import io
import json
import os
import re
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import vkc
from bundle_reader import read_programs
from processes import call
from vkc._native import library_path

ROOT = Path(__file__).resolve().parents[2]
MODEL = """
state @total f32[3] = [1.0, 2.0, 3.0]
method @forward {
  symbol s0 in [1, 8] {input=0, dim=0}
  %x = input f32[s0, 2, 3] {name="x"}
  %k = input i32[s0] {name="k"}
  %y = map f32[s0, 2, 3] %x * to_float(%k[d0])
  %p = normalize f32[s0, 2, 3] softmax(%y) {axes=[2]}
  %n = map i32[s0] %k + 1
    from "n" "aten.add.Tensor" "head.counter" "model.py:7"
  output %y {name="y"}
  output %n {name="n", as=i64}
  output %p {name="p"}
}
method @count {
  %step = input f32[3] {name="step"}
  %old = state f32[3] @total
  %new = map f32[3] %old + %step
  update @total = %new
  output %new {name="total"}
}
method @rows {
  %x = input f32[2, 1024]
  %p = normalize f32[2, 1024] softmax(%x) {axes=[1]}
  output %p
}
"""
X = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
K = np.array([2, -1, 0, 3], np.int32)
Y = X * K[:, None, None].astype(np.float32)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("runtime") / "model.vkir"
    path.write_text(MODEL)
    vkc.compile(path, path.with_suffix(".vkb"))
    return path


@pytest.fixture
def bundle(source, tmp_path, monkeypatch):
    """Also moves to a folder that holds x.npy and k.npy."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("k.npy", K)
    return source.with_suffix(".vkb")


def refusal(*arguments, **environment):
    """The one line that `vkc run` fails with."""
    (line,) = call("vkc", "run", *arguments, "-o", "out", status=1, **environment).splitlines()
    assert not Path("out").exists()
    return line


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_run_takes_inputs_by_position_and_name(bundle, program):
    call(program, "run", bundle, "-i", "k=k.npy", "-i", "x.npy", "-o", "a/b")
    np.testing.assert_array_equal(np.load("a/b/output0.npy"), Y, strict=True)
    np.testing.assert_array_equal(np.load("a/b/output1.npy"), K.astype(np.int64) + 1, strict=True)


@pytest.mark.parametrize(
    ("version", "order", "dtype"), [(1, "F", "<f4"), (2, "C", ">f4"), (3, "F", ">f8")]
)
def test_run_reads_npy_as_numpy_writes_it(bundle, version, order, dtype):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asarray(X, dtype, order), (version, 0))
    np.save("k.npy", K.astype(np.int64))
    call("vkc", "run", bundle, "-i", "x.npy", "-i", "k.npy", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output0.npy"), Y)


def saved(array, save=np.save):
    stream = io.BytesIO()
    save(stream, array)
    return stream.getvalue()


BAD_INPUTS = {
    "has type float32, but input 'k' takes int32": saved(K.astype(np.float32)),
    "has type uint16, but input 'k' takes int32": saved(K.astype(np.uint16)),
    "input 'k': element 0 is 2199023255552, which does not fit": saved(K.astype(np.int64) << 40),
    "input 'k' has shape [4, 1], but the model takes [1 to 8]": saved(K[:, None]),
    "dimension 0 must be 4 to agree with input 'x'": saved(K[:3]),
    "k.npy: the file is empty": b"",
    "k.npy: the .npy file is truncated": saved(K)[:-1],
    "k.npy: a zip archive": saved(K, np.savez),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_run_refuses_a_bad_input(bundle, message):
    Path("k.npy").write_bytes(BAD_INPUTS[message])
    assert message in refusal(bundle, "-i", "x.npy", "-i", "k.npy")


def test_run_refuses_the_wrong_inputs(bundle):
    assert "input 'k' is missing" in refusal(bundle, "-i", "x.npy")
    assert "no input 'z'" in refusal(bundle, "-i", "z=x.npy")
    assert "one input too many" in refusal(bundle, *["-i", "x.npy"] * 3)
    assert "the model has 'forward', 'count'" in refusal(bundle, "--method", "decode")


def test_run_refuses_a_bad_bundle(bundle):
    assert "bad.vkb: cannot open" in refusal("bad.vkb")
    for contents, message in (
        (b"", "the file is empty"),
        (bundle.read_bytes()[:-1], "the bundle is truncated"),
        (saved(X), "not a vkc bundle"),
    ):
        Path("bad.vkb").write_bytes(contents)
        assert f"bad.vkb: {message}" in refusal("bad.vkb")


def test_a_missing_driver_or_gpu_is_named(bundle):
    assert "no Vulkan driver" in refusal(bundle, VK_DRIVER_FILES="none.json")
    assert "no GPU matches '7'; the choices are 0 (" in refusal(bundle, "--device", "7")


def test_a_bundle_pinned_to_64_is_refused_with_the_range(source, bundle):
    vkc.compile(source, "pinned.vkb", subgroup_size=64)
    device = json.loads(call("vkc", "device", "--json"))["device"]
    sizes = f"{device['min_subgroup_size']} to {device['max_subgroup_size']}"
    assert f"subgroups of 64, and the GPU's range is {sizes}" in refusal("pinned.vkb")


def test_the_device_file_is_the_native_target(source, bundle):
    Path("gpu.json").write_text(call("vkc-run", "device", "--json"))
    vkc.compile(source, "file.vkb", target="gpu.json")
    vkc.compile(source, "native.vkb", target="native")
    assert Path("file.vkb").read_bytes() == Path("native.vkb").read_bytes()
    assert vkc.load("native.vkb").program_name.startswith("native/subgroup")


def test_emulated_dot_products_are_no_part_of_the_native_target():
    emulated = re.search("emulated, so not used +integer_dot_product", call("vkc", "device"))
    features = json.loads(call("vkc", "device", "--json"))["features"]
    assert features["integer_dot_product"] == (not emulated)


def test_every_part_has_one_version():
    runtime = ctypes.CDLL(str(library_path("vkc-runtime-lite")))
    runtime.vkc_version.restype = ctypes.c_char_p
    assert runtime.vkc_version().decode() == vkc.__version__
    assert vkc.__version__ in call("vkc", "--version").split()


def test_bench_profiles_each_dispatch(bundle):
    flags = ("--json", "--profile", "--poll", "--runs=3", "--trace=trace.json")
    result = json.loads(call("vkc", "bench", bundle, *flags))
    assert result["runs"] == 3
    assert 0 < result["min_ms"] <= result["median_ms"] and result["load_ms"] > 0
    (program,) = (each for each in read_programs(bundle) if each.name == result["program"])
    names = [dispatch.name for dispatch in program.schedules["forward"]]
    assert [dispatch["pipeline"] for dispatch in result["dispatches"]] == names
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == names


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_the_profile_sorts_by_time_and_says_where_a_dispatch_is_from(bundle, program):
    bench = (program, "bench", bundle, "--runs", "3", "--profile")
    rows = json.loads(call(*bench, "--sort", "time", "--json"))["dispatches"]
    times = [row["time_us"] for row in rows]
    assert times == sorted(times, reverse=True)
    assert sorted(row["index"] for row in rows) == list(range(len(rows)))
    assert [row["share"] for row in rows] == pytest.approx([time / sum(times) for time in times])
    assert ("head.counter", "i32[s0]") in [(r["module"], r["shape"]) for r in rows]
    assert re.search(r"\d% .* head\.counter +i32\[s0\] ", call(*bench))
    assert "size" in call(*bench, "--sort", "size", status=2)
    assert "--sort needs --profile" in call(*bench[:-1], "--sort", "time", status=2)


def test_bench_makes_up_inputs_of_every_type(tmp_path):
    types = {"f16": "f32", "f64": "f32", "bool": "bool", "u8": "i32", "i16": "i32", "i64": "i32"}
    lines = ["symbol s0 in [3, 9] {input=0, element=1}", "%n = input i32[2]"]
    lines += [f"%{given} = input {held}[5] {{as={given}}}" for given, held in types.items()]
    (tmp_path / "types.vkir").write_text("\n".join([*lines, "%y = map f32[s0] 1.0", "output %y"]))
    vkc.compile(tmp_path / "types.vkir", tmp_path / "types.vkb", target="portable")
    assert "median" in call("vkc-run", "bench", tmp_path / "types.vkb", "--runs", "1")


def test_the_profile_counts_only_the_rows_that_are_reached(tmp_path):
    source = tmp_path / "rows.vkir"
    source.write_text("""
        state @table f32[1000, 64]
        method @gather {
          %k = input i32[4]
          %table = state f32[1000, 64] @table
          %y = map f32[4, 64] %table[lookup(%k[d0], 1000), d1]
          output %y
        }
        method @scatter {
          %rows = input f32[4, 64]
          %old = state f32[1000, 64] @table
          %new = scatter f32[1000, 64] over [4, 64] (%old[d2, d3], %rows[d2, d3]) {unique}
          update @table = %new
        }
    """)
    vkc.compile(source, tmp_path / "rows.vkb", target="portable", subgroup_size=0)
    (program,) = read_programs(tmp_path / "rows.vkb")
    moved = {name: [d.bytes_moved for d in each] for name, each in program.schedules.items()}
    indices, rows = 4 * 4, 4 * 64 * 4
    assert moved == {"gather": [indices + 2 * rows], "scatter": [3 * rows]}


def test_python_takes_inputs_by_position_and_name(bundle):
    with vkc.load(bundle) as model:
        assert model.method_names == ["forward", "count", "rows"]
        assert model.output_names == ["y", "n", "p"]
        np.testing.assert_array_equal(model(np.asfortranarray(X), k=K.tolist())[0], Y)
        np.testing.assert_array_equal(model(k=K[::2], x=X[::2].astype(">f8"))[0], Y[::2])
        for inputs, named, message in (
            ((X,), {}, "input 'k' is missing"),
            ((X, K), {"x": X}, "input 'x' is given twice"),
            ((X, K, K), {}, "too many"),
            ((X, K.astype(np.uint32)), {}, "has type uint32, but the model takes int32"),
            ((X.astype(np.float64) * 1e300, K), {}, "does not fit 32 bits"),
        ):
            with pytest.raises(vkc.Error, match=message):
                model(*inputs, **named)
    with pytest.raises(vkc.Error, match="closed"):
        model(X, K)


def test_python_runs_without_torch(bundle):
    script = "import sys, vkc; m = vkc.load(sys.argv[1]); m([1., 1, 1], method='count'); "
    script += "print(m([1., 1, 1], method='count')[0], 'torch' in sys.modules)"
    path = os.pathsep.join(sys.path)
    assert call(sys.executable, "-c", script, bundle, PYTHONPATH=path) == "[3. 4. 5.] False\n"


def repair_checksum(contents):
    (size,) = struct.unpack_from("<Q", contents, len(contents) - 24)
    struct.pack_into("<I", contents, len(contents) - 8, zlib.crc32(contents[:size]))
    return contents


def test_the_self_test_passes_and_can_fail(source, bundle):
    call("vkc", "compile", source, "--self-test", "x.npy", "k.npy", "-o", "tested.vkb")
    np.testing.assert_array_equal(vkc.load("tested.vkb")(X, K)[0], Y)

    contents, wrong = Path("tested.vkb").read_bytes(), (Y + 1).tobytes()
    checksums = (struct.pack("<I", zlib.crc32(data)) for data in (Y.tobytes(), wrong))
    spoiled = bytearray(contents.replace(Y.tobytes(), wrong).replace(*checksums))
    Path("spoiled.vkb").write_bytes(repair_checksum(spoiled))
    with pytest.raises(vkc.Error, match="the self-test got output 'y' wrong"):
        vkc.load("spoiled.vkb")


def test_a_self_test_leaves_the_state_as_it_was(source, bundle):
    np.save("step.npy", np.ones(3))
    vkc.compile(source, "tested.vkb", self_test="step.npy", method="count", precision="fp16")
    assert vkc.load("tested.vkb")(np.zeros(3), method="count")[0].tolist() == [1, 2, 3]


def test_the_validation_layer_sees_a_missing_barrier(source, bundle, validation_log):
    vkc.compile(source, "racy.vkb", subgroup_size=0, no_fuse=True)
    contents = bytearray(Path("racy.vkb").read_bytes())
    for dispatch in read_programs("racy.vkb")[0].schedules["forward"]:
        if dispatch.barrier_before:
            contents[dispatch.barrier_position] = 0
    Path("racy.vkb").write_bytes(repair_checksum(contents))
    vkc.load("racy.vkb").close()
    assert "SYNC-HAZARD" in validation_log.take()


def test_the_c_example_runs_a_bundle(bundle):
    assert len((ROOT / "examples/run_bundle.c").read_text().splitlines()) < 80
    np.tile(X, (2, 1, 1)).tofile("x.bin")
    np.tile(K, 2).tofile("k.bin")
    lines = call("run_bundle", bundle, "x.bin", "k.bin").splitlines()
    assert lines[:2] == ["y, 48 of float32: 0 2 4 6 8 10 -6 -7", "n, 8 of int64:"]
