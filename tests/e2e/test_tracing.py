"""What torch.export alone would stop at, but vkc.export gets past."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, assert_matches, build, eager


def test_the_checks_that_pytorch_makes_for_a_model():
    def body(x, variance):
        assert torch.allclose(x[0], x[1])
        if torch.equal(x, variance):
            raise ValueError
        torch._check_tensor_all(x < 8)
        torch._assert((x > -8).all(), "too small")
        return F.gaussian_nll_loss(x, 2 * x, variance), torch.distributions.Bernoulli(x / 9).mean

    case = Case(body, torch.ones(2), torch.full((2,), 3.0))
    model = build(case, case.inputs, subgroup_size=0)
    assert_matches(model(*case.inputs), eager(case, case.inputs))
    for x, variance in [([1, 2], 3), ([3, 3], 3), ([8, 8], 3), ([1, 1], -3), ([-1, -1], 3)]:
        with pytest.raises(vkc.Error, match="fail"):
            model(torch.tensor(x).float(), torch.full((2,), float(variance)))


def test_integer_buffers_are_sizes_unless_they_are_written():
    def padded(s, x):
        blocks = torch.ceil(x.shape[0] / s.block).long()
        s.runs += 1
        y = F.pad(x, (0, blocks * s.block - x.shape[0]))
        return (y if s.block > 1 else -y) * s.runs.item()

    numbers = nn.Module()
    numbers.block, numbers.runs = nn.Buffer(torch.tensor(3)), nn.Buffer(torch.tensor(0))
    case = Case(padded, layers=[numbers])
    model = build(case, (torch.ones(7),), (({0: Dim.DYNAMIC(min=4, max=12)},),), subgroup_size=0)
    for length in (4, 12, 8):
        x = torch.randn(length)
        assert_matches(model(x), eager(case, (x,)))


def test_a_shortcut_for_an_empty_selection_is_left_out():
    def body(x):
        chosen = x[x > 0]
        if chosen.numel() == 0:
            return x[:1]
        return chosen.cumsum(0)

    with pytest.warns(UserWarning, match=r"test_tracing.py:\d+: this branch is for an empty"):
        model = build(Case(body), (torch.ones(3),), subgroup_size=0)
    assert_matches(model(torch.tensor([1.0, -1, 2])), [torch.tensor([1.0, 3])])
    with pytest.raises(vkc.Error, match=r"test_tracing.py:\d+: the selection is empty"):
        model(-torch.ones(3))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda x: x @ x, "same reduction dim"),
        (lambda x: torch.from_numpy(x.numpy()), "NumPy cannot be traced"),
        (lambda x: x if torch.allclose(x, 2 * x) else -x, "torch.cond"),
        (lambda x: [x] * int(x.argmax()), "torch.while_loop"),
    ],
)
def test_a_failure_names_the_line_and_logs_nothing(body, reason, capfd):
    with pytest.raises(vkc.Error, match=r"test_tracing.py:\d+: \(lambda x") as error:
        build(Case(body), (torch.ones(2, 3),))
    assert reason in str(error.value)
    assert len(str(error.value).splitlines()) <= 4
    assert capfd.readouterr().err == ""


def test_a_mask_may_be_larger_than_what_it_selects_from():
    case = Case(torch.masked_select, torch.randn(2), torch.ones(3, 2, dtype=torch.bool))
    model = build(case, case.inputs, subgroup_size=0)
    assert_matches(model(*case.inputs), eager(case, case.inputs))
