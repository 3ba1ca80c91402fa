"""Runs every test under the Vulkan validation layer. Any message fails the test.

In this process the layer writes to a file. It would announce that file on a child's standard
output, so a child prints the message there instead and then dies.
"""

import os

import pytest

from vkc import _model

_COMMON_SETTINGS = {
    "report_flags": "error,warn",
    "enable_message_limit": "false",
    "validate_sync": "true",
    "syncval_shader_accesses_heuristic": "true",
}


def _write_settings(path, **settings):
    lines = (f"khronos_validation.{k} = {v}\n" for k, v in (_COMMON_SETTINGS | settings).items())
    path.write_text("".join(lines))
    return str(path)


class ValidationLog:
    def __init__(self, folder):
        self._folder = folder
        self._files = []

    def settings_for_new_instance(self):
        """Each instance truncates its file, and so needs one of its own."""
        path = self._folder / f"messages{len(self._files)}.txt"
        path.touch()
        self._files.append(path.open(errors="replace"))
        return _write_settings(
            path.with_suffix(".settings"),
            debug_action="VK_DBG_LAYER_ACTION_LOG_MSG",
            log_filename=path,
        )

    def take(self):
        """The messages since the last call."""
        return "".join(file.read() for file in self._files).strip()


@pytest.fixture(scope="session", autouse=True)
def validation_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validation")
    log = ValidationLog(folder)
    open_context = _model._Context.__init__

    def open_logged_context(context, device):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VK_LAYER_SETTINGS_PATH", log.settings_for_new_instance())
            open_context(context, device)

    with pytest.MonkeyPatch.context() as patch:
        # VKC_TEST_VALIDATION=0 is for a machine that lacks the layer.
        if os.environ.get("VKC_TEST_VALIDATION") != "0":
            patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        action = "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK"
        settings = _write_settings(folder / "child.settings", debug_action=action)
        patch.setenv("VK_LAYER_SETTINGS_PATH", settings)
        patch.setattr(_model._Context, "__init__", open_logged_context)
        yield log


@pytest.fixture(autouse=True)
def _fail_on_validation_messages(validation_log):
    yield
    if messages := validation_log.take():
        pytest.fail(f"the Vulkan validation layer said:\n{messages[:8000]}", pytrace=False)
