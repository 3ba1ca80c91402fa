"""The compiler builds and works with the newest LLVM that Debian offers."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from e2e.harness import relative_l2
from e2e.sample import export_sample
from processes import call

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(shutil.which("vkc")).resolve().parents[1]
# These stay as they are in the build that is being tested.
INHERITED = {"CMAKE_IGNORE_PREFIX_PATH", "CMAKE_EXE_LINKER_FLAGS", "VulkanHeaders_DIR"}
INHERITED |= {"glslang_DIR", "SPIRV-Tools_DIR", "SPIRV-Tools-opt_DIR"}


@pytest.mark.full
def test_the_compiler_builds_against_the_newest_llvm(tmp_path):
    configs = Path("/usr/lib").glob("llvm-*/lib/cmake/llvm/LLVMConfig.cmake")
    version = max(int(config.parts[3].removeprefix("llvm-")) for config in configs)
    assert version > 14
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    options = [f"-D{line}" for line in cache if line.split(":")[0] in INHERITED]
    options += [f"-DLLVM_DIR=/usr/lib/llvm-{version}/lib/cmake/llvm", "-DVKC_BUILD_TESTS=OFF"]
    options += ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]
    folder = ROOT / ".dev" / f"llvm-{version}"
    call("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count())
    call("ninja", "-C", folder, "-j", jobs, "-k", "0", "vkc")

    program, sample = folder / "bin/vkc", export_sample(tmp_path)
    assert "--precision" in call(program, "compile", "--help")
    call(program, "compile", sample.graph, "-o", tmp_path / "model.vkb", "--target", "portable")
    call(program, "run", tmp_path / "model.vkb", "-i", sample.input, "-o", tmp_path)
    assert relative_l2(np.load(tmp_path / "output0.npy"), sample.expected) < 1e-4
