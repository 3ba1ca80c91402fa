"""The files of every format version, and the first release's C program, work with today's code."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import vkc
from e2e.harness import FP16, FP32, assert_matches

HERE = Path(__file__).parent
SCHEMAS = HERE.parents[1] / "schema"
VERSIONS = ["v1", "v2"]


def check_app(bundle, version, tolerance):
    done = subprocess.run(["vkc-first-app", bundle], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    actual = [np.array(line.split(), np.float32) for line in done.stdout.splitlines()]
    expected = json.loads((HERE / version / "expected.json").read_text())
    assert_matches(actual, list(map(torch.tensor, expected)), tolerance)


def conforms(schema, earlier):
    command = ["flatc", "--conform", earlier, schema]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("name", "tolerance"), [("buffers", FP32), ("textures", FP16)])
def test_an_old_bundle_runs(version, name, tolerance):
    check_app(HERE / version / f"{name}.vkb", version, tolerance)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_old_graph_compiles(version, tmp_path):
    vkc.compile(HERE / version / "model.fb", tmp_path / "model.vkb")
    check_app(tmp_path / "model.vkb", version, FP32)


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_old_files_with_stages_and_metadata(version, tmp_path):
    facts = json.loads((HERE / version / "staged.json").read_text())
    expected = [torch.tensor(facts["grown"]), torch.tensor(facts["bright"], dtype=torch.uint8)]
    vkc.compile(HERE / version / "staged.fb", tmp_path / "staged.vkb")
    for bundle in (HERE / version / "staged.vkb", tmp_path / "staged.vkb"):
        assert vkc.read_metadata(bundle)["labels"] == facts["labels"].encode()
        with vkc.load(bundle) as model:
            assert_matches(model(np.array(facts["pixels"], np.uint8)), expected)


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_an_old_bundle_that_binds_its_input_in_parts(version):
    x = torch.randn(300, 256)
    with vkc.load(HERE / version / "banded.vkb") as model:
        assert_matches(model(x), [x * 2 + 1])


@pytest.mark.parametrize(
    "earlier", sorted(HERE.glob("v*/*.fbs")), ids=lambda x: "/".join(x.parts[-2:])
)
def test_a_schema_only_grows(earlier, tmp_path):
    name = earlier.name
    assert conforms(SCHEMAS / name, earlier)
    text = (SCHEMAS / name).read_text()
    (tmp_path / name).write_text(
        text.replace("  version: uint;", "  early: int;\n  version: uint;")
    )
    assert not conforms(tmp_path / name, earlier)
