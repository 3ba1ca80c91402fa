"""Bundles load, with every pipeline created, on Mesa's Adreno compiler."""

import runpy
from pathlib import Path

import pytest

from e2e.harness import compile_bundle
from e2e.sample import inspect

measure = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "adreno.py"))["measure"]


@pytest.mark.full
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("target", ["adreno", "portable", "default"])
def test_every_pipeline_is_created(sample, target, precision):
    bundle = compile_bundle(sample.graph, target=target, precision=precision)
    best = next(
        p for p in inspect(bundle)["programs"] if p["requirements"]["subgroup_size"] in (0, 64)
    )
    program, pipelines = measure(bundle)
    assert program == best["name"]
    assert len(pipelines) == len(best["dispatches"])
    if target == "adreno":
        assert [each for each in pipelines if each.spills > 0] == []
