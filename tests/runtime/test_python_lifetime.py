"""Python exits cleanly whatever its threads are doing, and a forked child never hangs."""

import os
import subprocess
import sys

import pytest

import vkc

PRELUDE = """
import multiprocessing, os, sys, threading, time, warnings
import numpy, vkc
warnings.simplefilter("ignore", DeprecationWarning)  # About a fork with threads.
path, x = sys.argv[1], numpy.ones((256, 1024), "float32")

def keep_doing(work):
    begun = threading.Event()
    def loop():
        while True:
            work()
            begun.set()
    threading.Thread(target=loop, daemon=True).start()
    begun.wait()

def attempt(work):
    try:
        work()
        print("worked", flush=True)
    except vkc.Error as error:
        print(error, flush=True)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    source = tmp_path_factory.mktemp("lifetime") / "model.vkir"
    source.write_text("""
        %x = input f32[256, 1024]
        %p = normalize f32[256, 1024] softmax(%x) {axes=[1]}
        output %p
    """)
    vkc.compile(source, source.with_suffix(".vkb"), target="portable")

    def run(script):
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + script, source.with_suffix(".vkb")],
            capture_output=True,
            text=True,
            timeout=60,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize(
    "work",
    ["model(x)", "model.reset()", "vkc.load(path)(x)", "vkc.load(path, device=0).close()"],
)
@pytest.mark.parametrize("delay", [0, 0.01])
def test_exit_waits_for_daemon_threads(python, work, delay):
    python(f"""
model = vkc.load(path)
for _ in range(2):
    keep_doing(lambda: {work})
time.sleep({delay})
""")


def test_an_exit_handler_can_still_run_a_model(python):
    script = "import atexit; atexit.register(attempt, lambda: model(x)); model = vkc.load(path)"
    assert python(script) == ["worked"]


def test_a_forked_child_is_refused_and_its_parent_carries_on(python):
    *child, status, parent = python("""
model = vkc.load(path)
keep_doing(lambda: model(x))
if os.fork() == 0:
    attempt(lambda: vkc.load(path))
    attempt(lambda: model(x))
    attempt(model.reset)
    model.close()
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]))
attempt(lambda: model(x))
""")
    assert len(child) == 3 and all('get_context("spawn")' in line for line in child)
    assert (status, parent) == ("3", "worked")


def test_a_child_that_was_forked_before_any_load_works(python):
    assert python("""
work = lambda: vkc.load(path)(x)
child = multiprocessing.get_context("fork").Process(target=attempt, args=[work])
child.start()
child.join()
attempt(work)
""") == ["worked", "worked"]
