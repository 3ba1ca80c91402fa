"""Where the evidence for precision comes from, and what is done with samples."""

import re
import struct

import numpy as np
import pytest
import torch
from torch import nn

import vkc
from e2e.harness import Case, eager, load, relative_l2
from e2e.test_precision import Buffers, compile_command, linear


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm = linear(8, 8, 100), nn.LayerNorm(8)
        self.eval()

    def forward(self, x, gain):
        return self.norm(self.up(x * gain))


QUIET = torch.linspace(-1, 1, 24).reshape(3, 8), torch.tensor(1.0)
LOUD = QUIET[0].flip(0) * 1e4, torch.tensor(3.0)


def error_on_loud_inputs(module, graph, **flags):
    [actual] = load(graph, precision="fp16", target="portable", **flags)(*LOUD)
    return np.nan_to_num(relative_l2(actual, eager(module, LOUD)[0]), nan=1)


def save(folder, name, tensors):
    paths = [folder / f"{name}{i}.npy" for i in range(len(tensors))]
    for path, tensor in zip(paths, tensors, strict=True):
        np.save(path, tensor.numpy())
    return paths


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """A module, and its file without statistics."""
    torch.manual_seed(0)
    module, graph = Layers(), tmp_path_factory.mktemp("unseen") / "model.fb"
    program = torch.export.export(module, QUIET)
    program.example_inputs = None
    vkc.export(program, None, graph)
    return module, graph


def test_calibration_adds_to_the_example(tmp_path):
    module, graph = Layers(), tmp_path / "model.fb"
    program = torch.export.export(module, QUIET)
    vkc.export(program, None, graph)
    assert error_on_loud_inputs(module, graph) > 0.1
    by_name = {"gain": LOUD[1], "x": LOUD[0].double().numpy()}
    for calibration in [QUIET, LOUD], iter([by_name]), {"forward": [LOUD]}:
        vkc.export(program, None, graph, calibration=calibration)
        assert error_on_loud_inputs(module, graph) < 1e-2


def test_a_saved_program_has_its_example(tmp_path):
    module, saved = Layers(), tmp_path / "model.pt2"
    torch.export.save(torch.export.export(module, LOUD), saved)
    vkc.export(saved, None, tmp_path / "model.fb")
    assert error_on_loud_inputs(module, tmp_path / "model.fb") < 1e-2

    before = saved.read_bytes()
    (tmp_path / "link").symlink_to(saved)
    for model, path in (saved, saved), (str(saved), tmp_path / "link"), ({"a": saved}, saved):
        with pytest.raises(vkc.Error, match="is the program that is being exported"):
            vkc.export(model, None, path)
    assert saved.read_bytes() == before


def test_samples_that_do_not_fit_are_named(tmp_path):
    program = torch.export.export(Layers(), QUIET)
    for calibration, message in [
        (QUIET[0], "must be a list of samples"),
        (dict(zip(("x", "gain"), QUIET, strict=True)), "must be a list of samples"),
        ([QUIET, QUIET[:1]], r"calibration\[1\] .* its inputs are x, gain"),
        ([(torch.ones(3, 7), QUIET[1])], r"'x' is torch.float32 \[3, 7\], but must be .* \[3, 8\]"),
        ([(QUIET[0], None)], "'gain' must be a tensor"),
    ]:
        with pytest.raises(vkc.Error, match=message):
            vkc.export(program, None, tmp_path / "model.fb", calibration=calibration)
    assert list(tmp_path.iterdir()) == []


def test_exporting_leaves_no_trace_of_the_samples(tmp_path):
    secret = 1234.5677
    case = Case(
        lambda s, x: s.total.add_(x) * 2,
        torch.tensor([secret]),
        layers=[Buffers(total=torch.ones(1))],
    )
    seed = torch.get_rng_state()
    vkc.export(case, case.inputs, tmp_path / "model.fb")
    assert struct.pack("<f", secret) not in (tmp_path / "model.fb").read_bytes()
    assert case.layers[0].total.item() == 1
    assert torch.equal(torch.get_rng_state(), seed)


def test_a_model_without_evidence_says_so_and_takes_files(unseen, tmp_path):
    module, graph = unseen
    done = compile_command(graph, "--precision=fp16")
    assert re.fullmatch(r"vkc: note: there is no evidence .*--calibrate.*\n", done.stderr)
    files = save(tmp_path, "quiet", QUIET) + save(tmp_path, "loud", LOUD)
    assert error_on_loud_inputs(module, graph, calibrate=files) < 1e-2

    done = compile_command(
        graph, "--calibrate", f"forward:{files[2]}", files[3], "--precision=fp16"
    )
    assert re.fullmatch(r"vkc: note: kept .* that could overflow \(up\).*\n", done.stderr)
    done = compile_command(graph, "--precision=fp16", "--calibrate", *files[:3])
    assert done.returncode == 1
    assert "--calibrate: sample 2: input 'gain' is missing" in done.stderr
    assert "changes nothing" in compile_command(graph, "--calibrate", *files).stderr


def test_the_self_test_stores_no_ruined_answer(unseen, tmp_path):
    graph = tmp_path / "model.fb"
    graph.write_bytes(unseen[1].read_bytes())
    files = save(tmp_path, "loud", LOUD)
    done = compile_command(graph, "--precision=fp16", "--self-test", *files)
    assert done.returncode == 1
    assert re.search(r"fp16 ruins output 'output0'.* overflows fp16", done.stderr, re.DOTALL)
    assert not graph.with_suffix(".vkb").exists()
    done = compile_command(graph, "--precision=fp16", "--self-test", *files, "--calibrate", *files)
    assert done.returncode == 0, done.stderr


def since_last(s, t):
    gap = t - s.last
    s.last.copy_(t)
    return gap


def test_float64_inputs_are_refused_only_where_their_digits_matter(tmp_path):
    graph, seconds = tmp_path / "model.fb", torch.arange(8, dtype=torch.float64) * 0.3
    times, last = 1.7e9 + seconds, Buffers(last=torch.zeros(8, dtype=torch.float64))
    for case, calibration in [
        (Case(torch.diff, times), None),
        (Case(torch.diff, seconds), [times]),
        (Case(lambda t: (t.flip(0)).argmin(), times), None),
        (Case(lambda x: x.log(), seconds + 1e300), None),
        (Case(since_last, times, layers=[last]), [times + 1]),
    ]:
        with pytest.raises(vkc.Error, match=r"float64 input 'inputs_0' as float32"):
            vkc.export(case, case.inputs, graph, calibration=calibration)

    harmless = Case(lambda t: (t / 86400, (t - t).sum()), times)
    vkc.export(harmless, harmless.inputs, graph)
    assert relative_l2(load(graph)(times)[0], times / 86400) < 1e-6

    vkc.export(Case(torch.diff), (seconds,), graph)
    assert compile_command(graph, "--calibrate", *save(tmp_path, "s", [seconds])).returncode == 0
    done = compile_command(graph, "--calibrate", *save(tmp_path, "t", [times]))
    assert done.returncode == 1
    assert "float64 input 'inputs_0' as float32" in done.stderr
