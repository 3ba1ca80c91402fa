"""Attention and quantised matrix-vector products in halves or in fixed point, as on phones."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend

from e2e.harness import Case, Together, as_array, dispatches, eager, exported, load, relative_l2


def attention(heads, queries, keys, width, value_width, shared=1, **options):
    q = torch.randn(1, heads, queries, width)
    k, v = (torch.randn(1, heads // shared, keys, n) for n in (width, value_width))
    return Case(lambda *qkv: attend(*qkv, enable_gqa=shared > 1, **options), q, k, v)


def run(module, kernel, count, **flags):
    with exported(module, module.inputs) as graph:
        inputs = list(map(as_array, module.inputs))
        in_floats = load(graph, precision="fp16", no_fp16_arithmetic=True, **flags)(*inputs)
        in_halves = load(graph, precision="fp16", **flags)(*inputs)
        assert sum(kernel in str(each) for each in dispatches(graph)) == count
    return in_halves, in_floats


@pytest.mark.parametrize("target", ["mali", "adreno"])
def test_attention(target):
    cases = [
        attention(8, 261, 150, 64, 64),
        attention(8, 270, 270, 24, 10, shared=2, is_causal=True),
        attention(8, 259, 37, 7, 80, attn_mask=torch.rand(259, 37) > 0.3),
    ]
    module = Together(cases)
    in_halves, _ = run(module, "half attention", len(cases), target=target)
    for actual, expected in zip(in_halves, eager(module, module.inputs), strict=True):
        assert relative_l2(actual, expected) < 3e-3


def only_with(feature, folder):
    """The flags for a bundle whose one program has that feature."""
    path = folder / "target.json"
    path.write_text(json.dumps({"features": {feature: True}, "limits": {"storage_buffers": 8}}))
    return {"target": str(path), "subgroup_size": 0}


@pytest.mark.parametrize("scheme", ["q4", "q8"])
@pytest.mark.parametrize(
    ("feature", "kernel"),
    [
        ("float16", "half dot"),
        ("integer_dot_product", "fixed-point dot"),
        ("mixed_dot_product", "fixed-point dot"),
    ],
)
def test_quantised_weights_times_a_vector(scheme, feature, kernel, tmp_path):
    # Unscaled, the sums of the loud case would overflow.
    cases = [
        Case(lambda layer, x: layer(x), loudness * torch.randn(1, 256), layers=[nn.Linear(256, 70)])
        for loudness in (0.5, 200)
    ]
    rounded, in_floats = run(
        Together(cases), kernel, 2, quantize=scheme, **only_with(feature, tmp_path)
    )
    for actual, expected in zip(rounded, in_floats, strict=True):
        assert relative_l2(actual, expected) < 3e-3


def test_fixed_point_keeps_zeros_outliers_and_nan(tmp_path):
    x = torch.randn(1, 256)
    module = Together([Case(lambda layer, x: layer(x), x, layers=[nn.Linear(256, 70)])])
    flags = {"precision": "fp16", "quantize": "q4"} | only_with("integer_dot_product", tmp_path)
    with exported(module, module.inputs) as graph:
        in_floats = load(graph, no_fp16_arithmetic=True, **flags)
        rounded = load(graph, **flags)
        assert "fixed-point dot" in str(dispatches(graph))
    x = as_array(x)
    x[0, :32] = 0
    x[0, 40] = -3000
    assert relative_l2(np.asarray(rounded(x)), np.asarray(in_floats(x))) < 1e-3
    for bad in (np.nan, np.inf):
        x[0, 100] = bad
        assert np.isnan(rounded(x)).all()


@pytest.mark.parametrize("feature", ["float16", "integer_dot_product"])
def test_a_merged_norm_takes_rows_that_halves_cannot_hold(feature, tmp_path):
    layers = nn.Sequential(nn.Linear(256, 256), nn.RMSNorm(256), nn.Linear(256, 70, bias=False))
    x = 1e6 * torch.randn(1, 256)
    module = Together([Case(lambda layers, x: layers(x), x, layers=[layers])])
    flags = {"quantize": "q4"} | only_with(feature, tmp_path)
    with exported(module, module.inputs) as graph:
        in_floats = load(graph, precision="fp32", **flags)
        merged = load(graph, precision="fp16", **flags)
        assert not any(each["kernel"].startswith("rms") for each in dispatches(graph))
    assert relative_l2(np.asarray(merged(x)), np.asarray(in_floats(x))) < 3e-3
