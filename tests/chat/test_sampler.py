"""The sampler on the GPU draws from the distribution that transformers' rules give."""

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

import vkc
from vkc.recipes._chat import sampler as rules

ROWS, VOCABULARY, DRAWS, RUNS = 100, 300, 16, 12
LOGITS = torch.randn(1, VOCABULARY, generator=torch.Generator().manual_seed(0)).half().float() * 2
EARLIER = torch.cat([LOGITS.topk(3).indices] * 2 + [LOGITS.argmin(1, keepdim=True)], 1)
IS_REPEAT = torch.isin(torch.arange(VOCABULARY), EARLIER)


class Sampler(torch.nn.Module):
    def forward(self, logits, settings, top_k, uniforms):
        scores = rules.penalise(logits, IS_REPEAT, settings[3]).expand(uniforms.shape[0], -1)
        return (
            rules.draw_from_all(scores, scores.argmax(1), settings[:3], uniforms),
            rules.draw_from_top_k(scores, top_k, settings[:3], uniforms),
        )


def draw(sampler, settings, top_k, uniforms):
    return sampler(LOGITS, np.float32(settings), np.int32(top_k or 1), uniforms)[top_k > 0]


@pytest.fixture(scope="module", params=["fp32", pytest.param("fp16", marks=pytest.mark.full)])
def sampler(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampler")
    example = (
        LOGITS,
        torch.tensor([1, 0.9, 0, 1.1]),
        torch.tensor(9).int(),
        torch.rand(ROWS, DRAWS, 2),
    )
    vkc.export(Sampler().eval(), example, folder / "model.fb")
    vkc.compile(folder / "model.fb", folder / "model.vkb", subgroup_size=0, precision=request.param)
    return vkc.load(folder / "model.vkb")


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p", "penalty"),
    [
        (1.0, 0, 1.0, 0.0, 1.0),
        (0.7, 5, 1.0, 0.0, 1.0),
        # The nucleus has more tokens than top-k could keep.
        (3.0, 0, 0.8, 0.0, 1.0),
        (1.0, 0, 1.0, 0.1, 1.0),
        (1.5, 0, 0.6, 0.02, 1.3),
        (1.5, 20, 0.6, 0.0, 1.3),
        (1.5, 30, 0.9, 0.3, 1.3),
    ],
)
def test_the_distribution(sampler, temperature, top_k, top_p, min_p, penalty):
    processors = [
        transformers.RepetitionPenaltyLogitsProcessor(penalty),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or VOCABULARY),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    chances = (
        transformers.LogitsProcessorList(processors)(EARLIER, LOGITS).double().softmax(1)[0].numpy()
    )
    settings = 1 / temperature, top_p, min_p, penalty
    uniforms = np.random.default_rng(0).random((RUNS, ROWS, DRAWS, 2), np.float32)
    tokens = np.concatenate([draw(sampler, settings, top_k, each) for each in uniforms])
    counts, expected = np.bincount(tokens, minlength=VOCABULARY), chances * len(tokens)

    assert not counts[chances == 0].any()
    # The test needs about five of each, so the rare tokens count as one.
    groups = np.where(expected >= 5, np.arange(VOCABULARY), chances.argmax())
    observed, wanted = (np.bincount(groups, x) for x in (counts, expected))
    assert stats.chisquare(observed[wanted > 0], wanted[wanted > 0]).pvalue > 0.001


@pytest.mark.parametrize("top_k", [0, 20])
def test_the_ends_of_the_range_draw_allowed_tokens(sampler, top_k):
    allowed = (LOGITS[0] - LOGITS.max()).exp() >= 0.3
    for uniform in 0, 1 - 2**-24:
        uniforms = np.full((ROWS, DRAWS, 2), uniform, np.float32)
        tokens = draw(sampler, (1, 1, 0.3, 1), top_k, uniforms)
        assert allowed[tokens].all()


@pytest.mark.parametrize("k", [1, 7, 128])
def test_the_top_k_of_a_large_vocabulary_with_ties(k):
    scores = torch.randn(2, 50_001, generator=torch.Generator().manual_seed(0)).mul(8).round()
    # The best may lie side by side, or apart.
    scores[0, 300:400] += 30
    best, tokens = rules._top_k(scores, k)
    assert torch.equal(best, scores.topk(k).values)
    assert torch.equal(scores.gather(1, tokens), best)
    assert [len(set(row)) for row in tokens.tolist()] == [k, k]
