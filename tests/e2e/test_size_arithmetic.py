"""Formulas of sizes stay short however many layers they pass through, and never wrap."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import RELATIVE_L2, Case, assert_matches, build, eager, relative_l2


def same_by_ceiling(n, window, stride):
    return max((math.ceil(n / stride) - 1) * stride + window - n, 0)


def same_by_negation(n, window, stride):
    return max((-(-n // stride) - 1) * stride + window - n, 0)


def same_by_remainder(n, window, stride):
    return max(window - ((n - 1) % stride + 1), 0)


@pytest.mark.parametrize(
    "padding",
    [
        same_by_ceiling,
        *(
            pytest.param(each, marks=pytest.mark.full)
            for each in (same_by_negation, same_by_remainder)
        ),
    ],
)
def test_a_deep_stack_of_same_padding(padding):
    def body(*parts):
        *layers, x = parts
        for conv in layers:
            extra = [padding(n, conv.kernel_size[0], conv.stride[0]) for n in x.shape[:1:-1]]
            x = conv(F.pad(x, [side for e in extra for side in (e // 2, e - e // 2)]))
        return x

    windows = [(3, 2), (5, 2), (1, 2), (3, 1), (2, 3), (7, 2)]
    case = Case(body, layers=[nn.Conv2d(2, 2, window, stride) for window, stride in windows])
    image = {2: Dim("height", min=1, max=200), 3: Dim("width", min=1, max=200)}
    model = build(case, (torch.ones(1, 2, 37, 130),), ((image,),))
    for size in [(200, 199), (1, 1), (48, 49), (97, 2)]:
        x = torch.randn(1, 2, *size)
        assert_matches(model(x), eager(case, (x,)))


@pytest.mark.full
def test_windows_of_a_padded_image_through_many_stages():
    def body(x):
        for window in (4, 3, 4, 5, 4):
            height, width = x.shape
            x = F.pad(x, (0, (window - width % window) % window, 0, -height % window))
            rows, columns = x.shape[0] // window, x.shape[1] // window
            tiles = x.view(rows, window, columns, window).transpose(1, 2).reshape(-1, window**2)
            x = tiles.softmax(1).view(rows, columns, window, window).transpose(1, 2)
            x = x.reshape(rows * window, columns * window)[:height:2, :width:2] * 9
        return x

    case, image = Case(body), {0: Dim("height", min=1, max=99), 1: Dim("width", min=1, max=99)}
    model = build(case, (torch.ones(64, 70),), ((image,),))
    for size in [(99, 98), (1, 1), (64, 33)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))


def test_products_of_sizes_do_not_wrap():
    def body(x):
        n, m = x.shape
        return (
            x[0, 0] * (n * 48000 * 1000 / 22050),
            x[0, 0] + n**4 * m,
            x[0, 0] * (n * m * 100_000) ** 0.5,
            torch.arange(3) + n**4 * m // 999_983,
            torch.arange(3) + (n * 123_456_789) % 1000,
            torch.arange(3) + min(n * m * 10**6, 10**9),
            torch.arange(3) + math.ceil(n * 16_000_000 / 44100) + round(n * m / 8),
            x[0, 0] > n**4 - 2**33,
        )

    case = Case(body)
    model = build(case, (torch.ones(3, 4),), (({0: Dim("n", max=700), 1: Dim("m", max=50)},),))
    for size in [(700, 50), (2, 2), (301, 4), (303, 4)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))


def test_a_size_times_a_decimal_rounds_as_in_python():
    def body(x):
        n = x.shape[0]
        scaled = F.interpolate(x[None, None], scale_factor=1.5)
        return x[: math.floor(n * 0.8)], x + torch.sym_int(n * 0.7), x + math.ceil(n * 1.1), scaled

    case = Case(body)
    model = build(case, (torch.ones(20),), (({0: Dim("n", min=4, max=200)},),))
    for length in (4, 10, 50, 90, 170, 199):
        x = torch.randn(length)
        assert_matches(model(x), eager(case, (x,)))


def test_a_length_at_another_sample_rate():
    case = Case(lambda x: x[: x.shape[0] * 22051 // 44100].flip(0))
    model = build(case, (torch.ones(99),), (({0: Dim("samples", min=9, max=300_000)},),))
    for length in (300_000, 9, 176_399):
        x = torch.randn(length)
        assert_matches(model(x), eager(case, (x,)))


def test_a_position_that_needs_over_32_bits_on_the_way_is_refused():
    case = Case(lambda x: x[x.shape[0] ** 3 % 7 :] * 2)
    model = build(case, (torch.ones(99),), (({0: Dim("n", min=9, max=2000)},),))
    x = torch.randn(1200)
    assert_matches(model(x), eager(case, (x,)))
    with pytest.raises(vkc.Error, match="needs over 32 bits"):
        model(torch.ones(1999))


def check_model(module, example, dimension, sizes):
    shapes = ({2: dimension("height"), 3: dimension("width")},)
    model = build(module.eval(), (torch.ones(1, 3, *example),), shapes)
    for size in sizes:
        x = torch.randn(1, 3, *size)
        assert relative_l2(model(x)[0], eager(module, (x,))[0]) < RELATIVE_L2["fp32"], size


@pytest.mark.full
def test_tf_efficientnet_at_any_size():
    import timm

    module = timm.create_model("tf_efficientnet_b0")
    # Random weights need statistics to match, or the input fades away.
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1
    module(torch.randn(4, 3, 96, 96))
    sizes = [(224, 224), (1, 1), (32, 33), (97, 200), (256, 17)]
    check_model(module, (224, 224), lambda name: Dim(name, min=1, max=256), sizes)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*will refuse to run")
def test_swin_v2_at_multiples_of_16():
    import torchvision

    # Below 272 its last stage fits in one window, and takes another branch.
    sizes = [(272, 272), (384, 288), (304, 368)]
    module = torchvision.models.swin_v2_t()
    check_model(module, (320, 288), lambda name: 16 * Dim(name, min=17, max=24), sizes)


def test_a_size_of_zero_divides_an_empty_tensor_and_no_other():
    case = Case(lambda x, y: x[1:] % (y.shape[0] - 1))
    shapes = (({0: Dim("n", min=1, max=9)}, {0: Dim("m", min=1, max=9)}),)
    model = build(case, (torch.arange(5), torch.ones(4)), shapes)
    for n, m in [(7, 3), (1, 1)]:
        inputs = torch.arange(n), torch.ones(m)
        assert_matches(model(*inputs), eager(case, inputs))
    with pytest.raises(vkc.Error, match="integer division by zero"):
        model(torch.arange(2), torch.ones(1))
