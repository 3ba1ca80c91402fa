"""`vkc compile` never harms an existing bundle, and always writes the same bytes."""

import os
import pty
import resource
import signal
import subprocess
import time

import pytest

from e2e.sample import command, inspect

OLD = b"the old bundle"
QUICK = ("--target", "portable")


@pytest.fixture
def bundle(tmp_path):
    path = tmp_path / "out" / "model.vkb"
    path.parent.mkdir()
    path.write_bytes(OLD)
    return path


def assert_untouched(bundle):
    assert list(bundle.parent.iterdir()) == [bundle]
    assert bundle.read_bytes() == OLD


def test_the_bytes_do_not_depend_on_the_run_or_the_threads(sample, tmp_path):
    command("compile", sample.graph, "-o", tmp_path / "a.vkb")
    one_core = {min(os.sched_getaffinity(0))}
    command(
        "compile",
        sample.graph,
        "-o",
        tmp_path / "b.vkb",
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
    )
    assert (tmp_path / "a.vkb").read_bytes() == (tmp_path / "b.vkb").read_bytes()


def test_a_full_disk_leaves_the_old_bundle(sample, bundle):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = command("compile", sample.graph, "-o", bundle, *QUICK, status=1, preexec_fn=limit_files)
    assert f"cannot write {bundle}" in done.stderr
    assert_untouched(bundle)


def start_writing(bundle, number, action):
    """A compile that inherited that action for that signal, and has begun its temporary file."""
    source = bundle.parent.with_name("large.vkir")
    source.write_text(
        "%x = input f32[4096]\n%w = constant f32[4096, 4096] random(1)\n"
        "%y = contract f32[4096] over [4096] (%x[d1], %w[d0, d1])\noutput %y\n"
    )
    process = subprocess.Popen(
        ["vkc", "compile", source, "-o", bundle, *QUICK],
        preexec_fn=lambda: signal.signal(number, action),
    )
    while len(os.listdir(bundle.parent)) == 1:
        assert process.poll() is None, "the compile ended before its temporary file was seen"
        time.sleep(0.001)
    time.sleep(0.002)
    return process


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_compile_killed_while_it_writes_leaves_the_old_bundle(bundle, how):
    process = start_writing(bundle, signal.SIGINT, signal.SIG_DFL)
    process.send_signal(how)
    assert process.wait() == -how
    assert bundle.read_bytes() == OLD
    if how == signal.SIGINT:
        assert_untouched(bundle)


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGINT])
def test_an_ignored_signal_stays_ignored(bundle, how):
    process = start_writing(bundle, how, signal.SIG_IGN)
    process.send_signal(how)
    assert process.wait() == 0
    assert inspect(bundle)["kind"] == "bundle"


def test_a_bad_model_leaves_the_old_bundle(sample, bundle, tmp_path):
    (tmp_path / "cut.fb").write_bytes(sample.graph.read_bytes()[:1000])
    assert "cut.fb" in command("compile", tmp_path / "cut.fb", "-o", bundle, status=1).stderr
    assert_untouched(bundle)


def test_text_ir_is_known_by_its_suffix_in_any_case(bundle, tmp_path):
    (tmp_path / "COPY.VKIR").write_text("%x = input f32[4]\noutput %x\n")
    command("compile", tmp_path / "COPY.VKIR", "-o", bundle, *QUICK)
    assert inspect(bundle)["kind"] == "bundle"


def test_a_link_is_followed(sample, bundle, tmp_path):
    (tmp_path / "link.vkb").symlink_to(bundle)
    command("compile", sample.graph, "-o", tmp_path / "link.vkb", *QUICK)
    assert (tmp_path / "link.vkb").is_symlink()
    assert inspect(bundle)["kind"] == "bundle"


def test_progress_shows_on_a_terminal(tmp_path):
    """The compile lasts for as long as its input, a pipe, is held back."""
    source = tmp_path / "slow.vkir"
    os.mkfifo(source)
    terminal, stderr = pty.openpty()
    process = subprocess.Popen(["vkc", "compile", source, "-o", tmp_path / "a.vkb"], stderr=stderr)
    os.close(stderr)
    shown = os.read(terminal, 1000)
    source.write_text("%x = input f32[4]\noutput %x\n")
    assert process.wait() == 0
    os.close(terminal)
    assert shown.startswith(b"vkc: reading the model")
