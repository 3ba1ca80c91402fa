"""Golden tests. `lit tests/lit` needs vkc, FileCheck, not and split-file on PATH."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit defines it before it runs this file.
root = Path(__file__).resolve().parents[2]

config.name = "vkc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".vkir", ".test"]
config.excludes = ["Inputs"]
config.test_exec_root = str(root / ".dev" / "lit")
config.environment.update({k: v for k, v in os.environ.items() if k.startswith(("VK", "PYTHON"))})
