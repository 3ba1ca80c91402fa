"""Mixtures of experts, as transformers builds them by default."""

import json

import pytest
import torch
import transformers.integrations.moe
from torch.export import Dim

from e2e.harness import RELATIVE_L2, Case, eager, exported, load, relative_l2
from vkc._cli import run_cli

SIZES = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "use_cache": False}
MIXTURES = {
    "Mixtral": {"num_local_experts": 4},
    "Qwen3Moe": {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32},
    "GptOss": {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 16},
}


@pytest.mark.parametrize(
    "name",
    ["Mixtral", *(pytest.param(name, marks=pytest.mark.full) for name in ("Qwen3Moe", "GptOss"))],
)
def test_a_mixture_of_experts(name):
    config = getattr(transformers, f"{name}Config")(
        **SIZES, **MIXTURES[name], initializer_range=0.2
    )
    module = getattr(transformers, f"{name}ForCausalLM")(config)
    case = Case(lambda model, ids: model(ids).logits, layers=[module])
    shapes = (({1: Dim("length", min=1, max=24)},),)
    with exported(case, (torch.randint(50, (1, 5)),), shapes) as graph:
        model = load(graph)
    for length in (24, 1, 7):
        ids = torch.randint(50, (1, length))
        assert relative_l2(model(ids)[0], eager(case, (ids,))[0]) < RELATIVE_L2["fp32"]


def grouped_product(transposed, *shape):
    """The first, third and last experts get 2, 1 and 2 rows, and the last row is in no group."""

    def body(experts, x, ends):
        weight = experts.weight.mT if transposed else experts.weight
        return torch.ops.transformers.grouped_mm_fallback(x, weight, ends)

    experts = torch.nn.Module()
    experts.weight = torch.nn.Parameter(torch.randn(shape))
    ends = torch.tensor([2, 2] + [3] * (shape[0] - 3) + [5], dtype=torch.int32)
    return Case(body, torch.randn(6, shape[2 if transposed else 1]), ends, layers=[experts])


@pytest.mark.parametrize("transposed", [pytest.param(False, marks=pytest.mark.full), True])
def test_experts_are_quantised(transposed):
    case = grouped_product(transposed, 4, 256, 256)
    [expected] = eager(case, case.inputs)
    with exported(case, case.inputs) as graph:
        assert relative_l2(load(graph)(*case.inputs)[0], expected) < RELATIVE_L2["fp32"]
        for scheme, bits, error in [("q8", 8, 0.02), ("q4", 4, 0.12), ("dq8q4", 4, 0.12)]:
            assert relative_l2(load(graph, quantize=scheme)(*case.inputs)[0], expected) < error
            bundle = json.loads(run_cli("inspect", str(graph.with_suffix(".vkb")), "--json"))
            assert bundle["programs"][0]["weight_bytes"] < 4 * 256 * 256 * (bits + 1) / 8


@pytest.mark.parametrize("transposed", [False, True])
def test_experts_may_fill_many_bindings(transposed, tmp_path):
    case = grouped_product(transposed, 7, *((330, 128) if transposed else (128, 330)))
    [expected] = eager(case, case.inputs)
    target = tmp_path / "small.json"
    target.write_text(json.dumps({"limits": {"storage_buffer_bytes": 128 << 10}}))
    with exported(case, case.inputs) as graph:
        whole = load(graph, quantize="q4", subgroup_size=0)(*case.inputs)[0]
        for flags, right in ({}, expected), ({"quantize": "q4"}, torch.as_tensor(whole)):
            [actual] = load(graph, target=target, subgroup_size=0, **flags)(*case.inputs)
            assert relative_l2(actual, right) < RELATIVE_L2["fp32"]
