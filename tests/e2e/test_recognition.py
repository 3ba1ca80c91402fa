"""Norms and attention that a model spells out are found, and still give PyTorch's answers."""

import torch
from torch.nn import functional

import vkc
from e2e.harness import Case, Together, assert_matches, eager, load
from vkc._cli import run_cli

LOWEST = torch.finfo(torch.float32).min


def check_found(cases, folder, decompose=False):
    """Gives the IR after recognition."""
    together = Together(list(cases.values()))
    program = torch.export.export(together, together.inputs)
    graph = folder / "model.fb"
    vkc.export(program.run_decompositions() if decompose else program, None, graph)
    assert_matches(load(graph)(*together.inputs), eager(together, together.inputs), None, [*cases])
    passes = "merge_duplicates,recognize_norms,recognize_attention,limit_visible_keys"
    return run_cli("opt", str(graph), f"--passes={passes}")


def by_moments(x, dim):
    mean = x.mean(dim, keepdim=True)
    return (x - mean) / torch.sqrt((x - mean).pow(2).mean(dim, keepdim=True) + 1e-3)


def by_variance(x):
    variance, mean = torch.var_mean(x, (1, 2), correction=0, keepdim=True)
    return (variance + 1e-3).sqrt().reciprocal() * (x - mean)


def test_norms(tmp_path):
    bodies = {
        "llama": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3),
        "gemma": lambda x: x * torch.pow((x * x).mean(-1).unsqueeze(-1) + 1e-3, -0.5),
        "last": lambda x: by_moments(x, -1),
        "channels": lambda x: by_moments(x, 1),
        "variance": by_variance,
    }
    text = check_found({k: Case(v, torch.randn(2, 5, 7) + 3) for k, v in bodies.items()}, tmp_path)
    assert (text.count(" rms("), text.count(" standardize("), text.count("= reduce")) == (2, 3, 0)


def attention_case(body):
    keep = torch.rand(2, 1, 7, 7) > 0.4
    keep[0, 0, 2] = False
    return Case(body, *(torch.randn(2, 3, 7, width) for width in (6, 6, 5)), keep)


def spelled(mask):
    return attention_case(lambda q, k, v, keep: mask(q @ k.mT / 2, keep).softmax(-1) @ v)


def causal():
    return torch.ones(7, 7, dtype=torch.bool).tril()


def test_spelled_out_attention(tmp_path):
    cases = {
        "plain": spelled(lambda s, _: s),
        "a hidden row is NaN": spelled(lambda s, keep: s.masked_fill(~keep, -torch.inf)),
        "a filled row is even": spelled(lambda s, keep: s.masked_fill(~keep, LOWEST)),
        "added": spelled(lambda s, keep: s + torch.where(keep & causal(), 0, LOWEST)),
        "causal": spelled(lambda s, _: s + torch.full((7, 7), LOWEST).triu(1)),
        "causal, padded": spelled(lambda s, keep: torch.where(keep & causal(), s, -torch.inf)),
    }
    text = check_found(cases, tmp_path)
    assert (text.count("= attention"), text.count("visible="), text.count("softmax(")) == (6, 2, 0)


def test_attention_in_core_aten(tmp_path):
    sdpa = functional.scaled_dot_product_attention
    cases = {
        "a hidden row is zero": attention_case(sdpa),
        "causal": attention_case(lambda q, k, v, _: sdpa(q, k, v, is_causal=True)),
        "grouped": attention_case(lambda q, k, v, _: sdpa(q, k[:, :1], v[:, :1], enable_gqa=True)),
    }
    text = check_found(cases, tmp_path, decompose=True)
    assert (text.count("= attention"), text.count("visible="), text.count("softmax(")) == (3, 1, 0)
