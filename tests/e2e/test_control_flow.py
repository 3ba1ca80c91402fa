"""torch.cond, while_loop, scan and map, and the recurrent layers that become loops."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim

import vkc
from e2e.harness import (
    FP16,
    Case,
    assert_matches,
    build,
    compile_bundle,
    dispatches,
    eager,
    exported,
    load,
)
from vkc._cli import run_cli

ROWS = {0: Dim("rows", min=3, max=40)}


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(8, 8), nn.Linear(8, 8)
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x, ids):
        def if_positive(x, ids):
            # An index that is out of range fails only a run that comes here.
            return torch.cond(
                x[0, 1] > 0, lambda x: self.left(x)[ids], lambda x: x[:2] * 2, (x.cos(),)
            )

        y = torch.cond(x[0, 0] > 0, if_positive, lambda x, _: self.right(x).relu(), (x, ids))
        self.total += y.sum(0)
        return y, self.total * 1


def test_only_the_branch_that_is_taken_runs():
    module, ids = Branches().eval(), torch.tensor([2, 0, 1])
    with exported(module, (torch.ones(5, 8), ids), (ROWS, None)) as graph:
        model = load(graph)
        for first, second, index in ((1, 1, 2), (1, -1, 99), (-1, 1, 99), (1, 1, 0)):
            x, ids[0] = torch.randn(7, 8), index
            x[0, :2] = torch.tensor([first, second])
            assert_matches(model(x, ids), eager(module, (x, ids)))
        with pytest.raises(vkc.Error, match="out of range"):
            model(torch.ones(7, 8), ids + 9)
        layers = [each for each in dispatches(graph) if "aten.linear.default" in each["operators"]]
        assert len(layers) >= 2
        assert all("needed" in each["notes"] for each in layers)


def loops(layer, x, limit):
    def halve(count, y, places):
        places = places.index_fill(0, (count % 8)[None], 1.0)
        return count + 1, layer(y).tanh() * y.abs().amax() / 2, places

    def inner_loop(total, row):
        more = torch.while_loop(lambda r: r.abs().sum() < 20, lambda r: (r * 2 + 1,), (row.abs(),))
        return total + more[0], total.sum()

    def branch(last, row):
        return last + row, torch.cond(row[0] > 0, torch.sin, torch.neg, (last,))

    def swap(i, a, b):
        return i + 1, b.clone(), a * 2

    start = (torch.zeros((), dtype=torch.int64), x.clone(), torch.zeros(8))
    return (
        torch.while_loop(lambda _n, y, _p: y.abs().amax() > limit, halve, start),
        scan(inner_loop, torch.zeros(8), x),
        scan(branch, x[0].clone(), x, reverse=True),
        torch.while_loop(lambda i, _a, _b: i < 3, swap, (0, x[0].clone(), x[1].clone())),
        map_rows(lambda row, scale: layer(row) * scale, x, x[0] * 2),
    )


def test_loops_match_at_any_number_of_trips():
    case = Case(loops, layers=[nn.Linear(8, 8)])
    with exported(case, (torch.randn(5, 8), torch.tensor(0.1)), ((ROWS, None),)) as graph:
        models = [load(graph), load(graph, target="adreno")]
        models.append(vkc.load(compile_bundle(graph), submission_budget_ms=0.01))
        for rows, limit in ((40, 1e-4), (3, 100.0), (9, 0.5)):
            inputs = (torch.randn(rows, 8), torch.tensor(limit))
            expected = unrolled(case, inputs)
            for model in models:
                assert_matches(model(*inputs), expected)
        for name, value in zip("xy", inputs, strict=True):
            np.save(graph.with_name(name), value.numpy())
        given = (f"-i={graph.with_name(name)}.npy" for name in "xy")
        assert "nodes agree" in run_cli("verify", str(graph), *given)
        description = json.loads(run_cli("inspect", str(graph.with_suffix(".vkb")), "--json"))
        assert description["version"] == 2


def unrolled(case, inputs):
    """Eager PyTorch, without compiling each body again for each shape."""
    with torch.compiler.set_stance("force_eager"):
        return eager(case, inputs)


def test_a_loop_that_never_ends_is_an_error_and_the_model_survives():
    case = Case(lambda x: torch.while_loop(lambda y: y.sum() < 99, lambda y: (y * 2,), (x,)))
    with exported(case, (torch.ones(4),)) as graph:
        model = load(graph, max_trips=50)
        with pytest.raises(vkc.Error, match=r"its limit of 50 trips .*\.py:\d+"):
            model(torch.zeros(4))
        assert_matches(model(torch.ones(4)), [torch.full((4,), 32.0)])


def test_a_fault_on_one_trip_fails_the_run():
    case = Case(lambda x, ids: map_rows(lambda i, table: table.gather(0, i), ids, x))
    x, ids = torch.randn(4), torch.tensor([[0], [3], [1]])
    model = build(case, (x, ids))
    assert_matches(model(x, ids), [x[ids]])
    with pytest.raises(vkc.Error, match="out of range"):
        model(x, torch.tensor([[0], [4], [1]]))


def test_each_trip_draws_other_random_numbers():
    case = Case(lambda x: map_rows(lambda row: row + torch.rand(6), x))
    [draws] = build(case, (torch.zeros(5, 6),))(torch.zeros(5, 6))
    assert len(set(draws.flatten())) == 30


def recurrences(lstm, projected, gru, rnn, relu, x, h):
    return lstm(x), projected(x), gru(x, h), rnn(x), relu(x[:, 0])


def test_recurrent_layers_take_any_length():
    layers = [
        nn.LSTM(4, 6, 2, bidirectional=True),
        nn.LSTM(4, 7, proj_size=3, bias=False, batch_first=True),
        nn.GRU(4, 5, bidirectional=True),
        nn.RNN(4, 3, 2),
        nn.RNN(4, 3, nonlinearity="relu"),
    ]
    case, batch = Case(recurrences, layers=layers), Dim("batch", min=1, max=3)
    shapes = (({0: Dim("time", min=1, max=150), 1: batch}, {1: batch}),)
    with exported(case, (torch.randn(6, 2, 4), torch.randn(2, 2, 5)), shapes) as graph:
        full, half = load(graph), load(graph, precision="fp16", target="mali")
        for time, count in ((150, 3), (1, 1), (7, 2)):
            inputs = (torch.randn(time, count, 4), torch.randn(2, count, 5))
            assert_matches(full(*inputs), eager(case, inputs))
            assert_matches(half(*inputs), eager(case, inputs), FP16)


def test_a_longer_sequence_needs_no_more_dispatches(tmp_path):
    lstm, counts = nn.LSTM(16, 32, bidirectional=True).eval(), []
    for steps in (10, 1000):
        x = torch.randn(steps, 1, 16)
        # This one has been through PyTorch's own tracing.
        program = torch.export.export(lstm, (x,)) if steps == 10 else None
        vkc.export(program or lstm, None if program else (x,), tmp_path / "model.fb")
        assert_matches(load(tmp_path / "model.fb")(x), eager(lstm, (x,)))
        counts.append(len(dispatches(tmp_path / "model.fb")))
    assert counts[0] == counts[1] < 20
