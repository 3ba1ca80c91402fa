"""`vkc device-tests` and `vkc-run check`."""

import contextlib
import os
import shutil
import signal
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from bundle_reader import read_programs
from processes import call


def check(folder):
    return subprocess.run(["vkc-run", "check", folder], capture_output=True, text=True)


def assert_all_pass(folder, count):
    done = check(folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(f"\n{count} of {count} passed\n")
    return done.stdout


def test_each_kind_of_kernel_passes(tmp_path):
    call("vkc", "device-tests", "-o", tmp_path, "--target=portable", "--only=fp16-texture-channels")
    assert "subgroup size" in assert_all_pass(tmp_path, 14)


@pytest.mark.full
def test_every_layout_and_precision_passes(tmp_path):
    call("vkc", "device-tests", "-o", tmp_path)
    assert assert_all_pass(tmp_path, 14 * 12 + 3).count(" ms with default/") == 3


def sabotage(path, dispatch):
    """Turns each float addition of the shader into a subtraction, and repairs the checksums."""
    add, subtract = (5 << 16 | opcode for opcode in (129, 131))
    words = np.frombuffer(dispatch.spirv, np.uint32)
    wrong = np.where(words == add, np.uint32(subtract), words).tobytes()
    checksums = (struct.pack("<I", zlib.crc32(code)) for code in (dispatch.spirv, wrong))
    contents = bytearray(path.read_bytes().replace(dispatch.spirv, wrong).replace(*checksums))
    (size,) = struct.unpack_from("<Q", contents, len(contents) - 24)
    struct.pack_into("<I", contents, len(contents) - 8, zlib.crc32(contents[:size]))
    path.write_bytes(contents)


def test_a_wrong_kernel_is_named_even_though_another_program_works(tmp_path):
    name = "reduce-fp32-buffer-width"
    call("vkc", "device-tests", "-o", tmp_path, "--target", "native", "--only", name)
    shutil.copy(tmp_path / f"{name}.vkb", tmp_path / "whole.vkb")
    best, *others = read_programs(tmp_path / f"{name}.vkb")
    dispatch = next(each for each in best.schedules["forward"] if each.name.startswith("sum"))
    assert others
    sabotage(tmp_path / f"{name}.vkb", dispatch)

    done = check(tmp_path)
    assert done.returncode == 1
    *_, failed, cause, kernels, total = done.stdout.splitlines()
    assert (failed, total) == (f"FAILED {name}", "1 of 2 passed")
    assert "output 'output0' wrong" in cause and dispatch.name in kernels


def child_that_reads(parent, path):
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            if any(link.samefile(path) for link in Path(f"/proc/{child}/fd").iterdir()):
                return int(child)
    return None


def test_a_crash_fails_only_its_bundle(tmp_path):
    call("vkc", "device-tests", "-o", tmp_path, "--target", "portable", "--only", "time-one")
    shutil.copy(tmp_path / "time-one-dispatch.vkb", tmp_path / "a.vkb")
    with subprocess.Popen(["vkc-run", "check", tmp_path], stdout=subprocess.PIPE, text=True) as run:
        # Timing a bundle takes a second.
        while not (child := child_that_reads(run.pid, tmp_path / "a.vkb")):
            assert run.poll() is None
        os.kill(child, signal.SIGSEGV)
        report = run.stdout.read()
    assert run.returncode == 1
    assert "FAILED a\n  crashed: Segmentation fault\n  kernels: map" in report
    assert "\ntime-one-dispatch " in report and report.endswith("1 of 2 passed\n")


def test_wrong_folders_and_names_are_refused(tmp_path):
    assert "no bundle here" in call("vkc-run", "check", tmp_path, status=1)
    assert "cannot read the directory" in call("vkc-run", "check", tmp_path / "none", status=1)
    assert "no test has 'x-y'" in call(
        "vkc", "device-tests", "-o", tmp_path, "--only=x-y", status=2
    )
    (tmp_path / "empty.vkb").touch()
    assert "FAILED empty\n" in check(tmp_path).stdout
