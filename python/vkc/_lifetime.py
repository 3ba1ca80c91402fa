"""When the GPU may be used, and when its objects are destroyed.

A daemon thread can be inside the driver while Python exits, so the exit waits for it before it
destroys anything. A forked child has the driver's locks but not its threads, so it neither uses nor
destroys what it inherits.
"""

import atexit
import contextlib
import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator

from vkc._error import Error


class _Process:
    def __init__(self, *, inherited_driver: bool) -> None:
        self.inherited_driver = inherited_driver
        self.started_driver = inherited_driver
        # Its lock is reentrant, as it must be: the collector can run a finaliser at any point.
        self.changed = threading.Condition()
        # The thread of each call in progress.
        self.callers: list[int] = []
        self.exiting = False
        self.destructors: dict[int, Callable[[], None]] = {}

    @contextlib.contextmanager
    def call(self) -> Iterator[bool]:
        """Holds off the exit. Gives False if that has begun."""
        with self.changed:
            self.callers.append(threading.get_ident())
            allowed = not self.exiting
        try:
            yield allowed
        finally:
            with self.changed:
                self.callers.remove(threading.get_ident())
                self.changed.notify_all()


_process = _Process(inherited_driver=False)
_keys = itertools.count()


@contextlib.contextmanager
def using_gpu() -> Iterator[None]:
    """Surrounds every use of the driver. Enter it before taking any lock."""
    if _process.inherited_driver:
        raise Error(
            "this process was forked after vkc had opened a GPU, and Vulkan drivers do not survive "
            "a fork; load models only after forking, or start processes with "
            'multiprocessing.get_context("spawn")'
        )
    with _process.call() as allowed:
        if allowed:
            _process.started_driver = True
            yield
            return
    if threading.current_thread() is threading.main_thread():
        raise Error("Python is exiting, and the GPU has been closed")
    # This ends a daemon thread without a traceback.
    raise SystemExit


def in_forked_child() -> bool:
    """Whether the objects that exist here are a parent's, whose locks may never be released."""
    return _process.inherited_driver


def destroy_with(owner: object, destructor: Callable[[], None]) -> Callable[[], None]:
    """Runs `destructor` once: when the result is called, `owner` is collected, or Python exits."""
    key = next(_keys)
    _process.destructors[key] = destructor

    def destroy() -> None:
        with _process.call() as allowed:
            if allowed and (found := _process.destructors.pop(key, None)):
                found()

    weakref.finalize(owner, destroy).atexit = False  # type: ignore[misc]
    return destroy


@atexit.register
def _close_at_exit() -> None:
    """Runs while the driver is still whole, which it may not be in a static destructor."""
    with _process.changed:
        _process.exiting = True
        _process.changed.wait_for(lambda: set(_process.callers) <= {threading.get_ident()})
    while _process.destructors:
        _process.destructors.popitem()[1]()


def _forget_parent() -> None:
    global _process
    _process = _Process(inherited_driver=_process.started_driver)
    libc = ctypes.CDLL(None)
    if _process.inherited_driver and hasattr(libc, "on_exit"):
        # Mesa's exit handlers join threads that a child lacks. This one runs before them, once
        # Python has shut down, and ends the process with its status.
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
