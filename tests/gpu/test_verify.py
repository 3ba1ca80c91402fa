"""`vkc verify` and `vkc eval`, as a user runs them."""

import subprocess

import numpy as np
import pytest
import torch

import vkc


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
    vkc.export(module, (x,), folder / "model.fb")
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
    done = cli(*command, "--keep-fp32", "up")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("scheme", "target"), [("q4", "portable"), ("dq8q4", "native")])
def test_quantisation_that_was_asked_for_is_no_departure(scheme, target, tmp_path):
    (tmp_path / "model.vkir").write_text("""
        %x = input f32[1, 64]
        %w = constant f32[64, 64] random(1)
        %y = contract f32[1, 64] over [64] (%x[0, d2], %w[d1, d2])
        output %y
    """)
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
