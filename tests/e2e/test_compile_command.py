"""`vkc compile` never harms an existing bundle, and always writes the same bytes."""

import fcntl
import os
import pty
import resource
import signal
import subprocess

import pytest

from e2e.sample import command, inspect

OLD = b"the old bundle"
QUICK = ("--target", "portable")
INTERRUPTS = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]
MOMENTS = {"create": fcntl.DN_CREATE, "write": fcntl.DN_MODIFY}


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


def compile_signalled(graph, bundle, number, moment, *, ignored=False):
    """The status of a compile that gets a signal as it first creates or writes a file.

    The kernel sends the signal from within that system call, so scheduling plays no part.
    """
    folder = os.open(bundle.parent, os.O_RDONLY)

    def watch_folder():
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_IGN if ignored else signal.SIG_DFL)
        fcntl.fcntl(folder, fcntl.F_SETSIG, number)
        fcntl.fcntl(folder, fcntl.F_NOTIFY, MOMENTS[moment])

    arguments = ["vkc", "compile", graph, "-o", bundle, *QUICK]
    status = subprocess.call(arguments, preexec_fn=watch_folder, pass_fds=[folder])
    os.close(folder)
    return status


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_compile_leaves_the_old_bundle(sample, bundle, moment):
    assert compile_signalled(sample.graph, bundle, signal.SIGKILL, moment) == -signal.SIGKILL
    assert bundle.read_bytes() == OLD


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("number", INTERRUPTS)
def test_an_interrupted_compile_leaves_the_old_bundle_and_no_more(sample, bundle, number, moment):
    assert compile_signalled(sample.graph, bundle, number, moment) == -number
    assert_untouched(bundle)


@pytest.mark.parametrize("number", INTERRUPTS)
def test_an_ignored_signal_stays_ignored(sample, bundle, number):
    assert compile_signalled(sample.graph, bundle, number, "write", ignored=True) == 0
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
