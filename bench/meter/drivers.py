"""Fetches Mesa's drivers, and runs a program on one of them with the capture layer.

They come from Debian's unstable suite, with the C library that they need, and are unpacked into a
private folder. Each runs over a stub of its kernel driver, so it compiles and executes nothing.
"""

import fcntl
import functools
import gzip
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from meter import Error
from meter.gpus import Gpu

SOURCES = Path(__file__).resolve().parent
HOME = Path(os.environ.get("VKC_PHONES", SOURCES.parents[1] / ".dev" / "phones")).resolve()

# Python is there to run ncnn.
_PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim", "python3-minimal", "libgomp1"]
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass(frozen=True)
class Architecture:
    processor: str
    # A Cortex-A72 has no pointer authentication, which is very slow to emulate.
    emulator: tuple[str, ...] = ()


ARCHITECTURES = {
    "amd64": Architecture("x86_64"),
    "arm64": Architecture("aarch64", ("qemu-aarch64", "-cpu", "cortex-a72")),
}


@dataclass(frozen=True)
class Recorded:
    """A dispatch, as the capture layer saw it."""

    pipeline: Path
    groups: tuple[int, ...]
    push_constants: tuple[int, ...]


class CompilerError(Error):
    def __init__(self, message: str, shaders: list[bytes]) -> None:
        super().__init__(message)
        # The SPIR-V that the driver refused, or was compiling when it crashed.
        self.shaders = shaders


def call(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    """The stubs are noisy on stderr, which is therefore shown only after a failure."""
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise Error(f"{command[0]} is not installed; docs/phones.md lists what is needed") from None
    if done.returncode != 0:
        said = "\n".join((done.stdout + done.stderr).splitlines()[-20:])
        raise Error(f"{Path(command[0]).name} ended with status {done.returncode}:\n{said}")
    return done.stdout


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _download(architecture: str, folder: Path) -> list[Path]:
    """apt works in `folder` as if nothing were installed, and so fetches every dependency."""
    mirrors = call("apt-get", "indextargets", "--format=$(SITE)", "Label: Debian").split()
    if not mirrors:
        raise Error("apt knows no Debian mirror; this needs Debian, after `apt-get update`")
    for name in ("lists/partial", "archives/partial", "empty"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirrors[0]} sid main\n")
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "Dir::Cache": folder,
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": folder / "status",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    call(*apt, "update")
    call(*apt, "install", "--yes", "--download-only", *_PACKAGES)
    return sorted(folder.glob("archives/*.deb"))


@functools.cache
def system_root(architecture: str) -> Path:
    root = HOME / architecture
    with exclusively(HOME):
        if not root.exists():
            print(f"fetching Mesa for {architecture} into {root}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=HOME) as scratch:
                for package in _download(architecture, Path(scratch)):
                    call("dpkg-deb", "--extract", package, Path(scratch, "root"))
                Path(scratch, "root").rename(root)
    return root


@functools.cache
def mesa_version(architecture: str) -> str:
    changes = system_root(architecture) / "usr/share/doc/mesa-vulkan-drivers/changelog.Debian.gz"
    with gzip.open(changes, "rt") as text:
        return re.findall(r"\((.*?)\)", text.readline())[0]


def _host_package(name: str) -> Path:
    prefixes = (Path(sys.prefix), Path("/usr"))
    patterns = (f"share/cmake/{name}", f"lib/*/cmake/{name}")
    for found in (path for prefix in prefixes for each in patterns for path in prefix.glob(each)):
        return found
    raise Error(f"the CMake package {name} is not installed; run this through `./dev run`")


@functools.cache
def tools(architecture: str) -> Path:
    """The folder of the capture layer and `load-bundle`, which are kept up to date."""
    # Several checkouts may share HOME.
    folder = HOME / f"tools-{architecture}-{zlib.crc32(bytes(SOURCES)):08x}"
    prefix = f"{ARCHITECTURES[architecture].processor}-linux-gnu"
    options = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_C_COMPILER": f"{prefix}-gcc",
        "CMAKE_CXX_COMPILER": f"{prefix}-g++",
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_UNITY_BUILD_BATCH_SIZE": "0",
        # Only headers come from these packages, so the host's serve.
        "FlatBuffers_DIR": _host_package("flatbuffers"),
        "VulkanHeaders_DIR": _host_package("VulkanHeaders"),
    }
    with exclusively(folder):
        if not (folder / "build.ninja").exists():
            flags = (f"-D{name}={value}" for name, value in options.items())
            call("cmake", "-S", SOURCES, "-B", folder, "-G", "Ninja", *flags)
        call("ninja", "-C", folder)
    return folder


def capture(
    gpu: Gpu, *command: str | Path, variables: dict[str, str] | None = None
) -> tuple[str, list[Recorded]]:
    """Runs a program of the GPU's architecture, and gives its output and its dispatches."""
    compiler = gpu.compiler
    architecture = ARCHITECTURES[compiler.architecture]
    root = system_root(compiler.architecture)
    libraries = root / "usr" / "lib" / f"{architecture.processor}-linux-gnu"
    cache = HOME / "pipelines" / mesa_version(compiler.architecture) / gpu.title
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        log.touch()
        environment = {
            "PATH": os.environ["PATH"],
            "VK_DRIVER_FILES": f"{root}/usr/share/vulkan/icd.d/{compiler.driver}_icd.json",
            "VK_LAYER_PATH": str(tools(compiler.architecture) / "layers"),
            "VK_INSTANCE_LAYERS": "VK_LAYER_VKC_capture",
            "VK_LOADER_LAYERS_DISABLE": "~implicit~",
            "VKC_CAPTURE_CACHE": str(cache),
            "VKC_CAPTURE_LOG": str(log),
            "MESA_SHADER_CACHE_DISABLE": "true",
            # These builds check their IR after every pass, which takes most of the time.
            "NIR_DEBUG": "novalidate",
        }
        failure = None
        try:
            output = call(
                *architecture.emulator,
                next(libraries.glob("ld-linux-*")),
                *("--library-path", libraries),
                *("--preload", libraries / f"lib{compiler.shim}_noop_drm_shim.so"),
                *command,
                environment=environment | gpu.environment | (variables or {}),
            )
        except Error as error:
            failure = error
        # After a refusal the runtime goes on to its next program, and may succeed.
        if shaders := [path.read_bytes() for path in log.parent.glob("log.*")]:
            raise CompilerError(str(failure or "the driver refused it"), shaders)
        if failure:
            raise failure
        lines = [line.split() for line in log.read_text().splitlines()]
    return output, [
        Recorded(cache / name, tuple(map(int, words[:3])), tuple(map(int, words[3:])))
        for name, *words in lines
    ]
