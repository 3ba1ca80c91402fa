"""Indices that come from data: PyTorch's answers, and an error wherever PyTorch has one."""

import pytest
import torch
import torch.nn.functional as F

import vkc
from e2e.harness import Case, assert_matches, build, check, dispatches, eager, exported, load

X = torch.arange(15.0).reshape(3, 5)


def assigned(x, index, values):
    result = x.clone()
    result[index] = values
    return result


def test_advanced_indexing_and_assignment():
    cube, i, j = torch.randn(3, 4, 5), torch.tensor([[2], [-3]]), torch.tensor([4, 0, -2])
    mask = cube[:, :, 0] > 0
    check(
        {
            "read": Case(lambda x, i, j: (x[i, :, j], x[:, i, j], x[..., j], x[i, 1]), cube, i, j),
            "write": Case(lambda x, i, j: assigned(x, (i, slice(None), j), x[0, :, 0]), cube, i, j),
            "last wins": Case(lambda x, i: assigned(x, i, x[:2] + 1), cube, torch.tensor([1, 1])),
            "accumulate": Case(
                lambda x, i: x.index_add(0, i, x, alpha=2), cube, torch.tensor([1, 1, 0])
            ),
            "mask": Case(lambda x, m: assigned(x, m, 7.0), cube, mask),
            "mask rows": Case(assigned, cube, mask, torch.randn(int(mask.sum()), 5)),
            "range": Case(lambda x: x.index_copy(2, torch.arange(1, 4), x[..., :3] * 2), cube),
        }
    )


# The call, an argument that PyTorch takes, and some that it rejects.
CHECKED = {
    "embedding": (lambda x, i: F.embedding(i, x), [0, 2], [[0, 3], [-1, 0], [2**31 - 1, 0]]),
    "gather": (lambda x, i: x.gather(1, i[None]), [4, 0], [[5, 0], [0, -1]]),
    "index": (lambda x, i: x[:, i], [-5, 4], [[-6, 0], [0, 5], [-(2**31), 0]]),
    "scatter": (lambda x, i: x.scatter(0, i[None], 1.0), [2, 0], [[3, 0], [0, -1]]),
    "index_put": (lambda x, i: assigned(x, i, 1.0), [-3, 2], [[-4, 0], [10**9, 0]]),
    "masked_scatter": (lambda x, i: x[0, :2].masked_scatter(i > 0, x[1, :1]), [1, 0], [[1, 1]]),
    "division": (lambda x, i: 7 // i, [2, -3], [[2, 0]]),
}


@pytest.mark.parametrize("name", CHECKED)
def test_what_pytorch_rejects_fails_the_run_and_no_later_one(name):
    call, good, rejected = CHECKED[name]
    case = Case(call, X, torch.tensor(good))
    model = build(case, case.inputs)
    for bad in map(torch.tensor, rejected):
        with pytest.raises((IndexError, RuntimeError)):
            case(X, bad)
        with pytest.raises(vkc.Error, match=r"(out of range|fewer|by zero).*\(aten\..*\.py:\d+"):
            model(X, bad)
        assert_matches(model(*case.inputs), eager(case, case.inputs))


def test_an_int64_product_never_wraps():
    case = Case(lambda x: (x * x, x.prod()), torch.tensor([40000, -3]))
    model = build(case, case.inputs)
    assert_matches(model(*case.inputs), eager(case, case.inputs))
    with pytest.raises(vkc.Error, match="does not fit in the 32 bits"):
        model(torch.tensor([50000, 1]))


def test_the_slices_of_an_unbind_share_a_pipeline():
    case = Case(lambda x: [row.sin() for row in x.unbind(1)], torch.randn(3, 40, 6))
    with exported(case, case.inputs) as graph:
        assert_matches(load(graph)(*case.inputs), eager(case, case.inputs))
        assert len({dispatch["pipeline"] for dispatch in dispatches(graph)}) <= 2


@pytest.mark.parametrize(("most", "count"), [(2, 1), (3, 2)])
def test_an_index_that_is_clamped_into_range_needs_no_check(most, count):
    inputs = X, torch.tensor([-7, 2])
    with exported(Case(lambda x, i: x[i.clamp(0, most)]), inputs) as graph:
        assert_matches(load(graph)(*inputs), [X[[0, 2]]])
        assert len(dispatches(graph)) == count
