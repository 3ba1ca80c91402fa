"""Results whose size only a run can tell: masks, nonzero, unique, repeats, items and NMS."""

import pytest
import torch
import torchvision
from torch import nn
from torch._subclasses import fake_impls
from torch.export import Dim

import vkc
from e2e.harness import Case, assert_matches, build, dispatches, eager, exported, load
from vkc._cli import run_cli

ROWS = {0: Dim("rows", min=1, max=70)}


def selections(layer, x):
    mask = x[:, 0] > 0
    rows = x[mask]
    y = x.clone()
    y[mask] = layer(rows).cumsum(0)
    y[mask, 1] = -1.0
    columns = torch.tensor([0, 3])
    return (
        (x > 1).nonzero(),
        torch.where(x < -1),
        x.masked_select(x[:1] > 0),
        x[x > 0.5],
        x[:, x[0] > 0],
        x[mask][:, columns].softmax(0),
        rows @ rows.T,
        rows.sum(0) * rows.shape[0],
        torch.cat([rows, x[~mask]]),
        # A second count, which needs the first.
        rows[rows[:, 1] > 0],
        torch.nonzero_static(mask, size=4),
        y,
    )


@pytest.mark.parametrize(
    "flags", [pytest.param({}, marks=pytest.mark.full), {"target": "adreno"}], ids=str
)
def test_later_work_follows_the_size_of_a_selection(flags):
    case = Case(selections, layers=[nn.Linear(5, 5)])
    model = build(case, (torch.randn(6, 5),), ((ROWS,),), **flags)
    for x in (torch.randn(70, 5), -torch.rand(9, 5), torch.randn(1, 5), torch.rand(33, 5) + 1):
        assert_matches(model(x), eager(case, (x,)))


def groups(x, counts):
    repeated = x.repeat_interleave(counts, 0)
    torch._check(repeated.shape[0] <= 200)
    bins = torch.bincount(counts, x[:, 0], minlength=2)
    torch._check(bins.shape[0] <= 8)
    longest = counts.max().item()
    torch._check(longest >= 0)
    torch._check(longest <= 7)
    return (
        repeated,
        bins,
        torch.arange(longest) < counts[:, None],
        # Slices need no bound of the user's.
        x[: (counts > 1).sum().item()],
        x[counts.argmax().item()],
        torch.unique(counts, return_inverse=True, return_counts=True),
        torch.unique_consecutive(counts, return_inverse=True, return_counts=True),
        torch.unique(x.round()),
        torch.unique(counts > 1, dim=0),
    )


def test_counts_and_items_give_sizes_and_fail_past_their_bounds():
    case = Case(groups)
    model = build(case, (torch.randn(6, 3), torch.arange(6)), ((ROWS, ROWS),))
    for counts in (torch.randint(0, 4, (70,)), torch.zeros(5).long(), torch.tensor([7])):
        inputs = (torch.randn(len(counts), 3), counts)
        assert_matches(model(*inputs), eager(case, inputs))
    past = r".py:\d+ is {}, outside its bounds of \d to {}"
    with pytest.raises(vkc.Error, match=past.format(210, 200)):
        model(torch.randn(70, 3), torch.full((70,), 3))
    with pytest.raises(vkc.Error, match="outside its bounds"):
        model(torch.randn(2, 3), torch.tensor([1, 8]))
    with pytest.raises(vkc.Error, match="must not be negative"):
        model(torch.randn(2, 3), torch.tensor([2, -1]))
    inputs = (torch.randn(2, 3), torch.tensor([2, 1]))
    assert_matches(model(*inputs), eager(case, inputs))


def test_a_size_with_no_bound_is_refused_with_the_remedy():
    case = Case(lambda x, counts: x.repeat_interleave(counts))
    with pytest.raises(vkc.Error, match=r".py:\d+.*torch._check"):
        build(case, (torch.ones(3), torch.arange(3)))


def scattered_boxes(count):
    corners = torch.randint(0, 40, (count, 2)).float()
    boxes = torch.cat([corners, corners + torch.randint(0, 24, (count, 2))], 1)
    # Whole numbers give ties, of scores and of overlaps with the threshold.
    return boxes, torch.randint(0, 50, (count,)) / 50, torch.randint(0, 3, (count,))


def suppressions(boxes, scores, labels):
    sure = scores > 0.5
    return (
        torchvision.ops.nms(boxes, scores, 0.5),
        boxes[torchvision.ops.nms(boxes, scores, 0.3)[:7]],
        torchvision.ops.batched_nms(boxes[sure], scores[sure], labels[sure], 0.25),
    )


def test_non_maximum_suppression():
    case, count = Case(suppressions), {0: Dim("boxes", min=1, max=400)}
    with exported(case, scattered_boxes(20), ((count,) * 3,)) as graph:
        model = load(graph)
        for inputs in map(scattered_boxes, (400, 1, 32, 33, 150)):
            assert_matches(model(*inputs), eager(case, inputs))
        boxes, scores, labels = scattered_boxes(9)
        assert len(model(boxes, scores / 4, labels)[2]) == 0
        assert "nodes agree" in run_cli("verify", str(graph))


def test_suppression_stops_at_the_boxes_that_are_wanted():
    case = Case(lambda boxes, scores: torchvision.ops.nms(boxes, scores, 0.7)[:300])
    inputs = (scattered_boxes(8400)[0] * 3, torch.rand(8400))
    with exported(case, inputs) as graph:
        assert_matches(load(graph)(*inputs), eager(case, inputs))
        [choice] = (each for each in dispatches(graph) if each["kernel"] == "choose")
        assert "i32[300]" in choice["notes"]["result"]
        assert len(dispatches(graph)) <= 6


def test_weights_that_were_traced_as_integers_are_refused(monkeypatch):
    """As PyTorch 2.11 traces them."""
    rules, bincount = fake_impls.op_implementations_dict, torch.ops.aten.bincount.default
    right = rules[bincount]
    monkeypatch.setitem(rules, bincount, lambda mode, op, x, *_, **__: right(mode, op, x))

    def weigh(x, weights):
        bins = x.bincount(weights)
        torch._check(bins.shape[0] <= 8)
        return bins

    with pytest.raises(vkc.Error, match="traces a sum of weights as integers"):
        build(Case(weigh), (torch.arange(4), torch.rand(4)))
