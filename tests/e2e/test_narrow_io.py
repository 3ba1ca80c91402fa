"""--narrow-io: bytes, bools, 16-bit integers and halves keep their size in the GPU's memory."""

import json

import numpy as np
import pytest
import torch

import vkc
from e2e.harness import Case, Together, assert_matches, eager, exported, load
from processes import call

TYPES = [torch.uint8, torch.int8, torch.int16, torch.bool, torch.float16]


def values(dtype, *shape):
    generator = torch.Generator().manual_seed(len(shape))
    if dtype == torch.float16:
        return torch.randn(shape, generator=generator).half()
    return (
        torch.randint(-(2**15), 2**15, shape, generator=generator).to(dtype)
        if dtype != torch.bool
        else torch.rand(shape, generator=generator) < 0.5
    )


def cases():
    for dtype in TYPES:
        yield Case(lambda x: x.transpose(0, 2).contiguous(), values(dtype, 3, 5, 7))
        yield Case(lambda x: x.float().flip(1) * 0.5, values(dtype, 2, 32))
    yield Case(lambda x: (x, x.amax(0), x[0, 0]), values(torch.uint8, 5, 9))
    yield Case(
        lambda x, w: x.float() @ w.float(), values(torch.uint8, 9, 16), values(torch.int8, 16, 8)
    )
    yield Case(lambda x: (x @ x.T, x.sum(1), x > 0), values(torch.float16, 7, 12))


def test_each_type_in_and_out_with_a_self_test(tmp_path):
    together = Together(list(cases()))
    expected = eager(together, together.inputs)
    files = [tmp_path / f"{i}.npy" for i in range(len(together.inputs))]
    for file, tensor in zip(files, together.inputs, strict=True):
        np.save(file, tensor.numpy())
    with exported(together, together.inputs) as graph:
        model = load(graph, narrow_io=True, target="portable", self_test=files)
        assert_matches(model(*together.inputs), expected)
        described = json.loads(call("vkc", "inspect", graph.with_suffix(".vkb"), "--json"))
        assert "agree" in call("vkc", "verify", graph, "--narrow-io", *(f"-i={f}" for f in files))
    assert described["version"] == 2


def compile_text(tmp_path, text, **flags):
    (tmp_path / "m.vkir").write_text(text)
    vkc.compile(tmp_path / "m.vkir", tmp_path / "m.vkb", narrow_io=True, target="portable", **flags)
    return vkc.load(tmp_path / "m.vkb")


def test_sizes_that_vary_and_wide_arrays(tmp_path):
    model = compile_text(
        tmp_path,
        """
        symbol s0 in [1, 9] {input=0, dim=1}
        symbol s1 in [0, 200] {input=1, element=1}
        %x = input i16[3, s0]
        %n = input u8[2]
        %h = input f16[2]
        %y = map i32[3, s0] %x + 1
        %z = map i32[s1] %n[0]
        output %y {as=i16}
        output %z {as=u8}
        output %h
        """,
    )
    for width, count in ((9, 200), (1, 0), (5, 131)):
        x = np.arange(3 * width).reshape(3, width) * 1000 - 9000
        y, z, h = model(x, np.array([7, count], np.uint8), np.array([0.1, -6e4]))
        assert y.dtype == np.int16 and (y == x + 1).all()
        assert z.tolist() == [7] * count
        assert h.tolist() == np.array([0.1, -6e4], np.float16).tolist()


def test_a_half_is_rounded_as_without_the_flag(tmp_path):
    model = compile_text(tmp_path, "%x = input f32[7]\n%y = map f32[7] %x\noutput %y {as=f16}")
    x = np.array([1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, -0.0, np.nan, -np.inf], np.float32)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(model(x)[0], x.astype(np.float16))


def test_the_flag_says_when_it_changes_nothing(tmp_path, capfd):
    compile_text(tmp_path, "%x = input f32[7]\noutput %x")
    assert "--narrow-io changes nothing" in capfd.readouterr().err
    assert json.loads(call("vkc", "inspect", tmp_path / "m.vkb", "--json"))["version"] == 1


@pytest.mark.full
@pytest.mark.parametrize("target", ["default", "adreno", "mali"])
def test_narrow_inputs_of_kernels_in_halves(target):
    together = Together(list(cases()))
    with exported(together, together.inputs) as graph:
        flags = {"target": target, "precision": "fp16"}
        narrow = load(graph, narrow_io=True, **flags)(*together.inputs)
        wide = load(graph, **flags)(*together.inputs)
    assert_matches(narrow, list(map(torch.from_numpy, wide)))
