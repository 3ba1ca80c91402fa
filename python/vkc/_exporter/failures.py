"""Says in a few lines why torch.export failed: where, why, and what to try."""

from __future__ import annotations

import contextlib
import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from unittest import mock

from torch._subclasses.fake_tensor import DataDependentOutputException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from vkc._exporter import names
from vkc._exporter.guards import Guard

_MAX_LINES = 8
_MAX_WIDTH = 400
# PyTorch's advice on its own logs and tools, and the listings that follow a reason.
_NOISE = re.compile(
    r" ?For more information, run with.*|The error above occurred when.*|Hint: Your code may.*"
    r"|(Developer debug context|For more details about|While executing %)(?s:.*)"
)
_TRACING_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.export._trace",
    "torch.fx.experimental.symbolic_shapes",
)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Before it fails, PyTorch would log tracebacks of its own."""
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _TRACING_LOGGERS):
            # Whoever has set TORCH_LOGS wants to see them.
            is_quiet = not logger.isEnabledFor(logging.INFO)
            stack.enter_context(mock.patch.object(logger, "disabled", is_quiet))
        yield


def explain(error: BaseException, guards: Iterable[Guard]) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if names.is_users_file(each.filename)), None)
    lines = (
        [f"{names.file_and_line(frame.filename, frame.lineno or 0)}: {frame.line}"] if frame else []
    )
    if isinstance(error, GuardOnDataDependentSymNode | DataDependentOutputException):
        lines += [
            "This depends on the values in a tensor, which are unknown until the model runs.",
            "Choose with torch.where or torch.cond, loop with torch.while_loop, state what always "
            "holds with torch._check, or move this step out of the model.",
        ]
    elif ".numpy() is not supported" in str(error):
        lines.append("NumPy cannot be traced; do this step with torch, or outside the model.")
    else:
        text = _NOISE.sub("", str(error)) or type(error).__name__
        reasons = dict.fromkeys(line.strip() for line in text.splitlines() if line.strip())
        lines += list(reasons)[:_MAX_LINES]
        # PyTorch says that a size was fixed or narrowed, but not where.
        places = dict.fromkeys(
            guard.line for guard in guards if guard.line and len(guard.condition.free_symbols) == 1
        )
        if frame is None and places:
            lines.append(
                f"The dynamic sizes are constrained at {', '.join(list(places)[-_MAX_LINES:])}."
            )
    return "".join(f"\n  {line[:_MAX_WIDTH]}" for line in lines)
