"""Turns on the Vulkan validation layer, here and in child processes. Any message fails its test."""

import os
import tempfile
import threading
from pathlib import Path

import pytest


class ValidationLog:
    """Collects the layer's messages through a pipe, since each process would truncate a file."""

    _MARK = b"-- the test has ended --\n"

    def __init__(self, path):
        os.mkfifo(path)
        self._descriptor = os.open(path, os.O_RDWR)
        self._lines = []
        self._drained = threading.Semaphore(0)
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self):
        for line in os.fdopen(self._descriptor, "rb"):
            if line.endswith(self._MARK):
                self._drained.release()
            else:
                self._lines.append(line)

    def take(self):
        os.write(self._descriptor, self._MARK)
        self._drained.acquire()
        lines, self._lines = self._lines, []
        return b"".join(lines).decode(errors="replace").strip()


@pytest.fixture(scope="session")
def validation_log():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        path = Path(folder) / "validation"
        # VKC_TEST_VALIDATION=0 is for a machine that lacks the layer.
        if os.environ.get("VKC_TEST_VALIDATION") != "0":
            patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        settings = Path(folder) / "vk_layer_settings.txt"
        settings.write_text(
            "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
            f"khronos_validation.log_filename = {path}\n"
            "khronos_validation.report_flags = error,warn\n"
            "khronos_validation.duplicate_message_limit = 0\n"
            "khronos_validation.validate_sync = true\n"
            "khronos_validation.syncval_shader_accesses_heuristic = true\n"
        )
        patch.setenv("VK_LAYER_SETTINGS_PATH", str(settings))
        yield ValidationLog(path)


@pytest.fixture(scope="session", autouse=True)
def _validate_shared_fixtures(validation_log):
    """Starts the layer before any fixture of a module opens a device."""


@pytest.fixture(autouse=True)
def _fail_on_validation_messages(validation_log):
    yield
    if messages := validation_log.take():
        pytest.fail(f"the Vulkan validation layer said:\n{messages[:8000]}", pytrace=False)
