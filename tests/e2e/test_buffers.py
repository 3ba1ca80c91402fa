"""Whatever forward changes in its module is followed, or reported."""

import copy
import warnings

import pytest
import torch
from torch import nn

import vkc
from e2e.harness import Case, assert_matches, build, eager


class Holder(nn.Module):
    def __init__(self, body=None, **buffers):
        super().__init__()
        self.body = body
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.eval()

    def forward(self, x):
        return self.body(self, x)


def check_calls(module):
    reference = copy.deepcopy(module)
    model = build(module, (torch.ones(4),))
    for x in torch.randn(3, 4) * 5:
        assert_matches(model(x), eager(reference, (x,)))


def test_a_copy_into_a_buffer_broadcasts_and_casts():
    def body(s, x):
        before = [buffer * 1.0 for buffer in s.buffers()]
        for buffer in (s.rows, s.whole, s.flags, s.narrow):
            buffer.copy_(x)
        s.one.copy_(x.sum())
        s.floats.copy_(x.long())
        return before, s.rows.sum(), s.whole * 1.5, s.flags + 1, s.narrow + x, s.one, s.floats / 3

    zeros = {
        "rows": torch.zeros(3, 4),
        "whole": torch.zeros(4, dtype=torch.int64),
        "flags": torch.zeros(2, 4, dtype=torch.bool),
        "narrow": torch.zeros(4, dtype=torch.bfloat16),
        "one": torch.zeros(2),
        "floats": torch.zeros(4),
    }
    check_calls(Holder(body, **zeros))


def returns_the_old_value(s, x):
    old = s.p
    s.p = x * 2
    return old


def keeps_the_input(s, x):
    old, s.p = s.p, x
    return x - old, old[1:]


def swaps(s, x):
    s.p, s.q = s.q + x, s.p
    return s.p * 1, s.q * 1


def shifts(s, x):
    s.q.copy_(s.p)
    s.p.add_(x)
    return s.q * 1


def assigns_twice(s, x):
    s.p = s.p + x
    first = s.p
    s.p = s.p * 2
    return first, s.p


def writes_its_data(s, x):
    s.p.data.add_(x)
    s.q.detach()[1:].copy_(x[1:])
    return s.p + s.q


def replaces_its_data(s, x):
    old = s.p * 1
    s.p.data = x + old
    return old


ASSIGNMENTS = [
    returns_the_old_value,
    keeps_the_input,
    swaps,
    shifts,
    assigns_twice,
    writes_its_data,
]


def holder_of(body):
    return Holder(body, p=torch.randn(4), q=torch.randn(4))


def test_assignments_to_the_buffers_of_submodules():
    layers = map(holder_of, ASSIGNMENTS)
    check_calls(Case(lambda *parts: [layer(parts[-1] * 1) for layer in parts[:-1]], layers=layers))


@pytest.mark.parametrize("body", [returns_the_old_value, swaps])
def test_assignments_to_the_models_own_buffers(body):
    module = holder_of(body)
    before = copy.deepcopy(module.state_dict())
    check_calls(module)
    torch.testing.assert_close(module.state_dict(), before)


@pytest.mark.parametrize("body", [returns_the_old_value, shifts])
def test_assignments_in_an_exported_program(body):
    module = holder_of(body)
    reference, program = copy.deepcopy(module), program_of(module)
    if body is shifts:
        program = program.run_decompositions()
    model = build(program, None)
    for x in torch.randn(3, 4):
        assert_matches(model(x), eager(reference, (x,)))


def test_an_assignment_to_data_is_refused():
    with pytest.raises(vkc.Error, match=r"\.data.*use copy_"):
        build(holder_of(replaces_its_data), (torch.ones(4),))


def test_a_buffer_that_grows_is_refused():
    def body(s, x):
        s.p = torch.cat([s.p, x])
        return s.p.sum()

    with pytest.raises(vkc.Error, match=r"\[8\] to the buffer 'p'"):
        build(holder_of(body), (torch.ones(4),))


CALLS = 0


class Remembers(nn.Module):
    made = 0

    def __init__(self, how):
        super().__init__()
        self.how, self.steps, self.history, self.options = how, 0, [], {"scale": 1.0}
        self.last, self.total = None, torch.zeros(4)
        self.weight = nn.Parameter(torch.ones(4))

    def forward(self, x):
        global CALLS
        match self.how:
            case "self.steps":
                self.steps += 1
            case "self.history":
                self.history.append(1)
            case "self.options":
                self.options["scale"] /= 2
            case "self.made":
                Remembers.made += 1
            case "CALLS":
                CALLS += 1
            case "self.last":
                self.last = x * 2
            case "self.total":
                self.total = self.total + x
            case "self.weight":
                self.weight = nn.Parameter(self.weight + x)
        return x * self.steps + self.total * self.weight


@pytest.mark.parametrize(
    "name",
    [
        "self.steps",
        "self.history",
        "self.options",
        "self.made",
        "CALLS",
        "self.last",
        "self.total",
        "self.weight",
    ],
)
def test_state_that_is_not_a_buffer_is_reported(name, tmp_path):
    with pytest.warns(UserWarning, match=name):
        vkc.export(Remembers(name).eval(), (torch.ones(4),), tmp_path / "m.fb")


def test_a_model_that_changes_nothing_gets_no_warning(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        vkc.export(Remembers("").eval(), (torch.ones(4),), tmp_path / "m.fb")


def add(s, x):
    return s.total.add_(x).sum()


def read(s, x):
    return s.total * x


def program_of(module):
    return torch.export.export(module, (torch.ones(4),))


def test_one_tensor_by_two_paths_is_one_state():
    total = torch.ones(4)
    deeper = Case(lambda inner, x: inner(x), layers=[Holder(add, total=total)])
    plain = Holder(read)
    plain.total = total
    methods = {"read": Holder(read, total=total), "add": deeper}
    methods["attribute"] = Case(lambda _, inner, x: inner(x), layers=[nn.ReLU(), plain])
    model = build({name: program_of(module) for name, module in methods.items()}, None)
    x = torch.arange(4.0)
    model(x, method="add")
    assert_matches(model(x, method="read"), [(1 + x) * x])
    assert_matches(model(x, method="attribute"), [(1 + x) * x])


def test_one_tensor_by_two_names_in_one_method():
    def body(s, x):
        s.p.add_(x)
        s.q.mul_(2)
        return s.p * 1, s.q + 1

    shared = torch.ones(4)
    check_calls(Holder(body, p=shared, q=shared))


def test_buffers_of_one_name_that_start_differently_get_a_warning():
    programs = {
        "add": program_of(Holder(add, total=torch.ones(4))),
        "read": program_of(Holder(read, total=torch.zeros(4))),
    }
    with pytest.warns(UserWarning, match="'total' starts with different values"):
        model = build(programs, None)
    assert_matches(model(torch.ones(4), method="read"), [torch.ones(4)])


def test_a_view_of_a_state_in_another_buffer_is_refused():
    whole = torch.ones(8)
    programs = {
        "add": program_of(Holder(add, total=whole[:4])),
        "read": program_of(Holder(lambda s, x: s.whole[2:6] * x, whole=whole)),
    }
    with pytest.raises(vkc.Error, match="'whole' shares part of its memory with the state 'total'"):
        build(programs, None)


class Spelled(nn.Module):
    def forward(self, pixelValues, T, t):
        return pixelValues + 10 * T + 100 * t


def test_an_input_also_has_the_users_spelling():
    a, b, c = torch.eye(3)
    with pytest.warns(UserWarning, match="the argument 't' is the input 't_1'"):
        model = build(Spelled().eval(), (a * 1, b * 1, c * 1))
    assert list(model.input_names) == ["pixelvalues", "t", "t_1"]
    expected = [torch.tensor([1.0, 10, 100])]
    assert_matches(model(pixelvalues=a, t=b, t_1=c), expected)
    assert_matches(model(pixelValues=a, T=b, t_1=c), expected)
