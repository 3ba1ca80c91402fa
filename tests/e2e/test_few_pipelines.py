"""`--few-pipelines` gives layers of one kind one shader."""

import pytest
import torch
from torch import nn

from e2e.harness import (
    RELATIVE_L2,
    Case,
    as_array,
    compile_bundle,
    dispatches,
    eager,
    exported,
    load,
    relative_l2,
)


def pipelines(graph, **flags):
    compile_bundle(graph, subgroup_size=0, **flags)
    return len({dispatch["pipeline"] for dispatch in dispatches(graph)})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_layers_of_many_sizes_share_shaders(precision):
    """There are more pointwise layers than one shader can serve."""
    widths = [16 * (2 + i % 3 + i // 7) for i in range(20)]
    layers = [nn.Conv2d(32, widths[0], 1)]
    for i, (before, after) in enumerate(zip(widths, [*widths[1:], 16], strict=True)):
        layers += [nn.Conv2d(before, after, 1), nn.Tanh()]
        if i % 7 == 3:
            layers += [nn.Conv2d(after, after, 3, stride=2, padding=1), nn.Tanh()]
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            nn.init.orthogonal_(layer.weight)
    module = Case(
        lambda net, x: net(x), torch.randn(1, 32, 48, 48), layers=[nn.Sequential(*layers)]
    )
    flags = {"target": "mali", "precision": precision}
    with exported(module, module.inputs) as graph:
        assert pipelines(graph, few_pipelines=True, **flags) <= pipelines(graph, **flags) / 2
        [actual] = load(graph, few_pipelines=True, **flags)(*map(as_array, module.inputs))
    [expected] = eager(module, module.inputs)
    assert relative_l2(actual, expected) < RELATIVE_L2[precision]


def test_sharers_may_have_a_dynamic_number_of_workgroups():
    layers = [nn.Linear(128 + 32 * i, 160 + 32 * i) for i in range(4)]
    module = Case(lambda net, x: net(x), torch.randn(9, 128), layers=[nn.Sequential(*layers)])
    rows = torch.export.Dim("rows", min=3, max=200)
    with exported(module, module.inputs, (({0: rows},),)) as graph:
        assert pipelines(graph, few_pipelines=True) < pipelines(graph)
        model = load(graph, few_pipelines=True)
    for count in (3, 77, 200):
        x = torch.randn(count, 128)
        [expected] = eager(module, (x,))
        assert relative_l2(*model(as_array(x)), expected) < RELATIVE_L2["fp32"]
