"""No seeded mutation of a good file crashes its reader."""

import subprocess

import pytest

from fuzz.seeds import write_seeds


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    root = tmp_path_factory.mktemp("seeds")
    write_seeds(root)
    return root


@pytest.mark.parametrize(
    ("target", "rounds"),
    [
        ("bundle", 10000),
        ("executorch", 200),
        ("graph", 5000),
        ("npy", 20000),
        ("onnx", 300),
        ("text_ir", 300),
        ("tokenizer", 5000),
    ],
)
def test_mutations(seeds, target, rounds):
    files = sorted((seeds / target).iterdir())
    done = subprocess.run([f"{target}-fuzzer", str(rounds), *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
