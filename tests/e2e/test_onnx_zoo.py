"""The zoo through both of torch.onnx's exporters: PyTorch's answers, in vkc.export's dispatches."""

import json
import warnings

import pytest
import torch

import vkc
from e2e.harness import RELATIVE_L2, eager, exported, flatten, relative_l2
from e2e.zoo import ZOO, seeded
from processes import call

QUICK = ["bert"]
# PyTorch 2.13 fails to export this with dynamo=True.
ONLY_TORCHSCRIPT = ["t5_small_encoder"]


class Flat(torch.nn.Module):
    """Tensors in and out, by position, as the TorchScript exporter needs."""

    def __init__(self, module, names):
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *inputs):
        if self.names:
            return tuple(flatten(self.module(**dict(zip(self.names, inputs, strict=True)))))
        return tuple(flatten(self.module(*inputs)))


def flat_model(name):
    module, inputs = seeded(name, small=True)
    if hasattr(module, "config"):
        module.config.use_cache = False
    if isinstance(inputs, dict):
        return Flat(module, list(inputs)).eval(), tuple(inputs.values())
    return Flat(module, None).eval(), inputs


def count_dispatches(graph, bundle):
    vkc.compile(graph, bundle, target="native")
    return len(json.loads(call("vkc", "inspect", bundle, "--json"))["programs"][0]["dispatches"])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.full) for name in ZOO]
)
def test_a_shrunken_model(name, tmp_path):
    module, inputs = flat_model(name)
    path, bundle = tmp_path / "model.onnx", tmp_path / "model.vkb"
    with exported(module, inputs) as graph:
        direct = count_dispatches(graph, bundle)
    counts = []
    for dynamo in [False] if name in ONLY_TORCHSCRIPT else [False, True]:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(module, inputs, path, dynamo=dynamo, verbose=False)
        counts.append(count_dispatches(path, bundle))
        with vkc.load(bundle) as model:
            for ours, theirs in zip(model(*inputs), eager(module, inputs), strict=True):
                assert relative_l2(ours, theirs) <= RELATIVE_L2["fp32"]
    print(f"{name}: {direct} dispatches by vkc.export, and {counts} by torch.onnx")
    assert max(counts) <= 1.1 * direct
