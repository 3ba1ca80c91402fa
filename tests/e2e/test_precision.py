"""Plain --precision fp16 keeps in fp32 what halves would ruin, and nothing else."""

import copy
import re
import subprocess

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from e2e.harness import (
    RELATIVE_L2,
    Case,
    Together,
    as_array,
    eager,
    exported,
    load,
    relative_l2,
)
from vkc._cli import run_cli

R, U = torch.randn, torch.rand


def faults_of(actual, expected, label):
    for i, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if not wanted.is_floating_point():
            if (got != as_array(wanted)).any():
                yield f"{label}, output {i} differs"
        elif not (error := relative_l2(got, wanted)) <= RELATIVE_L2["fp16"]:
            yield f"{label}, output {i}: relative error {error:.2g}"


def check_in_halves(cases, calls=1):
    """Without fusion each value is stored, so none is saved by staying in a register."""
    together = Together(list(cases.values()))
    expected = {}
    for name, case in copy.deepcopy(cases).items():
        expected[name] = [eager(case, case.inputs) for _ in range(calls)][-1]
    faults = []
    with exported(together, together.inputs) as graph:
        for no_fuse in False, True:
            model = load(graph, precision="fp16", no_fuse=no_fuse, target="portable")
            actual = iter([model(*together.inputs) for _ in range(calls)][-1])
            for name, wanted in expected.items():
                faults += faults_of([next(actual) for _ in wanted], wanted, f"{name} ({no_fuse=})")
    assert not faults, "\n".join(faults)


def linear(inputs, outputs, gain=1.0):
    layer = nn.Linear(inputs, outputs, bias=False)
    layer.weight.data *= gain
    return layer


def batch_norm(channels, weight, variance):
    norm = nn.BatchNorm2d(channels)
    norm.weight.data[:], norm.running_var[:] = torch.tensor(weight), variance
    return norm


def residual_blocks(up, down, x):
    for _ in range(3):
        x = x + down(up(F.layer_norm(x, (16,))).relu())
    return F.layer_norm(x, (16,))


def test_values_beyond_the_range_of_halves():
    check_in_halves(
        {
            "loud residual stream": Case(
                residual_blocks, R(3, 16), layers=[linear(16, 24), linear(24, 16, 1e6)]
            ),
            "loud gate": Case(
                lambda a, b, c, x: c(a(x) * b(x)) * 1e-6,
                R(3, 16),
                layers=[linear(16, 8, 1e3), linear(16, 8, 1e3), linear(8, 4)],
            ),
            "loud input": Case(
                lambda a, x: a(x).sigmoid(), R(3, 16) * 1e6, layers=[linear(16, 8, 1e-6)]
            ),
            "loud keys": Case(
                lambda q, k: F.scaled_dot_product_attention(q * 1e-3, k * 1e3, k * 1e3),
                R(1, 2, 5, 8) / 100,
                R(1, 2, 5, 8) * 100,
            ),
            "quiet activations": Case(
                lambda a, b, x: F.rms_norm(b(a(x * 1e-4)), (8,), eps=1e-30),
                R(3, 16),
                layers=[linear(16, 16, 1e-2), linear(16, 8, 1e-2)],
            ),
            "quiet spectrum under a logarithm": Case(
                lambda bank, x: F.linear(x * x, bank.weight.abs()).clamp(min=1e-12).log(),
                R(6, 16) * torch.logspace(0, -5, 6)[:, None],
                layers=[linear(16, 8)],
            ),
            "quiet rows under a norm": Case(
                lambda a, x: F.rms_norm(a(x * 2), (8,), eps=1e-20),
                R(6, 8) * torch.logspace(0, -8, 6)[:, None],
                layers=[linear(8, 8)],
            ),
            "small scale after a convolution": Case(
                lambda conv, norm, x: norm(conv(x)),
                R(1, 4, 6, 6) * 500,
                layers=[nn.Conv2d(4, 4, 3, bias=False), batch_norm(4, [1.0] * 4, 1e12)],
            ),
            "small scale of one channel": Case(
                lambda conv, norm, x: norm(conv(x)).split(2, 1)[1] * 1e3,
                R(1, 4, 6, 6) * 100,
                layers=[nn.Conv2d(4, 4, 3, bias=False), batch_norm(4, [1.0, 1.0, 1e-6, 1e-6], 1.0)],
            ),
        }
    )


def box_sizes(boxes, labels):
    moved = boxes + labels[:, None] * (boxes.max() + 1)
    return (moved[:, 2:] - moved[:, :2]).prod(-1)


def test_integers_and_near_neighbours():
    corners = U(20, 2) * 60
    boxes = torch.cat([corners, corners + 2 + U(20, 2) * 5], 1)
    check_in_halves(
        {
            "offsets of boxes": Case(box_sizes, boxes, torch.arange(20) * 4),
            "positions": Case(lambda p: (p.float() + 1) % 7, torch.arange(3000, 3020)),
            "positions given as floats": Case(lambda p: (p * 2).long(), torch.arange(3001.0, 3020)),
            "angles": Case(lambda t, rate: torch.sin(t[:, None] * rate), U(6) * 900, U(5) + 1),
            "counts": Case(lambda x: ((x > 0).float().cumsum(0) + 1) % 2, R(6000)),
            "difference of neighbours": Case(lambda x: (x * 3).diff(), 200 + R(40)),
            "edges of a bright image": Case(
                lambda x: F.conv1d(x * 3, torch.tensor([[[1.0, -1]], [[-1, 1]]])), 200 + R(1, 1, 40)
            ),
            "norm of a large mean": Case(lambda x: F.layer_norm(x + 300, (16,)), R(3, 16)),
            "softmax of large scores": Case(lambda x: (x + 300).softmax(-1), R(3, 16)),
            "sampling at a learnt flow": Case(
                lambda a, image, x: F.grid_sample(image, a(x).tanh(), align_corners=False),
                R(1, 2, 300, 300),
                R(1, 4, 4, 8).half().float(),
                layers=[linear(8, 2, 0.5).half().float()],
            ),
            "a steep function": Case(lambda x: (1 - x * 1e-4).acos(), U(5, 8)),
            "ranks": Case(lambda x: (x * 3).argsort(), 1 + torch.randperm(30) * 1e-4),
        }
    )


def test_scatters_and_scans_keep_their_totals():
    x, index = 1 + U(9000, 2), torch.randint(3, (9000,))
    wide = index[:, None].expand(-1, 2).contiguous()
    check_in_halves(
        {
            "index_add": Case(lambda x, i: x.new_zeros(3, 2).index_add(0, i, x), x, index),
            "onto a layer": Case(
                lambda a, x, i: a(x[:3]).scatter_add(0, i, x), x, wide, layers=[linear(2, 2)]
            ),
            "index_put": Case(
                lambda x, i: (x[:3] * 2).index_put((i,), x, accumulate=True), x, index
            ),
            "means": Case(lambda x, i: (x[:3] * 2).scatter_reduce(0, i, x, "mean"), x, wide),
            "moving sum": Case(lambda x: x.cumsum(0)[4:] - x.cumsum(0)[:-4], x),
        }
    )


def test_a_model_in_halves_accumulates_a_scatter_in_fp32():
    case = Case(
        lambda x, i: x.new_zeros(2).index_add(0, i, x),
        torch.ones(6000).half(),
        torch.arange(6000) % 2,
    )
    with exported(case, case.inputs) as graph:
        assert load(graph)(*case.inputs)[0].tolist() == [3000, 3000]


class Buffers(nn.Module):
    def __init__(self, **tensors):
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)


def count(s, x):
    return s.total.add_(x) * 2


def average(s, x):
    return s.mean.lerp_(x, 1e-4) - 1


def leapfrog(s, x):
    """Neither state reads itself."""
    a = s.b + x
    s.b.copy_(s.a)
    s.a.copy_(a)
    return a * 1


def rotate(s, x):
    return s.phase.copy_(s.phase @ s.turn + x) * 1


def test_state_that_feeds_itself():
    turn = torch.linalg.matrix_exp(torch.tensor([[0, 0.9], [-0.9, 0]]))
    check_in_halves(
        {
            "counter": Case(count, torch.full((3,), 321.0), layers=[Buffers(total=torch.zeros(3))]),
            "average": Case(average, torch.full((3,), 2.0), layers=[Buffers(mean=torch.ones(3))]),
            "two states": Case(
                leapfrog,
                torch.full((3,), 0.1),
                layers=[Buffers(a=torch.full((3,), 250.0), b=torch.full((3,), 250.0))],
            ),
            "oscillator": Case(
                rotate, torch.zeros(2, 2), layers=[Buffers(phase=torch.eye(2), turn=turn)]
            ),
        },
        calls=250,
    )


def optimised(graph, *flags):
    return run_cli(
        "opt", str(graph), "--passes=all", "--precision=fp16", "--max-elements=0", *flags
    )


def state_types(graph, *flags):
    return dict(re.findall(r'^state @"?([\w.]+)"? (\w+)', optimised(graph, *flags), re.MULTILINE))


class Memories(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.cell = nn.Linear(8, 8), nn.GRUCell(8, 8)
        for name in "cache", "window", "loud":
            self.register_buffer(name, torch.zeros(6, 8))
        self.register_buffer("stacked", torch.zeros(2, 1, 1, 6, 8))
        self.register_buffer("hidden", torch.zeros(1, 8))

    def forward(self, x, position):
        self.cache[position] = self.project(x)
        self.loud[position] = x * 1e6
        self.window.copy_(torch.cat([self.window[1:], x * 2]))
        self.hidden.copy_(self.cell(x, self.hidden))
        for layer in range(2):
            self.stacked[layer, :, :, position] = self.project(x)
            keys = self.stacked[layer]
            x = F.scaled_dot_product_attention(x[None, None], keys, keys)[0, 0]
        return x, self.cache.sum(0), self.window.sum(0), self.loud.sum(0)


def test_caches_stay_in_halves_unless_they_are_named():
    with exported(Memories().eval(), (R(1, 8), torch.tensor([2]))) as graph:
        halves = {"cache": "f16", "window": "f16", "stacked": "f16", "hidden": "f32", "loud": "f32"}
        assert state_types(graph) == halves
        assert state_types(graph, "--keep-fp32=cache,win*") == halves | {
            "cache": "f32",
            "window": "f32",
        }


def test_outliers_and_residual_streams_get_more_headroom():
    spiky, even = R(4, 64), R(4, 64)
    spiky[0, 0] = 400
    case = Case(
        lambda loud, x, y: (F.rms_norm(x * 2, (64,)), F.rms_norm(y * 2 + loud(y.tanh()), (64,))),
        spiky,
        even,
        layers=[linear(64, 64, 1e4)],
    )
    louder = spiky * 100, even * 1e5
    with exported(case, case.inputs) as graph:
        actual = load(graph, precision="fp16", no_fuse=True, target="portable")(*louder)
    assert not list(faults_of(actual, eager(case, louder), "louder inputs"))


def test_a_sum_may_outgrow_its_example():
    case = Case(lambda x: (x.mT @ x).flip(0) * 2, 3 + U(4, 3))
    x = 3 + U(8000, 3)
    with exported(case, case.inputs, (({0: Dim("rows", max=8000)},),)) as graph:
        actual = load(graph, precision="fp16", no_fuse=True)(x)
    assert not list(faults_of(actual, eager(case, (x,)), "Gram matrix"))


def compile_command(graph, *flags):
    arguments = ["vkc", "compile", graph, "-o", graph.with_suffix(".vkb"), "--target=portable"]
    return subprocess.run([*arguments, *flags], capture_output=True, text=True, check=False)


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)


def test_one_line_says_what_was_kept():
    layers = nn.Sequential(linear(8, 8), linear(8, 8, 1e3), linear(8, 8, 1e3), nn.LayerNorm(8))
    with exported(Wrapper(layers).eval(), (R(3, 8),)) as graph:
        done = compile_command(graph, "--precision=fp16", "--target=mali")
        assert done.stderr == "vkc: note: kept 1 tensor in fp32: 1 that could overflow (model.2)\n"
        assert compile_command(graph).stderr == ""


def test_keep_fp32_takes_the_names_of_a_wrapped_model():
    model = nn.Sequential()
    for name in "first", "second", "lm_head":
        model.add_module(name, linear(8, 8))
    with exported(Wrapper(model).eval(), (R(3, 8),)) as graph:

        def kept_weights(pattern):
            return optimised(graph, f"--keep-fp32={pattern}").count("constant f32")

        assert [kept_weights(x) for x in ("lm_head", "model.lm_head", "*d", "*")] == [1, 1, 2, 3]
        done = compile_command(graph, "--precision=fp16", "--keep-fp32=lm_haed")
        assert done.returncode == 0
        assert re.match(r"vkc: warning: .*lm_haed.* the nearest are model\.lm_head", done.stderr)


def ordinary_models():
    import transformers

    blocks = [
        layer
        for groups in (1, 8, 1)
        for layer in (nn.Conv2d(8, 8, 3, padding=1, groups=groups), nn.BatchNorm2d(8), nn.SiLU())
    ]
    config = transformers.BertConfig(
        vocab_size=50,
        hidden_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=256,
    )
    return Together(
        [
            Case(lambda net, x: net(x), R(1, 8, 9, 9), layers=[nn.Sequential(*blocks)]),
            Case(
                lambda bert, ids: bert(ids).last_hidden_state,
                torch.randint(50, (1, 9)),
                layers=[transformers.BertModel(config, add_pooling_layer=False)],
            ),
        ]
    )


def test_ordinary_models_keep_nothing_and_multiply_in_halves():
    models = ordinary_models()
    with exported(models, models.inputs) as graph:
        assert compile_command(graph, "--precision=fp16").stderr == ""
        layers = re.findall(r"= (?:contract|attention) .*", optimised(graph))
        assert len(layers) >= 8
        assert [layer for layer in layers if "fits_halves" not in layer] == []
        quantised = ["--precision=fp16", "--quantize=dq8q4", "--target=nvidia"]
        (only_note,) = subprocess.run(
            ["vkc", "opt", graph, "--passes=all", *quantised], capture_output=True, check=True
        ).stderr.splitlines()
        assert only_note.startswith(b"vkc: note: left 4 tensors of 10 KiB unquantised")
        assert "fits_halves" not in optimised(graph, "--no-fp16-arithmetic")
        assert "fits_halves" not in optimised(graph, "--keep-fp32=cases")


def test_what_vanishes_beside_a_large_term_stays_in_halves():
    case = Case(
        lambda a, b, x: x + b(a(x * 1e-6)), R(3, 16), layers=[linear(16, 16), linear(16, 16)]
    )
    with exported(case, case.inputs) as graph:
        assert optimised(graph).count("fits_halves") == 2


def test_only_the_last_layers_of_a_deep_model_multiply_in_halves(tmp_path):
    seen = "{values=(4, 1, 1, 0.01, 1)}"
    layers = [
        f"%x{i + 1} = contract f32[4, 8] over [8] (%x{i}[d0, d2], %w[d1, d2]) {seen}"
        for i in range(100)
    ]
    lines = [f"%x0 = input f32[4, 8] {seen}", "%w = constant f32[8, 8] random(1)", *layers]
    (tmp_path / "deep.vkir").write_text("\n".join([*lines, "output %x100"]))
    found = re.findall(r"= contract .*", optimised(tmp_path / "deep.vkir"))
    assert ["fits_halves" in layer for layer in found] == [False] * 4 + [True] * 96
