"""runtime-lite and its tests, built alone: for Arm, and with sanitizers."""

import re
import sys
from pathlib import Path

import pytest

import processes

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CROSS = "aarch64-linux-gnu"


def call(*command, **environment):
    # A sanitizer must still know the driver's addresses when it reports.
    return processes.call(*command, VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING="1", **environment)


def build(name, options, *targets):
    """It is kept under .dev/, so that the next run builds only what has changed."""
    folder = ROOT / ".dev" / name
    call("cmake", "-S", HERE, "-B", folder, "-G", "Ninja", *options)
    call("ninja", "-C", folder, "-j", "2", *targets)
    return folder


def host_package(name):
    usr = Path("/usr")
    return min([*usr.glob(f"lib/*/cmake/{name}"), *usr.glob(f"share/cmake/{name}")])


def cross_build(name, triple, *targets):
    """As an app's plain MinSizeRel build has it. A unity build would be smaller."""
    options = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_SYSTEM_PROCESSOR={triple.partition('-')[0]}",
        f"-DCMAKE_C_COMPILER={triple}-gcc",
        f"-DCMAKE_CXX_COMPILER={triple}-g++",
        "-DCMAKE_BUILD_TYPE=MinSizeRel",
        # Only headers come from these packages, so the host's serve.
        f"-DFlatBuffers_DIR={host_package('flatbuffers')}",
        f"-DVulkanHeaders_DIR={host_package('VulkanHeaders')}",
    ]
    return build(name, options, *targets)


@pytest.fixture(scope="module")
def arm64():
    return cross_build("arm64", CROSS, "vkc-chat-shared", "vkc-loader-tests", "vkc-run")


@pytest.mark.parametrize(
    ("path", "most_bytes", "macro"),
    [
        ("libvkc-runtime-lite.so", 180_000, "VKC_API"),
        ("chat/libvkc-chat.so", 200_000, "VKC_CHAT_API"),
    ],
)
def test_an_arm64_library_is_small_and_self_contained(arm64, tmp_path, path, most_bytes, macro):
    library = tmp_path / "stripped.so"
    call(f"{CROSS}-strip", arm64 / "runtime-lite" / path, "-o", library)
    assert library.stat().st_size <= most_bytes

    headers = "".join(path.read_text() for path in (ROOT / "runtime-lite/include/vkc").glob("*.h"))
    declared = set(re.findall(rf"^{macro} [^(]*?(\w+)\(", headers, re.MULTILINE))
    exported = call(f"{CROSS}-nm", "-D", "--defined-only", "--format=just-symbols", library)
    assert set(exported.split()) == declared

    needed = re.findall(r"NEEDED\s+(\S+?)\.so", call(f"{CROSS}-objdump", "-p", library))
    assert set(needed) - {"libvkc-runtime-lite"} <= {
        "libc",
        "libm",
        "libstdc++",
        "libgcc_s",
        "ld-linux-aarch64",
    }


@pytest.mark.parametrize("name", ["libvkc-runtime-lite.so", "vkc-run"])
def test_arm64_code_suits_pages_of_16_kib(arm64, name):
    headers = call(f"{CROSS}-objdump", "-p", arm64 / "runtime-lite" / name)
    # This linker's own choice is 64 KiB, and an older NDK's is 4 KiB.
    assert set(re.findall(r"LOAD .* align (\S+)", headers)) == {"2**14"}


def test_the_loader_passes_its_tests_on_arm64(arm64):
    qemu = ("qemu-aarch64", "-L", f"/usr/{CROSS}")
    assert "[  PASSED  ]" in call(*qemu, arm64 / "vkc-loader-tests")
    assert "vkc-run bench" in call(*qemu, arm64 / "runtime-lite/vkc-run", "--help")


@pytest.mark.full
def test_the_loader_passes_its_tests_on_32_bit_arm():
    triple = "arm-linux-gnueabihf"
    folder = cross_build("arm32", triple, "vkc-loader-tests", "vkc-run")
    assert "[  PASSED  ]" in call("qemu-arm", "-L", f"/usr/{triple}", folder / "vkc-loader-tests")


def sanitized(name, flags, *targets):
    options = ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]
    options += ["-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"]
    options.append(f"-DCMAKE_CXX_FLAGS=-gline-tables-only {flags}")
    # A driver from conda-forge needs the loader and the C++ runtime that came with it.
    options.append(f"-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath,{Path(sys.prefix) / 'lib'}")
    return build(name, options, *targets)


def test_threads_are_clean_under_tsan():
    folder = sanitized("tsan", "-fsanitize=thread", "vkc-runtime-tests")
    output = call(
        folder / "vkc-runtime-tests",
        "--gtest_filter=Endurance.*Thread*",
        TSAN_OPTIONS=f"suppressions='{HERE / 'tsan.supp'}'",
        # The validation layer is not instrumented either, and its locks would hide our races.
        VK_INSTANCE_LAYERS="",
    )
    assert "[  PASSED  ] 2 tests" in output


@pytest.mark.full
def test_faults_leak_nothing_under_asan():
    flags = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    folder = sanitized("asan", flags, "vkc-runtime-tests", "vkc-loader-tests")
    call(folder / "vkc-loader-tests")
    call(
        folder / "vkc-runtime-tests",
        "--gtest_filter=-Endurance.*",
        LSAN_OPTIONS=f"suppressions='{HERE / 'lsan.supp'}'",
    )
