"""bench/phones.py on Mesa's real compilers, with kernels whose work is known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from meter.gpus import GPUS

import vkc

pytestmark = pytest.mark.full

PHONES = Path(__file__).parents[2] / "bench" / "phones.py"
COUNTED = [name for name, gpu in GPUS.items() if gpu.read_code]
# Few of its outputs, and a long sum for each.
PRODUCT = """%x = input f32[64, 4096]
    %w = input f32[4096, 64]
    %y = contract f32[64, 64] over [4096] (%x[d0, d2], %w[d2, d1])
    output %y"""


def phones(*arguments):
    return subprocess.run([sys.executable, PHONES, *arguments], capture_output=True, text=True)


def total(model, gpu, *flags):
    done = phones(model, "--gpu", gpu, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)[0]["total"]


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text):
        (tmp_path / "model.vkir").write_text(text)
        vkc.compile(tmp_path / "model.vkir", tmp_path / "model.vkb", target="portable")
        return tmp_path / "model.vkb"

    return compile_text


@pytest.mark.parametrize("gpu", COUNTED)
def test_the_products_and_bytes_of_a_matmul_are_all_found(compiled, gpu):
    seen = total(compiled(PRODUCT), gpu)
    assert seen["multiply_adds"] == pytest.approx(64 * 64 * 4096, rel=0.05)
    assert seen["slots"] > seen["multiply_adds"]
    assert seen["loaded_bytes"] >= 2 * 64 * 4096 * 4
    assert seen["stored_bytes"] >= 64 * 64 * 4
    assert seen["assumptions"] == []


@pytest.mark.parametrize("gpu", ["g610", "a750"])
def test_a_trip_count_follows_a_dynamic_size(compiled, gpu):
    symbol = 'symbol s0 in [1, 4096] {name="n", input=0, dim=1}\n'
    bundle = compiled(symbol + PRODUCT.replace("4096", "s0"))
    for depth in (2048, 4096):
        seen = total(bundle, gpu, "--size", f"n={depth}")
        assert seen["multiply_adds"] == pytest.approx(64 * 64 * depth, rel=0.1)
    assert "n must be from 1 to 4096" in phones(bundle, "--gpu", gpu, "--size", "n=0").stderr


@pytest.mark.parametrize("gpu", ["g610", "a750"])
def test_causal_attention_does_about_half_of_the_work(compiled, gpu):
    def products(attributes):
        text = f"""%q = input f32[4, 512, 32]
            %y = attention f32[4, 512, 32] over [512, 32]
              (%q[d0, d1, d4], %q[d0, d3, d4], %q[d0, d3, d2], 0.0) {attributes}
            output %y"""
        return total(compiled(text), gpu)["multiply_adds"]

    whole = products("")
    assert 1 <= whole / (2 * 4 * 512 * 512 * 32) < 2
    assert 0.5 <= products("{visible=d1 + 1}") / whole < 0.8


@pytest.mark.parametrize("gpu", sorted(GPUS.keys() - COUNTED))
def test_a_driver_that_hides_its_code_gives_statistics(compiled, gpu):
    bundle = compiled(PRODUCT)
    assert "slots" not in total(bundle, gpu)
    assert "does not show its machine code" in phones(bundle, "--gpu", gpu, "--code", "0").stderr


@pytest.mark.parametrize("gpu", ["g610", "a750"])
def test_the_products_of_ncnn_are_all_found(tmp_path, gpu):
    param = tmp_path / "pointwise.param"
    param.write_text("7767517\n2 2\nInput x 0 1 x\nConvolution y 1 1 x y 0=64 1=1 6=16384\n")
    param.with_suffix(".bin").write_bytes(bytes(4 + 4 * 16384))
    seen = total(param, gpu, "--shape", "256", "32", "32")
    assert seen["multiply_adds"] == pytest.approx(16384 * 32 * 32, rel=0.1)
    assert seen["assumptions"] == []


def test_a_file_that_is_no_bundle_is_an_error(tmp_path):
    (tmp_path / "text.vkb").write_text("not a bundle" * 10)
    for path in (tmp_path / "text.vkb", tmp_path / "missing.vkb"):
        done = phones(path, "--gpu", "a750")
        assert done.returncode == 1
        assert "Traceback" not in done.stderr
