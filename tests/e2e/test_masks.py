"""What a mask hides leaves no trace, and what eager PyTorch lets through still comes through."""

import math

import torch

from e2e.harness import Case, check

INF, NAN = math.inf, math.nan
LOWEST = torch.finfo(torch.float32).min


def attention_case(mask, junk=NAN):
    """The last key is junk, and `keep` hides it. It hides every key from one query."""
    q, k, v = torch.randn(2, 5, 8), torch.randn(2, 6, 8), torch.randn(2, 6, 4)
    k[:, -1, 3] = junk
    keep = torch.rand(5, 6) < 0.7
    keep[:, -1], keep[2] = False, False
    return Case(lambda q, k, v, keep: mask(q @ k.mT, keep).softmax(-1) @ v, q, k, v, keep)


def causal():
    return torch.ones(5, 6, dtype=torch.bool).tril()


def test_junk_under_a_fill_does_not_spread():
    masks = {
        "minus infinity": lambda s, keep: s.masked_fill(~keep, -INF),
        "lowest": lambda s, keep: s.masked_fill(~keep, LOWEST),
        "where": lambda s, keep: torch.where(keep, s / 3, -1e30),
        "then scaled": lambda s, keep: s.masked_fill(~keep, -INF) / 3 + 1,
        "twice": lambda s, keep: s.masked_fill(~keep, -INF).masked_fill(~causal(), LOWEST),
        "causal": lambda s, _: s.masked_fill(~causal(), -INF),
    }
    cases = {name: attention_case(mask) for name, mask in masks.items()}
    cases["infinite"] = attention_case(masks["minus infinity"], INF)
    cases["huge"] = attention_case(masks["where"], 1e35)
    check(cases)


def test_a_mask_that_is_added_keeps_its_meaning():
    def twice(s, keep):
        return s + torch.where(keep, 0, LOWEST) + torch.where(causal(), 0, LOWEST)

    cases = {
        "NaN spreads": attention_case(lambda s, keep: s + torch.where(keep, 0, -INF)),
        "two lowest make minus infinity": attention_case(twice, 1),
    }
    check(cases)
