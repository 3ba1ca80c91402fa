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


def test_inspect_opens_with_a_summary(sample):
    bundle = compile_bundle(sample.graph, target="portable")
    for path, facts in (
        (sample.graph, ["image: f32[1, 3, 10, 14]", "aten.linear.default"]),
        (bundle, ["image: float32[1, 3, 10, 14]", "portable/baseline", "of weights", "FLOP"]),
    ):
        summary = command("inspect", path, "--summary").stdout
        assert all(fact in summary for fact in facts), summary
        assert command("inspect", path).stdout.startswith(summary + "\n")


def test_the_summary_of_a_wide_model_fits_a_screen(tmp_path):
    inputs = "".join(f'%x{i} = input f32[4] {{name="{"é" * 50}{i}"}}\n' for i in range(30))
    outputs = "".join(f"%y{i} = map f32[4] %x{i} + 1.0\noutput %y{i}\n" for i in range(30))
    source = tmp_path / "wide.vkir"
    source.write_text("".join(f"method @m{i} {{\n{inputs}{outputs}}}\n" for i in range(9)))
    command("compile", source, "-o", tmp_path / "wide.vkb", "--target", "portable")
    lines = command("inspect", tmp_path / "wide.vkb", "--summary").stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 100
    assert "and 29 more" in "".join(lines)
