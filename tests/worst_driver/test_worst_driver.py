"""The layer has the faults that it names, and vkc's answers survive them."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision

import vkc
from e2e.harness import RELATIVE_L2, as_array, eager, exported, relative_l2
from e2e.zoo import settle_batch_norms

HERE = Path(__file__).parent
# The fields of a record of probe.comp.
FIELDS = """x packed converted stored  y quotient root inverse_root
    residue scaled_tiny unpacked_tiny half_product  maximum power overflow total""".split()  # noqa: SIM905


def on_worst_driver(*command):
    done = subprocess.run([HERE / "run", *command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def probe(tmp_path, monkeypatch):
    def run(faults):
        bundle = tmp_path / "probe.vkb"
        bundle.write_bytes(subprocess.check_output("vkc-write-probe"))
        monkeypatch.setenv("VKC_DRIVER_FAULTS", faults)
        on_worst_driver("vkc-run", "run", bundle, "--method", "width", "-o", tmp_path)
        records = np.load(tmp_path / "output0.npy").reshape(-1, len(FIELDS))[:128]
        return SimpleNamespace(**dict(zip(FIELDS, records.T, strict=True)))

    return run


def test_every_way_to_a_half_truncates(probe):
    seen = probe("truncation")
    with np.errstate(over="ignore"):
        nearest = seen.x.astype(np.float16)
    cut = np.where(abs(nearest) > abs(seen.x), np.nextafter(nearest, np.float16(0)), nearest)
    assert (cut != nearest).sum() > 40
    assert {0, 65504} < set(abs(cut))
    for halves in (seen.packed, seen.converted, seen.stored):
        np.testing.assert_array_equal(halves, cut)


def test_fma_rounds_its_product(probe):
    assert not probe("unfused").residue.any()


def test_quotients_and_roots_are_off_both_ways(probe):
    seen = probe("reciprocals")
    for actual, nearest in [(seen.quotient, 1169 / seen.y), (seen.root, np.sqrt(seen.y))]:
        assert set(actual.view(np.int32) - nearest.view(np.int32)) == {-2, 2}
    assert (seen.inverse_root != probe("").inverse_root).all()


def test_subnormals_are_flushed(probe):
    seen = probe("subnormals")
    assert not np.any([seen.scaled_tiny, seen.unpacked_tiny, seen.half_product])
    for halves in (seen.packed, seen.converted, seen.stored):
        np.testing.assert_array_equal(halves == 0, abs(seen.x) < 2**-14)


def test_only_plain_arithmetic_knows_infinity(probe):
    seen = probe("infinities")
    assert (seen.maximum > 1e4).all()
    assert (seen.power > 1e4).all()
    assert (seen.overflow == np.finfo(np.float32).max).all()
    assert np.isneginf(seen.total).all()


def test_with_no_faults_the_answers_are_right(probe):
    seen = probe("")
    np.testing.assert_array_equal(seen.maximum, seen.y)
    np.testing.assert_array_equal(seen.quotient, 1169 / seen.y)
    assert not seen.power.any()
    assert seen.unpacked_tiny.all()


def run_gpu_tests(pattern):
    report = on_worst_driver("vkc-gpu-tests", f"--gtest_filter={pattern}", "--gtest_brief=1")
    assert re.search(r"PASSED +\] [1-9]", report), f"{pattern} matches no test"


def test_kernels_that_mask_and_divide():
    kernels = ("attention", "normalize", "reduce", "elementwise")
    run_gpu_tests(":".join(f"Quick/Kernels.*/{name}__texture_width_fp16_*" for name in kernels))


@pytest.mark.full
def test_the_kernel_suite():
    run_gpu_tests("Quick/*")


def run_mobilenet_v2(side, storage, folder):
    """Gives its error. It does not load unless it passes its self-test."""
    torch.manual_seed(0)
    module, inputs = torchvision.models.mobilenet_v2().eval(), (torch.randn(1, 3, side, side),)
    settle_batch_norms(module, inputs)
    image, bundle = folder / "image.npy", folder / "model.vkb"
    np.save(image, as_array(inputs[0]))
    with exported(module, inputs) as graph:
        vkc.compile(graph, bundle, precision="fp16", storage=storage, self_test=[image])
    on_worst_driver("vkc-run", "run", bundle, "-i", image, "-o", folder)
    return relative_l2(np.load(folder / "output0.npy"), *eager(module, inputs))


@pytest.mark.parametrize("storage", ["buffer", pytest.param("texture", marks=pytest.mark.full)])
def test_mobilenet_v2_passes_its_self_test(storage, tmp_path):
    # So small a picture averages few errors away, and truncated halves would fail the self-test.
    run_mobilenet_v2(64, storage, tmp_path)


@pytest.mark.full
def test_mobilenet_v2_matches_pytorch(tmp_path):
    assert run_mobilenet_v2(224, "auto", tmp_path) <= RELATIVE_L2["fp16"]
