"""Draws tokens from logits, as part of the model. The rules and their order are transformers'.

Both samplers take `scores` [rows, vocabulary], the `settings` (the inverse temperature, top-p and
min-p) and `uniforms` [rows, draws, 2], and give a token for each row. Neither sorts the scores.
"""

import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F

from vkc.recipes._chat.tables import MAX_TOP_K

MAX_DRAWS = 64
# The blocks of tokens through which the search for the top k narrows down.
_BLOCKS = (256, 16, 1)
# The likeliest token's. It is past the range of halves, so that `--precision fp16` keeps weights in
# fp32, where the many small ones do not vanish.
_LARGEST_WEIGHT = 2.0**20


def penalise(logits: torch.Tensor, is_repeat: torch.Tensor, penalty: torch.Tensor) -> torch.Tensor:
    return torch.where(
        is_repeat, torch.where(logits < 0, logits * penalty, logits / penalty), logits
    )


def draw_from_top_k(
    scores: torch.Tensor, top_k: torch.Tensor, settings: torch.Tensor, uniforms: torch.Tensor
) -> torch.Tensor:
    """It needs one draw. `top_k` is an input of rank 0, which becomes a size."""
    k = top_k.item()
    torch._check(k >= 1)
    torch._check(k <= MAX_TOP_K)
    sharpness, top_p, min_p = settings.unbind()
    best, tokens = _top_k(scores, k)
    ranks = torch.arange(k)
    weights = _weigh(best, best[:, :1], sharpness)
    totals = weights.cumsum(1)
    likelier = totals - weights
    is_kept = (likelier < top_p * totals[:, -1:]) & (weights >= min_p * weights[:, :1])
    target = uniforms[:, 0, :1] * torch.where(is_kept, totals, 0).amax(1, keepdim=True)
    is_reached = (is_kept & (weights > 0) & (likelier <= target)) | (ranks == 0)
    return _token_of_last(is_reached, ranks, tokens, scores.shape[1])


def draw_from_all(
    scores: torch.Tensor, likeliest: torch.Tensor, settings: torch.Tensor, uniforms: torch.Tensor
) -> torch.Tensor:
    """`likeliest` has each row's best token, which is taken if top-p allows none of the draws.

    A draw walks the running total of the weights, first by blocks and then inside one. Top-p is met
    by rejection: of several independent draws, one that lies in the nucleus is kept.
    """
    sharpness, top_p, min_p = settings.unbind()
    vocabulary = scores.shape[1]
    likeliest = likeliest[:, None]
    weights = _weigh(scores, _take(scores, likeliest), sharpness)
    drawn = _draw(torch.where(weights >= min_p * _LARGEST_WEIGHT, weights, 0), uniforms)

    # The nucleus leaves out a token if those that are likelier hold top-p already.
    is_likelier = scores[:, None] > _take(scores, drawn)[..., None]
    excess = _in_blocks(weights[:, None] * (is_likelier.float() - top_p)).sum(3).sum(2)
    draws = torch.arange(drawn.shape[1])
    tokens = torch.where(excess < 0, drawn, likeliest)
    return _token_of_last((excess < 0) | (draws == 0), draws, tokens, vocabulary)


def _weigh(scores: torch.Tensor, best: torch.Tensor, sharpness: torch.Tensor) -> torch.Tensor:
    return torch.exp((scores - best) * sharpness) * _LARGEST_WEIGHT


def _token_of_last(
    is_chosen: torch.Tensor, places: torch.Tensor, tokens: torch.Tensor, vocabulary: int
) -> torch.Tensor:
    """One reduction finds the place and its token, as the high and the low part of a key."""
    return (torch.where(is_chosen, places * vocabulary + tokens, 0).amax(1) % vocabulary).int()


def _top_k(scores: torch.Tensor, k: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """As `topk`, with work in proportion to a `k` that is known only at run time.

    The k best tokens lie in the k blocks with the best maxima. Those are few enough to rank by
    counting, and are then opened into smaller blocks, down to single tokens.
    """
    vocabulary, widest = scores.shape[1], _BLOCKS[0]
    count = max(math.ceil(vocabulary / widest), MAX_TOP_K)
    padded = F.pad(scores, (0, count * widest - vocabulary), value=-math.inf)
    maxima = padded.unflatten(1, (-1, widest)).amax(2)
    blocks = _best_of(torch.arange(count), maxima, k)
    for outer, width in itertools.pairwise(_BLOCKS):
        index, parts = torch.arange(k * (outer // width)), outer // width
        inner = blocks[:, index // parts] * parts + index % parts
        maxima = padded.unflatten(1, (-1, width)).amax(2)
        blocks = _best_of(inner, _take(maxima, inner), k)
    return _take(padded, blocks), blocks


def _take(values: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """The clamp spares the GPU a dispatch that would check the indices."""
    return values.gather(1, index.long().clamp(0, values.shape[1] - 1))


def _best_of(names: torch.Tensor, values: torch.Tensor, k: Any) -> torch.Tensor:
    """The names of each row's k largest values, in order."""
    index = torch.arange(values.shape[1])
    own, other = values[..., None], values[:, None]
    ranks = ((other > own) | ((other == own) & (index < index[:, None]))).int().sum(2)
    return torch.where(ranks[:, None] == torch.arange(k)[:, None], names.unsqueeze(-2), 0).amax(2)


def _in_blocks(weights: torch.Tensor) -> torch.Tensor:
    """Cuts the last axis into about as many blocks as each has elements."""
    width = 2 ** math.ceil(math.log2(weights.shape[-1]) / 2)
    return F.pad(weights, (0, -weights.shape[-1] % width)).unflatten(-1, (-1, width))


def _draw(weights: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
    blocks = _in_blocks(weights)
    vocabulary, width = weights.shape[1], blocks.shape[2]
    block = _pick(blocks.sum(2)[:, None], uniforms[..., :1])
    inside = blocks.gather(1, block[..., None].expand(-1, -1, width))
    return (block * width + _pick(inside, uniforms[..., 1:])).clamp(0, vocabulary - 1)


def _pick(weights: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
    """The first index at which the running total passes its share `uniform` of the whole.

    However the totals are rounded, it is that of a positive weight: the last, if none passes.
    """
    count, totals = weights.shape[-1], weights.cumsum(-1)
    index = torch.arange(count)
    rank = torch.where(totals > uniform * totals[..., -1:], 2 * count - 1 - index, index)
    best = torch.where(weights > 0, rank, 0).amax(-1)
    return torch.minimum(best, 2 * count - 1 - best).clamp(0, count - 1)
