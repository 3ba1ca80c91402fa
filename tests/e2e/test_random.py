"""Random operators have PyTorch's distributions, and the app's seed decides their values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import Case, build, eager, evaluate, exported, load
from processes import call
from vkc._cli import run_cli

COUNT = 20_000
# The seed is fixed, so a right distribution cannot pass today and fail tomorrow.
LEAST_P_VALUE = 1e-4
WEIGHTS = torch.tensor([0.0, 5, 1, 0, 0, 2.5, 0.25, 3, 0])

# Each takes a vector of ones, and is compared with what eager PyTorch draws.
CONTINUOUS = {
    "rand": lambda x: torch.rand(x.shape),
    "uniform": lambda x: torch.empty_like(x).uniform_(-3, 5),
    "randn": lambda x: torch.randn(x.shape, generator=None),
    "normal": lambda x: torch.normal(x * 3, x / 2),
    "exponential": lambda x: torch.empty_like(x).exponential_(4),
    "difference": lambda x: torch.rand_like(x) - torch.rand_like(x),
    "neighbours": lambda x: torch.randn_like(x).diff()[::2],
    "wide_randint": lambda x: torch.randint(-(2**31), 2**31, x.shape).float(),
}
DISCRETE = {
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "bernoulli": lambda x: torch.bernoulli(x * 0.3),
    "dropout": lambda x: F.dropout(x, 0.75, training=True),
    "one_sample": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 1),
    "with_replacement": lambda x: torch.multinomial(x[0] * WEIGHTS, COUNT, True),
    "pairs": lambda x: (torch.multinomial(x[:, None] * WEIGHTS, 2) * torch.tensor([9, 1])).sum(1),
}
MORE_CONTINUOUS = {
    "normal_": lambda x: torch.empty_like(x).normal_(1, 3),
    "normal_of_numbers": lambda x: torch.normal(2, 3, x.shape),
    "normal_of_a_mean": lambda x: torch.normal(x, 0.1),
    "normal_of_a_deviation": lambda x: torch.normal(5, x * 2),
    "cauchy": lambda x: torch.empty_like(x).cauchy_(1, 2),
    "log_normal": lambda x: torch.empty_like(x).log_normal_(0.5, 0.7),
    "rrelu": lambda x: F.rrelu(-x, 0.1, 0.4, training=True),
    "gumbel_softmax": lambda x: F.gumbel_softmax(torch.stack([x, -x], 1))[:, 0],
    "laplace": lambda x: torch.distributions.Laplace(x, x).sample(),
    "float64": lambda x: torch.randn(x.shape, dtype=torch.float64),
    "bfloat16": lambda x: torch.rand(x.shape, dtype=torch.bfloat16),
}
MORE_DISCRETE = {
    "randint_like": lambda x: torch.randint_like(x, 5),
    "randint_of_bytes": lambda x: torch.randint_like(x, 250, 256, dtype=torch.uint8),
    "random_": lambda x: torch.empty_like(x).random_(9),
    "bernoulli_": lambda x: torch.empty_like(x, dtype=torch.int64).bernoulli_(0.9),
    "geometric": lambda x: torch.empty_like(x).geometric_(0.4).clamp(max=9),
    "dropout1d": lambda x: F.dropout1d(x[:, None].expand(-1, 2), 0.5, training=True).sum(1),
    "alpha_dropout": lambda x: (F.alpha_dropout(x, 0.2, training=True) * 100).round(),
    "categorical": lambda x: torch.distributions.Categorical(x[:, None] * WEIGHTS).sample(),
    "rrelu_in_eval": lambda x: (F.rrelu(x.cumsum(0) % 3 - 1, 0.1, 0.4) * 100).round(),
}


def p_value(actual, expected, is_discrete):
    if not is_discrete:
        return stats.ks_2samp(actual, expected).pvalue
    values = np.unique(expected)
    assert np.array_equal(np.unique(actual), values)
    table = [(sample[:, None] == values).sum(0) for sample in (actual, expected)]
    return stats.chi2_contingency(table).pvalue


@pytest.mark.parametrize(
    ("continuous", "discrete", "flags"),
    [
        (CONTINUOUS, DISCRETE, {}),
        pytest.param(MORE_CONTINUOUS, MORE_DISCRETE, {}, marks=pytest.mark.full),
        pytest.param(
            CONTINUOUS,
            DISCRETE,
            {"precision": "fp16", "storage": "texture"},
            marks=pytest.mark.full,
        ),
    ],
    ids=["common", "rare", "halves"],
)
def test_distributions(continuous, discrete, flags):
    draws = continuous | discrete
    case = Case(lambda x: [draw(x) for draw in draws.values()], torch.ones(COUNT))
    actual = build(case, case.inputs, **flags)(*case.inputs)
    for name, got, wanted in zip(draws, actual, eager(case, case.inputs), strict=True):
        wanted = (wanted.float() if wanted.dtype == torch.bfloat16 else wanted).numpy()
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), name
        assert p_value(got.ravel(), wanted.ravel(), name in discrete) > LEAST_P_VALUE, name


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Gives raw words, a permutation, and a sample of its input."""

    def body(x):
        words = torch.randint(-(2**31), 2**31, x.shape, dtype=torch.int32)
        return words, torch.randperm(x.shape[0]), torch.multinomial(x, 1)

    graph = tmp_path_factory.mktemp("noise") / "model.fb"
    vkc.export(Case(body), (torch.ones(8),), graph, dynamic_shapes=(({0: Dim("n", max=40)},),))
    return graph, load(graph)


def philox(counter, seed):
    a, b, c, d = counter
    for i in range(10):
        low, high = (seed + i * 0x9E3779B9) % 2**32, ((seed >> 32) + i * 0xBB67AE85) % 2**32
        left, right = divmod(c * 0xCD9E8D57, 2**32), divmod(a * 0xD2511F53, 2**32)
        a, b, c, d = left[0] ^ b ^ low, left[1], right[0] ^ d ^ high, right[1]
    return a, b, c, d


def assert_drawn(words, seed, run):
    assert words.tolist() == [philox((i, 0, run, 0), seed)[0] - 2**31 for i in range(len(words))]


def test_the_bits_are_those_of_philox(noise):
    # The known answer that Philox's authors publish.
    assert philox((0, 0, 0, 0), 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    graph, model = noise
    model.reset()
    for run, length in enumerate([5, 5, 40]):
        assert_drawn(model(torch.ones(length))[0], 0, run)
    assert_drawn(evaluate(graph.read_bytes(), torch.ones(7))[0], 0, 0)


def test_a_seed_decides_the_sequence(noise):
    model, x, seed = noise[1].fork(), torch.ones(9), 0xFEDCBA9876543210
    for _ in range(2):
        model.seed(seed)
        assert_drawn(model(x)[0], seed, 0)
        assert_drawn(model(x)[0], seed, 1)
    saved = model.save_state()
    model.reset()
    assert_drawn(model(x)[0], seed, 0)
    model.restore_state(saved)
    assert_drawn(model(x)[0], seed, 2)
    assert_drawn(model.fork()(x)[0], 0, 0)
    with pytest.raises(vkc.Error, match="seed"):
        model.seed(-1)


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_the_command_line_takes_a_seed(noise, tmp_path, program):
    np.save(tmp_path / "x.npy", WEIGHTS.numpy())
    bundle, seed = noise[0].with_suffix(".vkb"), 2**64 - 3
    call(program, "run", bundle, "-i", tmp_path / "x.npy", "--seed", str(seed), "-o", tmp_path)
    assert_drawn(np.load(tmp_path / "output0.npy"), seed, 0)


def test_every_permutation_is_as_likely(noise):
    _, model = noise
    model.reset()
    orders, counts = np.unique(
        [model(torch.ones(3))[1] for _ in range(240)], axis=0, return_counts=True
    )
    assert np.array_equal(np.sort(orders), [[0, 1, 2]] * 6)
    assert stats.chisquare(counts).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize("weights", [[0.0, 0], [1, -1e-9], [1, np.nan], [np.inf, 1]])
def test_weights_that_are_no_distribution_fail_the_run(noise, weights):
    with pytest.raises(vkc.Error, match=r"negative, infinite or NaN.*multinomial"):
        noise[1](torch.tensor(weights))


def test_verify_and_the_self_test_follow_the_same_draws(noise, tmp_path):
    graph, weights = noise[0], tmp_path / "weights.npy"
    np.save(weights, WEIGHTS.numpy())
    run_cli("verify", str(graph), "-i", str(weights), "--repeat", "3", "--subgroup-size=0")
    vkc.compile(graph, tmp_path / "tested.vkb", self_test=weights, subgroup_size=0)
    assert_drawn(vkc.load(tmp_path / "tested.vkb")(WEIGHTS)[0], 0, 0)


def test_what_a_bundle_does_not_keep_is_said():
    def seeded(x):
        torch.manual_seed(0)
        return x + torch.rand(2)

    with pytest.warns(UserWarning, match="manual_seed"), exported(Case(seeded), (torch.ones(2),)):
        pass
    own = torch.Generator()
    with pytest.raises(vkc.Error, match="one generator, which the app seeds"):
        build(Case(lambda x: x + torch.rand(2, generator=own)), (torch.ones(2),))


def test_monte_carlo_dropout():
    model = nn.Sequential(nn.Dropout(0.5)).eval()
    model[0].train()
    with pytest.warns(UserWarning, match="each run drops at random"):
        loaded = build(model, (torch.ones(64),), subgroup_size=0)
    first, second = (loaded(torch.ones(64))[0] for _ in range(2))
    assert set(first) == {0, 2}
    assert not np.array_equal(first, second)
