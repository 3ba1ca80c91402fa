"""One bundle serves every size. Each goes large, small, large, so that stale data would show."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, Together, assert_matches, build, eager


def check_sizes(module, make_inputs, dimensions, sizes, **flags):
    """`dimensions` has a dict for each input, and the first of `sizes` is the example."""
    model = build(module, make_inputs(*sizes[0]), (tuple(dimensions),), **flags)
    for size in sizes:
        inputs = make_inputs(*size)
        assert_matches(model(*inputs), eager(module, inputs))
    return model


@pytest.mark.parametrize("flags", [{}, {"storage": "texture", "packed_dim": "width"}], ids=str)
def test_a_cnn_takes_any_image_up_to_its_bound(flags):
    network = nn.Sequential(
        nn.Conv2d(3, 6, 3, 2, 1),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(6, 6, 3, padding=1, groups=6),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.GroupNorm(2, 6),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    )
    case = Case(lambda net, x: (y := net(x), F.adaptive_avg_pool2d(y, 1)), layers=[network])
    dimensions = {2: Dim("height", min=9, max=41), 3: Dim("width", min=9, max=38)}
    sizes = [(41, 38), (9, 10), (23, 9), (41, 38)]
    check_sizes(case, lambda h, w: (torch.randn(1, 3, h, w),), [dimensions], sizes, **flags)


def test_sizes_as_arguments():
    def body(x):
        rows, length = x.shape
        return (
            torch.arange(length) * 2 + rows,
            x[:, 1 : length - 1],
            x[:, -2:],
            F.pad(x, (rows, 1)),
            x.clamp(max=length - 7),
            x / length**0.5,
            torch.cat([x, x], 1).reshape(-1),
            x.flip(1).cumsum(1),
            x.t() @ x,
            x.softmax(1).mean(0),
            x.sort(1)[0],
            x.repeat(2, 1).argmax(1),
            torch.ones(length, length).tril(),
            rows * length,
        )

    dimensions = {0: Dim("rows", min=1, max=5), 1: Dim("length", min=4, max=70)}
    sizes = [(5, 70), (1, 4), (3, 33), (5, 70)]
    check_sizes(Case(body), lambda *shape: (torch.randn(shape),), [dimensions], sizes)


def test_derived_sizes_and_the_errors_for_wrong_ones():
    half = Dim("half", min=2, max=9)
    model = check_sizes(
        Case(lambda x, y: x.view(-1, 2).sum(1) + y[1:]),
        lambda n: (torch.randn(2 * n), torch.randn(n + 1)),
        [{0: 2 * half}, {0: half + 1}],
        [(9,), (2,), (9,)],
    )
    for lengths, named in [((20, 11), "inputs_0"), ((7, 4), "inputs_0"), ((8, 4), "inputs_1")]:
        with pytest.raises(vkc.Error, match=named):
            model(*map(torch.randn, lengths))


def test_an_item_of_an_input_gives_a_size():
    def prefix(x, counts):
        count = counts[1].item()
        torch._check(count >= 1)
        torch._check(count <= 9)
        return x[:count].sum(0), torch.arange(count), x * x.max().item()

    case = Case(prefix)
    x = torch.randn(9, 3)
    model = build(case, (x, torch.tensor([0, 4])))
    for count in (9, 1, 6):
        inputs = (x, torch.tensor([0, count]))
        assert_matches(model(*inputs), eager(case, inputs))
    with pytest.raises(vkc.Error, match="inputs_1"):
        model(x, torch.tensor([0, 10]))


def test_an_integer_input():
    case = Case(lambda x, n: x + n)
    model = build(case, (torch.ones(3), 4), dynamic_shapes=((None, Dim.DYNAMIC),))
    assert_matches(model(torch.ones(3), torch.tensor(7)), [torch.full((3,), 8.0)])


def test_a_size_that_would_take_another_branch_is_refused():
    case = Case(lambda x: x + 1 if x.shape[0] % 3 == 0 else x - 1)
    model = check_sizes(case, lambda n: (torch.randn(n),), [{0: Dim.AUTO(max=20)}], [(6,), (9,)])
    with pytest.raises(vkc.Error, match="was exported for sizes"):
        model(torch.randn(7))


def test_a_dimension_without_an_upper_bound_says_how_to_give_one(tmp_path):
    case = Together([Case(torch.relu, torch.ones(2, 3))])
    with pytest.raises(vkc.Error, match=r"dimension 1 of the input 'inputs_0'.*Dim\(.*max="):
        vkc.export(case, case.inputs, tmp_path / "m.fb", dynamic_shapes=(({1: Dim("n")},),))
