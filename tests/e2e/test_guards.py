"""A size gives eager's answer, or an error that names the line at which the model would branch."""

import inspect
import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, assert_matches, build, eager, exported

pytestmark = pytest.mark.filterwarnings("ignore:.*will refuse to run")


ROWS, COLUMNS = Dim("rows", min=1, max=40), Dim("columns", min=1, max=24)


def traced_by_vkc(case, inputs, shapes, _folder):
    return build(case, inputs, shapes)


def traced_by_the_user(case, inputs, shapes, _folder):
    return build(torch.export.export(case, inputs, dynamic_shapes=shapes), None)


def saved_by_the_user(case, inputs, shapes, folder):
    torch.export.save(torch.export.export(case, inputs, dynamic_shapes=shapes), folder / "m.pt2")
    return build(folder / "m.pt2", None)


EXPORTS = [
    traced_by_vkc,
    traced_by_the_user,
    pytest.param(saved_by_the_user, marks=pytest.mark.full),
]


def line_of(function):
    return f"test_guards.py:{inspect.getsourcelines(function)[1]}"


def check_branch(test, example, model, sizes, message):
    outcomes = set()
    for size in sizes:
        x = torch.randn(size)
        outcomes.add(bool(test(*size)))
        if bool(test(*size)) == bool(test(*example)):
            assert_matches(model(x), [x * 2 if test(*size) else x * 3])
        else:
            with pytest.raises(vkc.Error, match=message):
                model(x)
    assert outcomes == {False, True}


BRANCHES = {
    "chunks": lambda n, m: 1 if math.ceil(n / 16) > 1 else 0,
    "difference": lambda n, m: 1 if n - m > 0 else 0,
    "one row": lambda n, m: 1 if n > 1 else 0,
    "one element": lambda n, m: 1 if n * m == 1 else 0,
    "truth of a size": lambda n, m: 1 if n // 8 else 0,
    "decimal": lambda n, m: 1 if n * 0.7 >= 7 else 0,
    "ratio": lambda n, m: 1 if n / m > 1.5 else 0,
    "root": lambda n, m: 1 if n**0.5 > 3 else 0,
    "bit": lambda n, m: 1 if n & 2 else 0,
    "round": lambda n, m: 1 if round(n / 8) == 2 else 0,
    "list": lambda n, m: 1 if n in (1, 9, 33) else 0,
}
SIZES = [(n, m) for n in (*range(1, 22), 33, 40) for m in (1, 2, 6, 24)]


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_is_refused_exactly_where_it_would_go_the_other_way(name):
    test = BRANCHES[name]
    case = Case(lambda x: x * 2 if test(*x.shape) else x * 3)
    model = build(case, (torch.ones(20, 5),), (({0: ROWS, 1: COLUMNS},),))
    check_branch(test, (20, 5), model, SIZES, line_of(test))


@pytest.mark.parametrize("name", ["chunks", "difference"])
@pytest.mark.parametrize("export", [traced_by_the_user, saved_by_the_user])
def test_an_exported_program_keeps_its_branches(export, name, tmp_path):
    test = BRANCHES[name]
    case = Case(lambda x: x * 2 if test(*x.shape) else x * 3)
    shapes = (({0: Dim.DYNAMIC(max=40), 1: Dim.DYNAMIC(max=24)},),)
    model = export(case, (torch.ones(20, 5),), shapes, tmp_path)
    # PyTorch also narrows the bounds by what it learns.
    sizes = [(n, m) for n, m in SIZES if n > 2 and m > 1]
    message = line_of(test) if export is traced_by_the_user else "exported for sizes"
    check_branch(test, (20, 5), model, sizes, message)


def test_a_strict_export_keeps_its_branches():
    case = Case(lambda x: x * 2 if (x.shape[0] + 15) // 16 != 1 else x * 3)
    shapes = (({0: Dim.DYNAMIC(max=64)},),)
    program = torch.export.export(case, (torch.ones(25),), dynamic_shapes=shapes, strict=True)
    with pytest.raises(vkc.Error, match=f"{line_of(case.body)}: .* 17 to 64"):
        build(program, None)(torch.ones(4))


def test_a_branch_for_no_elements():
    def mean(x):
        return x.sum() / max(x.shape[0], 1) if x.shape[0] >= 0 else None

    model = build(Case(mean), (torch.ones(3),), (({0: Dim("n", max=9)},),))
    assert_matches(model(torch.ones(1)), [torch.tensor(1.0)])
    with pytest.raises(vkc.Error, match=r"test_guards.py:\d+: .* is 1 to 9"):
        model(torch.ones(0))


def test_a_branch_on_an_integer_input():
    case = Case(lambda x, n: x + n if n % 2 else x - n)
    model = build(case, (torch.ones(3), 5), ((None, Dim.DYNAMIC),))
    assert_matches(model(torch.ones(3), torch.tensor(7)), [torch.full((3,), 8.0)])
    with pytest.raises(vkc.Error, match=r"test_guards.py:\d+: .* inputs_1 % 2"):
        model(torch.ones(3), torch.tensor(4))


def test_the_export_lists_the_guards_that_remain():
    def body(x):
        x = x + 1 if x.shape[2] > 40 else x
        return x[..., ::2].flatten() * (2 if x.shape[0] < x.shape[2] else 3)

    first = inspect.getsourcelines(body)[1] + 1
    shapes = (({0: Dim("n", min=1, max=99), 2: 8 * Dim("blocks", min=1, max=9)},),)
    with pytest.warns(UserWarning) as caught, exported(Case(body), (torch.ones(2, 1, 64),), shapes):
        pass
    [listing] = [str(each.message) for each in caught if "refuse" in str(each.message)]
    assert listing.splitlines()[1:] == [
        f"  test_guards.py:{first}: inputs_0.shape[2] is 48 to 72",
        f"  test_guards.py:{first + 1}: inputs_0.shape[0] < 8*(inputs_0.shape[2] // 8)",
    ]


def only_strides_vary(x):
    height, width = x.shape
    padded = F.pad(x[None], (0, (8 - width % 8) % 8, 0, -height % 4), mode="replicate")
    return (
        x[:, ::2].flatten(),
        x[::3].t().reshape(-1),
        x[1:].contiguous() + 1,
        F.pixel_unshuffle(padded, 4).sum(0),
        padded[..., :height, :width] + x,
        F.avg_pool2d(padded, 4).mT @ F.max_pool2d(padded, 4),
        F.conv2d(padded, torch.ones(2, 1, 3, 3), stride=8, padding=1).flatten(1).softmax(1),
    )


@pytest.mark.parametrize("export", EXPORTS)
def test_what_concerns_only_strides_refuses_nothing(export, tmp_path):
    case, least = Case(only_strides_vary), 1 if export is traced_by_vkc else 4
    shapes = (({0: Dim.DYNAMIC(min=least, max=40), 1: Dim.DYNAMIC(min=least, max=24)},),)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*will refuse to run")
        model = export(case, (torch.ones(21, 13),), shapes, tmp_path)
    for size in [(40, 24), (least, least), (least, 8), (4, 16), (7, least), (5, 4), (21, 14)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))


@pytest.mark.parametrize("example", [2, 9])
def test_a_slice_may_be_cut_short_or_empty(example):
    case = Case(lambda x: (x[:5], x[-4:], x[3:], x[2:-2:2], x[: x.shape[0] - 6], x[::4].cumsum(0)))
    model = build(case, (torch.ones(example, 2),), (({0: ROWS},),))
    for n in range(1, 12):
        x = torch.randn(n, 2)
        assert_matches(model(x), eager(case, (x,)))


def test_a_slice_of_a_slice_that_always_has_one_row_broadcasts():
    case = Case(lambda x: (x[-5:][:1] + x, x[-5:][:1].expand(4, -1)))
    model = build(case, (torch.ones(7, 2),), (({0: ROWS},),))
    for n in (1, 2, 7, 40):
        x = torch.randn(n, 2)
        assert_matches(model(x), eager(case, (x,)))


def test_a_write_to_a_strided_view_runs_at_every_size():
    def body(x):
        x = x * 1
        x[:, :, ::4][:, :, ::2] = 3
        return x

    case = Case(body)
    model = build(case, (torch.ones(3, 1, 8),), (({0: ROWS, 2: COLUMNS},),))
    for size in [(1, 1, 1), (2, 1, 4), (3, 1, 17)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))


def test_squeeze_is_a_branch_on_size_one():
    case = Case(lambda x: x.squeeze().sum(0))
    model = build(case, (torch.ones(3, 1, 2),), (({0: ROWS},),))
    assert_matches(model(torch.ones(2, 1, 2)), [torch.full((2,), 2.0)])
    with pytest.raises(vkc.Error, match=r"\.py:\d+: .* is 2 to 40"):
        model(torch.ones(1, 1, 2))


def test_squeeze_drops_a_dynamic_size_that_is_one_in_the_example():
    case = Case(lambda x: (x[1:][:1].squeeze(0), x[:, -5:][:, :1].squeeze(-1)))
    model = build(case, (torch.ones(6, 7),), (({0: ROWS, 1: COLUMNS},),))
    for size in [(6, 7), (2, 1), (40, 24)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))
    with pytest.raises(vkc.Error, match=r"\.py:\d+: .*shape\[0\] is 2 to 40"):
        model(torch.ones(1, 7))


@pytest.mark.parametrize(
    ("body", "example"),
    [(lambda x: x[:, ::2].flatten(), (2, 2)), (lambda x: (x * 1).view(x.shape[1], -1), (4, 8))],
    ids=["one column", "a multiple"],
)
def test_how_the_example_happens_to_reshape_refuses_nothing(body, example):
    case = Case(body)
    model = build(case, (torch.ones(example),), (({0: ROWS, 1: COLUMNS},),))
    for size in [example, (9, 13), (3, 8), (1, 1)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))


def test_a_write_through_what_may_be_a_copy_is_a_branch():
    def body(x):
        x = x * 1
        x[:, ::2].flatten().zero_()
        return x

    case = Case(body)
    model = build(case, (torch.ones(3, 7),), (({1: COLUMNS},),))
    assert_matches(model(torch.ones(3, 9)), eager(case, (torch.ones(3, 9),)))
    with pytest.raises(vkc.Error, match=r"\.py:\d+: .* exported for sizes"):
        model(torch.ones(3, 8))


def mask_only_if_needed(x):
    length, scores = x.shape[1], x @ x.mT
    if length > 1:
        scores = scores + torch.full((length, length), -math.inf).triu(1)
    return scores.softmax(-1) @ x


def fill_only_if_needed(x):
    length, scores = x.shape[1], x @ x.mT
    if length != 1:
        scores = scores.masked_fill(torch.ones(length, length).tril() == 0, -math.inf)
    return scores.softmax(-1) @ x


def causal_only_if_needed(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=x.shape[1] > 1 and True)


def masks_after_a_stride(x):
    return mask_only_if_needed(x[:, ::4])


def asks_to_no_effect(x, mask=()):
    return x * (2 if x.shape[1] > 1 and x.shape[0] > 1 and mask else 3)


@pytest.mark.parametrize(
    "body",
    [
        mask_only_if_needed,
        fill_only_if_needed,
        causal_only_if_needed,
        masks_after_a_stride,
        asks_to_no_effect,
    ],
)
def test_a_short_cut_for_size_one_that_changes_nothing_runs(body):
    case = Case(body)
    model = build(case, (torch.ones(2, 5, 4),), (({0: ROWS, 1: COLUMNS},),))
    for size in [(1, 1), (3, 1), (1, 6), (2, 3)]:
        x = torch.randn(*size, 4)
        assert_matches(model(x), eager(case, (x,)))


def test_a_branch_at_one_that_only_the_example_hides_is_refused():
    case = Case(lambda x: x.clamp(max=1e9) if x.shape[0] > 1 else x * 1)
    model = build(case, (torch.ones(4),), (({0: ROWS},),))
    with pytest.raises(vkc.Error, match=line_of(case.body)):
        model(torch.ones(1))


@pytest.mark.parametrize("export", EXPORTS)
def test_a_model_without_branches_runs_at_size_one(export, tmp_path):
    layers = [nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Conv1d(8, 4, 3, padding=1)]
    case = Case(lambda layer, conv, x: conv(layer(x).mT).flatten(1), layers=layers)
    model = export(case, (torch.ones(2, 5, 8),), (({0: ROWS, 1: COLUMNS},),), tmp_path)
    for size in [(1, 1), (3, 1), (1, 6)]:
        x = torch.randn(*size, 8)
        assert_matches(model(x), eager(case, (x,)))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x if x.shape[0] & x.shape[1] else -x,
        lambda x: x if math.log2(x.shape[0]) > 2 else -x,
    ],
)
def test_a_branch_that_a_run_cannot_check_is_refused_at_export(body):
    with pytest.raises(vkc.Error, match=line_of(body)):
        build(Case(body), (torch.ones(9, 3),), (({0: ROWS, 1: COLUMNS},),))


def test_sizes_that_are_equal_only_in_the_example_stay_apart():
    def body(x):
        turned = x.reshape(x.shape[1], -1)
        return turned + torch.arange(turned.shape[1]), x[4:].roll(1, 0), x.roll(x.shape[0])

    case = Case(body)
    model = build(case, (torch.ones(4, 4),), (({0: ROWS, 1: COLUMNS},),))
    for size in [(4, 4), (7, 3), (1, 5)]:
        x = torch.randn(size)
        assert_matches(model(x), eager(case, (x,)))
