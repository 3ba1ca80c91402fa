"""Draws tokens from logits, as part of the model. The rules and their order are transformers'.

The vocabulary is never sorted. Top-k and min-p are thresholds. A draw then walks the running total
of the weights, first by blocks and then inside one. Top-p is met by rejection: of several
independent draws, the first that lies in the nucleus is kept.
"""

import math

import torch
import torch.nn.functional as F

from vkc.recipes._chat.tables import MAX_TOP_K

# The inverse temperature, top-k, top-p, min-p and the repetition penalty.
SETTING_COUNT = 5
MAX_DRAWS = 64
# Scores and weights are scaled past the range of halves, so that `--precision fp16` keeps them in
# fp32. There a score equals its own copy in the top k, and the many small weights do not vanish.
_SCALE = 2.0**20


def sample(
    logits: torch.Tensor, is_repeat: torch.Tensor, settings: torch.Tensor, uniforms: torch.Tensor
) -> torch.Tensor:
    """A token for each row of `logits`. `uniforms` is [rows, draws, 2]."""
    sharpness, top_k, top_p, min_p, penalty = settings.unbind()
    factor = torch.where(is_repeat, torch.where(logits < 0, penalty, 1 / penalty), 1)
    scores = logits * (factor * _SCALE)

    best, best_tokens = scores.topk(min(MAX_TOP_K, scores.shape[1]))
    kth = best[:, (top_k.long() - 1).clamp(0, best.shape[1] - 1)[None]]
    weights = torch.exp((scores - best[:, :1]) * (sharpness / _SCALE)) * _SCALE
    weights = torch.where((top_k == 0) | (scores >= kth), weights, 0)
    drawn = _draw(torch.where(weights >= min_p * _SCALE, weights, 0), uniforms)

    is_likelier = scores[:, None] > scores.gather(1, drawn)[..., None]
    likelier = torch.where(is_likelier, weights[:, None], 0).sum(2)
    is_in_nucleus = (likelier < top_p * weights.sum(1, keepdim=True)) | (top_p == 1)
    # A top-k of 1 is greedy: of tokens that tie it takes the first, as argmax does.
    is_kept = is_in_nucleus & (top_k != 1)
    # The earliest draw that is allowed has the largest key, and its low bits are its token.
    vocabulary = scores.shape[1]
    keys = (MAX_DRAWS - torch.arange(drawn.shape[1])) * vocabulary + drawn
    return (torch.where(is_kept, keys, best_tokens[:, :1]).amax(1) % vocabulary).int()


def _draw(weights: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
    rows, vocabulary = weights.shape
    width = 2 ** math.ceil(math.log2(vocabulary) / 2)
    blocks = F.pad(weights, (0, -vocabulary % width)).view(rows, -1, width)
    block = _pick(blocks.sum(2)[:, None], uniforms[..., :1])
    inside = blocks.gather(1, block[..., None].expand(-1, -1, width))
    return (block * width + _pick(inside, uniforms[..., 1:])).clamp(max=vocabulary - 1)


def _pick(weights: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
    """The first index at which the running total passes its share `uniform` of the whole.

    However the totals are rounded, it is that of a positive weight: the last, if none passes.
    """
    count, totals = weights.shape[-1], weights.cumsum(-1)
    index = torch.arange(count)
    rank = torch.where(totals > uniform * totals[..., -1:], 2 * count - 1 - index, index)
    best = torch.where(weights > 0, rank, 0).amax(-1)
    return torch.minimum(best, 2 * count - 1 - best)
