"""Mutated buffers persist between runs, and methods share them."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import assert_matches, build, eager, exported, load


class Recurrence(nn.Module):
    """Its buffers swap, so neither may be overwritten before the other is read."""

    def __init__(self):
        super().__init__()
        self.register_buffer("previous", torch.zeros(3, 5))
        self.register_buffer("current", torch.randn(3, 5))
        self.register_buffer("steps", torch.tensor(10))

    def forward(self, x):
        before = self.previous.clone()
        self.previous.copy_(self.current)
        self.current.copy_(before.flip(1) + x)
        self.steps += 1
        return before, self.current * 2, self.steps.clone()


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(6, 6)
        self.register_buffer("keys", torch.zeros(1, 2, 11, 6))

    def forward(self, x, position):
        start, length = position.item(), x.shape[2]
        torch._check(start >= 0)
        torch._check(start + length <= 11)
        self.keys.index_copy_(2, torch.arange(length) + start, self.project(x))
        seen = self.keys.narrow(2, 0, start + length)
        return F.scaled_dot_product_attention(x, seen, seen)


def test_state_persists_until_it_is_reset():
    module = Recurrence().eval()
    model = build(module, (torch.ones(3, 5),))
    for _ in range(2):
        reference = copy.deepcopy(module)
        for x in torch.randn(3, 3, 5):
            assert_matches(model(x), eager(reference, (x,)))
        model.reset()


class Window(nn.Module):
    """One buffer is replaced whole, and one in part."""

    def __init__(self, dtype):
        super().__init__()
        self.register_buffer("last", torch.randint(2, (3, 7)).to(dtype))
        self.register_buffer("history", torch.randint(2, (3, 7)).to(dtype))

    def forward(self, x):
        before = self.last.float() + self.history.float()
        self.last.copy_(x)
        self.history.index_copy_(0, torch.tensor([1]), x[:1].to(self.last.dtype))
        return before


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.uint8, torch.int16, torch.bfloat16, torch.float64]
)
def test_a_state_of_any_type(dtype):
    module = Window(dtype).eval()
    model = build(module, (torch.ones(3, 7),))
    for x in torch.randint(100, (3, 3, 7)).float():
        assert_matches(model(x), eager(module, (x,)))


def test_methods_share_a_cache():
    module, start = Cache().eval(), torch.tensor([0])
    length = {"x": {2: Dim("length", min=2, max=8)}, "position": None}
    programs = {
        "prefill": torch.export.export(
            module, (torch.ones(1, 2, 3, 6), start), dynamic_shapes=length
        ),
        "decode": torch.export.export(module, (torch.ones(1, 2, 1, 6), start)),
    }
    with exported(programs, None) as graph:
        model = load(graph)
    steps = [
        ("prefill", 0, 8),
        ("decode", 8, 1),
        ("prefill", 2, 3),
        ("decode", 5, 1),
        ("decode", 10, 1),
    ]
    for method, position, count in steps:
        inputs = (torch.randn(1, 2, count, 6), torch.tensor([position]))
        assert_matches(model(*inputs, method=method), eager(module, inputs))
    with pytest.raises(vkc.Error):
        model(torch.ones(1, 2, 4, 6), torch.tensor([8]), method="prefill")
    inputs = (torch.randn(1, 2, 1, 6), torch.tensor([10]))
    assert_matches(model(*inputs, method="decode"), eager(module, inputs))


def test_assignments_to_parts_of_a_state():
    class Rows(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(7, 6))

        def forward(self, x, position):
            start = position.item()
            torch._check(start >= 0)
            torch._check(start <= 5)
            self.rows[start : start + 2] = x
            self.rows[:, 1::3] += 1
            self.rows[-1] = self.rows[0]
            return self.rows.sum(0), self.rows.sum(1)

    module = Rows().eval()
    model = build(module, (torch.ones(2, 6), torch.tensor(0)))
    for start in (5, 0, 1):
        inputs = (torch.randn(2, 6), torch.tensor(start))
        assert_matches(model(*inputs), eager(module, inputs))


def test_a_method_reads_what_only_another_writes():
    class Total(nn.Module):
        def __init__(self, adds, size=3):
            super().__init__()
            self.adds = adds
            self.register_buffer("total", torch.ones(size))

        def forward(self, x):
            return self.total.add_(x).sum() if self.adds else self.total * x

    x = torch.tensor([1.0, 2.0, 3.0])
    programs = {
        "read": torch.export.export(Total(False), (x,)),
        "add": torch.export.export(Total(True), (x,)),
    }
    with exported(programs, None) as graph:
        model = load(graph)
    model(x, method="add")
    assert_matches(model(x, method="read"), [(1 + x) * x])

    programs["read"] = torch.export.export(Total(False, size=1), (x,))
    with (
        pytest.raises(vkc.Error, match="buffers of one name are one state"),
        exported(programs, None),
    ):
        pass
