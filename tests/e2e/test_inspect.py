"""`vkc inspect` of a model, and the shaders that it dumps. tests/lit/bundle has the rest."""

import subprocess

from e2e.harness import compile_bundle
from e2e.sample import command, inspect


def test_a_model(sample):
    (method,) = inspect(sample.graph)["methods"]
    assert method["inputs"] == [{"name": "image", "type": "f32", "shape": [1, 3, 10, 14]}]
    assert sum(method["operators"].values()) == method["nodes"] > 10
    assert "image: f32[1, 3, 10, 14]" in command("inspect", sample.graph).stdout
    assert command("inspect", sample.graph, "--dot").stdout.count("aten.") == method["nodes"]


def test_dumped_shaders_are_valid(sample, tmp_path):
    bundle = compile_bundle(sample.graph, subgroup_size=8)
    command("inspect", bundle, "--dump-spirv", tmp_path / "new")
    shaders = list((tmp_path / "new").iterdir())
    assert len(shaders) == inspect(bundle)["shader_count"] > 5
    for shader in shaders:
        subprocess.run(["spirv-val", "--target-env", "vulkan1.1", shader], check=True)
