"""Every test here runs under the Vulkan validation layer, and fails on any message from it."""

import os
import re

import pytest
import torch

VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    # Without it, recent layers ignore what shaders read and write.
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
    "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG",
    "VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT": "false",
}
MESSAGE = re.compile(r"Validation (Error|Warning)|VUID-|SYNC-HAZARD")


@pytest.fixture(autouse=True)
def validated(monkeypatch, capfd):
    """The layer writes to the standard output of the process that it is in."""
    for name, value in VALIDATION.items():
        monkeypatch.setenv(name, value)
    torch.manual_seed(0)
    yield
    output = "".join(capfd.readouterr())
    if MESSAGE.search(output):
        pytest.fail(f"the validation layer reported:{os.linesep}{output}", pytrace=False)
