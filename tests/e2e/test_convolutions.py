"""The ways in which a phone multiplies: in halves, by Winograd's algorithm, and in bytes."""

import json

import pytest
import torch
from torch import nn
from torch.export import Dim
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86
from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

from e2e.harness import (
    FP16,
    FP32,
    Case,
    Together,
    assert_matches,
    dispatches,
    eager,
    exported,
    load,
    relative_l2,
)
from this_gpu import native_with_dot_products


def kernels(graph):
    return [dispatch["notes"]["configuration"].split()[:2] for dispatch in dispatches(graph)]


def layer_case(layer, *shape):
    return Case(lambda layer, x: layer(x).relu() + 1, torch.randn(shape), layers=(layer,))


@pytest.fixture(scope="module")
def free_dispatches(tmp_path_factory):
    """A GPU on which only arithmetic takes time, so that Winograd pays for small layers too."""
    path = tmp_path_factory.mktemp("target") / "free.json"
    costs = {"dispatch_microseconds": 1e-6, "bytes_per_microsecond": 1e12}
    path.write_text(
        json.dumps(
            {"features": {"float16": True}, "preferences": {"busy_invocations": 64}, "costs": costs}
        )
    )
    return path


def test_products_are_in_halves_unless_that_is_turned_off():
    torch.manual_seed(0)
    model = Together(
        [
            layer_case(nn.Linear(200, 24), 9, 200),
            layer_case(nn.Conv2d(8, 8, 5, padding=2, groups=8), 1, 8, 9, 10),
        ]
    )
    expected = eager(model, model.inputs)
    with exported(model, model.inputs) as graph:
        assert_matches(load(graph, precision="fp16")(*model.inputs), expected, FP16)
        assert ["matmul", "f16"] in kernels(graph)
        assert ["window", "f16"] in kernels(graph)
        assert_matches(
            load(graph, precision="fp16", no_fp16_arithmetic=True)(*model.inputs), expected, FP16
        )
        assert all(arithmetic == "f32" for _, arithmetic in kernels(graph))


def test_a_long_sum_of_halves_loses_no_small_term():
    # Summed in halves alone, this would stop growing at half of its size.
    layer = nn.Linear(8192, 64, bias=False)
    layer.weight.data[:] = torch.linspace(-1, 1, 64)[:, None]
    x = torch.rand(64, 8192, generator=torch.Generator().manual_seed(0)) / 2
    with exported(layer, (x,)) as graph:
        assert_matches(load(graph, precision="fp16")(x), eager(layer, (x,)), FP16)
        assert ["matmul", "f16"] in kernels(graph)


def test_nan_passes_through_a_relu_of_halves():
    torch.manual_seed(0)
    case = Case(
        lambda layer, x: layer(x).clamp(0, 6), torch.randn(5, 64), layers=(nn.Linear(64, 8),)
    )
    x = case.inputs[0].clone()
    x[2, 7] = torch.nan
    with exported(case, case.inputs) as graph:
        assert_matches(load(graph, precision="fp16")(x), eager(case, (x,)), FP16)


@pytest.mark.parametrize(
    ("precision", "tolerance", "storage"), [("fp32", FP32, "buffer"), ("fp16", FP16, "texture")]
)
def test_winograd_at_any_size_and_padding(precision, tolerance, storage, free_dispatches):
    torch.manual_seed(0)
    layers = (nn.Conv2d(48, 50, 3, padding=1), nn.Conv2d(50, 48, 3, padding=(0, 2)))
    case = Case(lambda a, b, x: b(a(x).relu()).sigmoid(), torch.randn(2, 48, 9, 10), layers=layers)
    sizes = {"inputs": ({2: Dim("height", min=4, max=16), 3: Dim("width", min=2, max=16)},)}
    with exported(case, case.inputs, sizes) as graph:
        run = load(graph, precision=precision, storage=storage, target=free_dispatches)
        assert sum(family == "map" for family, _ in kernels(graph)) >= 4
        for height, width in [(16, 16), (4, 2), (7, 5), (8, 11)]:
            x = torch.randn(2, 48, height, width)
            assert_matches(run(x), eager(case, (x,)), tolerance)


class Residual(nn.Module):
    """Each kind of window, and channels that are no whole number of words."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 14, 5, stride=2, padding=2)
        self.dilated = nn.Conv2d(14, 16, 3, padding=2, dilation=2)
        self.grouped = nn.Conv2d(16, 16, (1, 3), padding=(0, 1), groups=2)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.pointwise = nn.Conv2d(16, 8, 1)

    def forward(self, x):
        x = self.dilated(self.stem(x).relu()).relu()
        return self.pointwise(self.depthwise(x + self.grouped(x)))


QUANTIZERS = {
    "signed": lambda: xnnpack.XNNPACKQuantizer().set_global(
        xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    ),
    "unsigned": lambda: x86.X86InductorQuantizer().set_global(
        x86.get_default_x86_inductor_quantization_config()
    ),
}


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_pt2e_model_convolves_bytes(quantizer, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(1, 3, 14, 18)
    observed = quantize_pt2e.prepare_pt2e(
        torch.export.export(Residual().eval(), (x,)).module(), QUANTIZERS[quantizer]()
    )
    observed(x)
    model = quantize_pt2e.convert_pt2e(observed)
    with exported(torch.export.export(model, (x,)), None) as graph:
        # A sum that lands on a rounding step may fall to either side.
        assert relative_l2(load(graph, target="portable")(x)[0], model(x)) < 2e-3
        assert (
            relative_l2(load(graph, target=native_with_dot_products(tmp_path))(x)[0], model(x))
            < 2e-3
        )
        assert (
            sum(family in ("integer_matmul", "cooperative_matmul") for family, _ in kernels(graph))
            == 4
        )
