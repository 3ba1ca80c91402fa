"""Masks, constants and checks that PyTorch leaves to the data, but that need no dynamic shape."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, assert_matches, build, check, eager


def change_rows(network, x, mask):
    y = x.clone()
    y[mask] = network(x[mask])
    return y


def add_to_negatives(x):
    y = x.clone()
    y[y < 0] += 2
    return y


def mask_written_twice(x):
    y = x.clone()
    y[y > 0] = y[y > 0].log() * x[y > 0]
    return y


def embed_the_valid(table, ids):
    y = torch.zeros(*ids.shape, 4)
    valid = ids >= 0
    y[valid] = torch.cat([table(ids[valid]).softmax(-1)[:, :2], table(ids[valid])[:, 2:]], 1)
    return y


def reductions(x, mask):
    rows = x[mask]
    return rows.sum(), rows.sum(0), rows.mean(0), rows.amax(0), rows.min(), x[x > 0].square().mean()


def test_selections_whose_result_has_a_static_shape():
    network = nn.Sequential(nn.Linear(4, 6), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 4))
    x, mask = torch.randn(3, 5, 4), torch.randn(3, 5) > 0
    ids = torch.tensor([[3, -100, 0], [-100, 6, 2]])
    check(
        {
            "rows": Case(change_rows, x, mask, layers=[network]),
            "no rows": Case(change_rows, x, mask & ~mask, layers=[network]),
            "in place": Case(add_to_negatives, x),
            "twice": Case(mask_written_twice, x),
            "indices": Case(embed_the_valid, ids, layers=[nn.Embedding(7, 4)]),
            "reductions": Case(reductions, x, mask),
            "masked_select": Case(lambda x: x.masked_select(x < 0).sum(), x),
        }
    )


def test_a_selection_of_a_dynamic_number_of_rows():
    case, rows = Case(change_rows, layers=[nn.Linear(4, 4)]), {0: Dim("rows", min=1, max=9)}
    model = build(case, (torch.ones(5, 4), torch.ones(5) > 0), ((rows, rows),))
    for count in (9, 1, 4):
        inputs = (torch.randn(count, 4), torch.randn(count) > 0)
        assert_matches(model(*inputs), eager(case, inputs))


def test_rows_that_depend_on_each_other_keep_their_true_number():
    mixers = {
        "cumsum": lambda rows: rows.cumsum(0),
        "flip": lambda rows: rows.flip(0),
        "count": lambda rows: rows * rows.shape[0],
        "softmax": lambda rows: rows.softmax(0),
    }
    x, mask = torch.randn(5, 4), torch.tensor([True, False, True, True, False])
    check({name: Case(partial(change_rows, mixer), x, mask) for name, mixer in mixers.items()})


def test_what_depends_on_weights_alone_is_evaluated_at_export():
    def body(s, x):
        y = x.clone()
        y[:, s.columns] = x[:, s.columns].flip(1)
        basis = torch.linalg.qr(s.matrix).Q
        repeated = x.repeat_interleave(s.counts, 0)
        return (
            x[s.rows].cumsum(0),
            y,
            x @ basis,
            x[s.rows.nonzero()[:, 0]],
            repeated,
            s.counts.unique(),
        )

    constants = nn.Module()
    constants.register_buffer("rows", torch.tensor([True, False, True]))
    constants.register_buffer("counts", torch.tensor([2, 0, 3]))
    constants.columns = torch.tensor([True, True, False, True])
    constants.matrix = nn.Parameter(torch.randn(4, 4))
    check({"constants": Case(body, torch.randn(3, 4), layers=[constants])})


def test_a_check_of_the_data_is_made_in_each_run():
    def body(x):
        assert (x > -5).all(), "too small"
        if x.isnan().any() or x.max().item() > 5:
            raise ValueError(f"{x.shape} has a bad value")
        return F.relu(x)

    model = build(Case(body), (torch.ones(3),))
    assert_matches(model(torch.tensor([-1.0, 2, 3])), [torch.tensor([0.0, 2, 3])])
    for bad in (-6.0, 6.0):
        with pytest.raises(vkc.Error, match=r"test_data_dependence.py:\d+"):
            model(torch.tensor([0, bad, 0]))


def test_a_branch_on_data_is_explained_in_a_few_lines(capfd):
    def body(x):
        return x.sin() if x.sum() > 0 else x

    with pytest.raises(
        vkc.Error, match=r"test_data_dependence.py:\d+: return x.sin.*\n.*\n.*where"
    ) as error:
        build(Case(body), (torch.ones(3),))
    assert len(str(error.value).splitlines()) == 4
    assert capfd.readouterr().err == ""
