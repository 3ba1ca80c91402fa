"""`vkc verify` and `vkc eval`, as a user runs them."""

import subprocess

import numpy as np
import pytest
import torch

import vkc
from this_gpu import native_with_dot_products


def cli(*arguments):
    return subprocess.run(["vkc", *map(str, arguments)], capture_output=True, text=True)


class Loud(torch.nn.Module):
    """The activation between `up` and `down` is far beyond fp16, though no weight is."""

    def __init__(self):
        super().__init__()
        self.quiet = torch.nn.Linear(8, 8)
        self.up = torch.nn.Linear(8, 8)
        self.down = torch.nn.Linear(8, 8)
        self.up.weight.data *= 1e4

    def forward(self, x):
        return self.down(self.up(self.quiet(x).relu() * 1e3).relu()) * 1e-6


@pytest.fixture(scope="module")
def loud(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("loud")
    module, x = Loud().eval(), torch.randn(5, 8)
    # With its example, the compiler would see the overflow coming.
    program = torch.export.export(module, (x,))
    program.example_inputs = None
    vkc.export(program, None, folder / "model.fb")
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "expected.npy", module(x).detach().numpy())
    return folder


def test_eval_gives_pytorchs_answer(loud):
    done = cli("eval", loud / "model.fb", "-i", loud / "x.npy", "-o", loud / "out")
    assert done.returncode == 0, done.stderr
    actual = np.load(loud / "out" / "output0.npy")
    np.testing.assert_allclose(actual, np.load(loud / "expected.npy"), rtol=1e-5, atol=1e-6)


def test_a_right_model_passes_on_made_up_inputs(loud):
    done = cli("verify", loud / "model.fb", "--target", "portable")
    assert done.returncode == 0, done.stderr
    assert "all 3 nodes agree" in done.stdout


def test_an_overflow_is_named_and_its_remedy_works(loud):
    command = ["verify", loud / "model.fb", "-i", loud / "x.npy", "--precision", "fp16"]
    done = cli(*command)
    assert done.returncode == 1
    assert "overflows fp16" in done.stderr
    assert "test_verify.py:" in done.stderr
    assert "--keep-fp32 up" in done.stderr
    for remedy in ["--keep-fp32", "up"], ["--calibrate", loud / "x.npy"]:
        done = cli(*command, *remedy)
        assert done.returncode == 0, done.stderr


def verify_text(folder, text, *flags):
    (folder / "model.vkir").write_text(text)
    return cli("verify", folder / "model.vkir", "--precision=fp16", "--no-fuse", *flags)


def test_every_overflow_is_listed_in_one_run(tmp_path):
    text = """
        %x = input f32[4, 8]
        %large = map f32[4, 8] %x * 1000.0
        %first = map f32[4, 8] %large * %large
          from "first" "aten.mul.Tensor" "block.0" ""
        %tame = normalize f32[4, 8] standardize(%first) {axes=[1]}
        %second = map f32[4, 8] %tame * %large * 100.0
          from "second" "aten.mul.Tensor" "block.1" ""
        %y = normalize f32[4, 8] standardize(%second) {axes=[1]}
        output %y
    """
    np.save(tmp_path / "x.npy", np.eye(4, 8, dtype=np.float32))
    done = verify_text(tmp_path, text, "-i", tmp_path / "x.npy")
    assert done.returncode == 1
    assert done.stderr.count("overflows fp16") == 2
    assert "--keep-fp32 block.0,block.1" in done.stderr


def test_an_output_that_vanishes_is_a_fault(tmp_path):
    text = """
        %x = input f32[4, 8]
        %small = map f32[4, 8] %x * 0.0001
        %tiny = map f32[4, 8] %small * 0.0001
        %y = map f32[4, 8] %tiny * 2.0
        output %y
    """
    done = verify_text(tmp_path, text)
    assert done.returncode == 1
    assert "model.vkir:4) vanishes in fp16" in done.stderr


def test_a_stateful_method_is_repeated(tmp_path):
    text = """
        state @count i32[1]
        %x = input f32[4]
        %old = state i32[1] @count
        %new = map i32[1] %old + 1
        %scaled = map f32[4] (%x + 2.0) * to_float(%new[0]) * 1000.0
        %y = map f32[4] %scaled * 0.5
        update @count = %new
        output %y
    """
    done = verify_text(tmp_path, text, "--repeat=10")
    assert "agree with the CPU evaluator in 10 runs" in done.stdout, done.stderr
    done = verify_text(tmp_path, text, "--repeat=100")
    assert done.returncode == 1
    assert "model.vkir:6) overflows fp16" in done.stderr
    assert verify_text(tmp_path, text, "--repeat=0").returncode == 2


@pytest.mark.parametrize(("scheme", "target"), [("q4", "portable"), ("dq8q4", "native")])
def test_quantisation_that_was_asked_for_is_no_departure(scheme, target, tmp_path):
    (tmp_path / "model.vkir").write_text("""
        %x = input f32[1, 64]
        %w = constant f32[64, 64] random(1)
        %y = contract f32[1, 64] over [64] (%x[0, d2], %w[d1, d2])
        output %y
    """)
    if target == "native":
        target = native_with_dot_products(tmp_path)
    flags = ["--quantize", scheme, "--group-size", "32", "--target", target]
    assert "constant i4" in cli("opt", tmp_path / "model.vkir", "--passes=all", *flags).stdout
    done = cli("verify", tmp_path / "model.vkir", *flags)
    assert done.returncode == 0, done.stderr


def test_rounding_that_builds_up_is_traced(tmp_path):
    (tmp_path / "model.vkir").write_text("""
        %x = input f32[4, 8]
        %raised = map f32[4, 8] %x + 1000.0
        %lowered = map f32[4, 8] %raised - 1000.0
          from "lowered" "aten.sub.Tensor" "block.norm" "model.py:3"
        output %lowered
    """)
    done = cli("verify", tmp_path / "model.vkir", "--precision", "fp16", "--no-fuse")
    assert done.returncode == 1
    assert "rounding has built up by 'lowered'" in done.stderr
    assert "--keep-fp32 block.norm" in done.stderr


def test_an_input_of_the_wrong_shape_is_named(loud):
    np.save(loud / "short.npy", np.zeros((5, 7), np.float32))
    done = cli("verify", loud / "model.fb", "-i", loud / "short.npy")
    assert done.returncode == 1
    assert "input 'x' has the shape [5, 7], but must have [5, 8]" in done.stderr


def test_integers_are_judged_against_64_bits(tmp_path):
    class Total(torch.nn.Module):
        def forward(self, x):
            total = (x * x).sum()
            return total / 2, total // 3

    x = torch.full((40,), 10_000)
    vkc.export(Total().eval(), (x,), tmp_path / "model.fb")
    np.save(tmp_path / "fits.npy", x.numpy())
    np.save(tmp_path / "too_wide.npy", x.numpy() * 2)
    command = ["verify", tmp_path / "model.fb", "-i", tmp_path / "fits.npy"]
    done = cli(*command)
    assert done.returncode == 0, done.stderr
    done = cli(*command, "-i", tmp_path / "too_wide.npy")
    assert done.returncode == 1
    assert "in run 2, the bundle fails where the model does not" in done.stderr
