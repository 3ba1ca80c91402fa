"""The sampler on the GPU draws from the distribution that transformers' rules give."""

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

import vkc
from vkc.recipes._chat.sampler import sample

ROWS, VOCABULARY, DRAWS, RUNS = 250, 300, 16, 8
LOGITS = torch.randn(1, VOCABULARY, generator=torch.Generator().manual_seed(0)).half().float() * 2
EARLIER = torch.cat([LOGITS.topk(3).indices] * 2 + [LOGITS.argmin(1, keepdim=True)], 1)
IS_REPEAT = torch.isin(torch.arange(VOCABULARY), EARLIER)


class Sampler(torch.nn.Module):
    def forward(self, logits, settings, uniforms):
        return sample(logits.expand(ROWS, -1), IS_REPEAT, settings, uniforms)


@pytest.fixture(scope="module", params=["fp32", pytest.param("fp16", marks=pytest.mark.full)])
def sampler(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampler")
    example = LOGITS, torch.tensor([1, 0, 0.9, 0, 1.1]), torch.rand(ROWS, DRAWS, 2)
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
        (1.5, 40, 0.6, 0.3, 1.3),
    ],
)
def test_the_distribution(sampler, temperature, top_k, top_p, min_p, penalty):
    rules = [
        transformers.RepetitionPenaltyLogitsProcessor(penalty),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or VOCABULARY),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    chances = (
        transformers.LogitsProcessorList(rules)(EARLIER, LOGITS).double().softmax(1)[0].numpy()
    )
    settings = np.float32([1 / temperature, top_k, top_p, min_p, penalty])
    uniforms = np.random.default_rng(0).random((RUNS, ROWS, DRAWS, 2), np.float32)
    tokens = np.concatenate([sampler(LOGITS, settings, each)[0] for each in uniforms])
    counts, expected = np.bincount(tokens, minlength=VOCABULARY), chances * len(tokens)

    assert not counts[chances == 0].any()
    # The test needs about five of each, so the rare tokens count as one.
    groups = np.where(expected >= 5, np.arange(VOCABULARY), chances.argmax())
    observed, wanted = (np.bincount(groups, x) for x in (counts, expected))
    assert stats.chisquare(observed[wanted > 0], wanted[wanted > 0]).pvalue > 0.001


@pytest.mark.parametrize("uniform", [0, 1 - 2**-24])
def test_the_ends_of_the_range_draw_allowed_tokens(sampler, uniform):
    uniforms = np.full((ROWS, DRAWS, 2), uniform, np.float32)
    [tokens] = sampler(LOGITS, np.float32([1, 5, 1, 0, 1]), uniforms)
    allowed = LOGITS.topk(5).indices
    assert set(tokens) == {int(allowed.max() if uniform else allowed.min())}
