"""Each way of installing vkc gives something that works outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vkc
from e2e.harness import relative_l2
from processes import call

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(shutil.which("vkc")).resolve().parents[1]


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


# Patterns for the names that Debian and conda-forge give these packages.
IN_THE_RUNTIME = ["flatbuffers", "volk", "vulkan-(headers|dev)"]
IN_THE_COMPILER = [*IN_THE_RUNTIME, "llvm", "glslang", "spirv-tools", "spirv-cross"]


def assert_has_licenses(folder, packages):
    for package in packages:
        texts = [
            path.read_text(errors="replace")
            for path in folder.rglob("*")
            if path.is_file() and re.search(package, path.relative_to(folder).parts[0])
        ]
        assert re.search("Permission is hereby|TERMS AND CONDITIONS", "".join(texts)), package


def build_and_run_app(folder, *options):
    # The driver that the tests use may need this environment's C++ runtime.
    rpath = f"-DCMAKE_BUILD_RPATH={sys.prefix}/lib"
    run("cmake", "-S", ROOT / "tests" / "package", "-B", folder, "-G", "Ninja", rpath, *options)
    run("cmake", "--build", folder)
    assert run(folder / "app") == "2 4 6\n"


def test_a_project_builds_against_the_installed_package(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved elsewhere")
    build_and_run_app(tmp_path / "app", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_has_licenses(prefix / "share/doc/vkc/licenses", IN_THE_COMPILER)


def test_runtime_lite_builds_alone(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "glslang", "Python3")]
    build_and_run_app(tmp_path, f"-DVKC_SOURCE={ROOT / 'runtime-lite'}", *absent)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    run("cmake", "--build", BUILD, "--target", "vkc-runtime-source")
    folder = tmp_path_factory.mktemp("archive")
    run("tar", "xf", max(BUILD.glob("vkc-runtime-lite-*.tar.gz")), cwd=folder)
    return next(folder.iterdir())


def test_the_archive_carries_its_licenses(archive):
    assert "Apache License" in (archive / "LICENSE").read_text()
    assert_has_licenses(archive / "third_party/licenses", IN_THE_RUNTIME)


@pytest.mark.full
def test_the_archive_cross_builds_with_a_compiler_alone(archive):
    (script,) = re.findall(r"```sh\n(.*?)```", (archive / "README.md").read_text(), re.DOTALL)
    # Debian's cross compiler also searches /usr/include, so see which headers it takes.
    compiler = "aarch64-linux-gnu-g++ -H"
    done = subprocess.run(
        ["sh", "-c", script],
        cwd=archive,
        env=os.environ | {"CXX": compiler},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert " /usr/include/" not in done.stderr
    exported = run(
        "aarch64-linux-gnu-nm", "-D", "--defined-only", archive / "libvkc-runtime-lite.so"
    )
    assert "vkc_model_load" in exported


@pytest.mark.full
def test_a_project_builds_against_the_archive(archive, tmp_path):
    build_and_run_app(tmp_path, f"-DVKC_SOURCE={archive}")


@pytest.mark.full
def test_vkc_run_for_windows_matches_pytorch_under_wine(archive, sample, tmp_path):
    options = ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    options.append("-DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix")
    call("cmake", "-S", archive, "-B", tmp_path / "build", "-G", "Ninja", *options)
    call("ninja", "-C", tmp_path / "build", "-j", "2", "vkc-run")

    def wine(*arguments):
        return call(
            "xvfb-run", "--auto-servernum", "wine", "build/vkc-run.exe", *arguments,
            cwd=tmp_path, timeout=900, LC_ALL="C.UTF-8",
            WINEPREFIX=str(ROOT / ".dev/wine"), WINEDEBUG="-all",
            # Without this, Wine offers to download .NET and a browser.
            WINEDLLOVERRIDES="mscoree,mshtml=",
            # Wine loads the system's C++ runtime before a driver can ask for its own.
            LD_LIBRARY_PATH=f"{sys.prefix}/lib",
        )  # fmt: skip

    vkc.compile(sample.graph, tmp_path / "模型.vkb", self_test=sample.input)
    shutil.copy(sample.input, tmp_path / "entrée.npy")
    # The second run reads the pipeline cache, and replaces the outputs.
    for _ in range(2):
        wine("run", "模型.vkb", "-i", "entrée.npy", "-o", "结果", "--pipeline-cache", "缓存")
        assert relative_l2(np.load(tmp_path / "结果/output0.npy"), sample.expected) < 1e-4
        assert (tmp_path / "缓存").stat().st_size > 0
    profile = json.loads(wine("bench", "模型.vkb", "--runs", "2", "--profile", "--json"))
    assert sum(row["share"] for row in profile["dispatches"]) == pytest.approx(1)


USE_THE_PACKAGE = """
import sys, numpy, torch, vkc
assert vkc.__file__.startswith(sys.prefix)
module, x = torch.nn.Linear(5, 3), torch.randn(2, 5)
vkc.export(module, (x,), "model.fb")
vkc.compile("model.fb", "model.vkb")
numpy.testing.assert_allclose(vkc.load("model.vkb")(x)[0], module(x).detach(), atol=1e-5)
"""


def install_and_use(requirement, folder):
    """The new environment borrows torch from this one, which does not have vkc installed."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {
        "PATH": "/usr/bin:/bin"
    }
    run(sys.executable, "-m", "venv", folder / "venv")
    (site,) = folder.glob("venv/lib/python3.*/site-packages")
    run(folder / "venv/bin/pip", "install", requirement, env=environment, cwd=folder)
    (site / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    run(folder / "venv/bin/python", "-c", USE_THE_PACKAGE, env=environment, cwd=folder)
    assert "Programs" in run(
        folder / "venv/bin/vkc", "inspect", "model.vkb", env=environment, cwd=folder
    )
    return site / "vkc" / "_prefix"


@pytest.mark.full
def test_the_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    prefix = install_and_use(next(tmp_path.glob("vkc-*.whl")), tmp_path)
    assert_has_licenses(prefix / "share/doc/vkc/licenses", IN_THE_COMPILER)
    assert list(prefix.parents[1].glob(f"vkc-{vkc.__version__}.dist-info/licenses/LICENSE"))
    libraries = run("ldd", prefix / "bin" / "vkc")
    outside = [line for line in libraries.splitlines() if "=>" in line and str(prefix) not in line]
    system = r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so"
    assert [line for line in outside if not re.search(system, line)] == []


@pytest.mark.full
def test_the_git_url(tmp_path, monkeypatch):
    # Optimising takes most of the time, and the wheel's test does it.
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")
    install_and_use(f"git+{ROOT.as_uri()}", tmp_path)
