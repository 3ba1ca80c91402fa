"""vkc.export, which imports torch only when it is called."""

import importlib.util
import os
from collections.abc import Mapping
from typing import Any

from vkc._error import Error


def export(
    model: Any,
    example_inputs: Any,
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    *,
    calibration: Any = None,
    decompositions: Any = None,
    metadata: Mapping[str, str | bytes] | None = None,
) -> None:
    """Writes a PyTorch model to `path`, for `vkc compile`.

    `model` is a module, with `example_inputs` a tuple of arguments or a dict of keywords, and
    `dynamic_shapes` as for `torch.export.export`. Or it is an exported program, the path of a
    `.pt2` file, or a dict of those by method name; then `example_inputs` is None.

    The model is run on its example, and the file keeps statistics of each value, from which
    `--precision fp16` learns what must stay in fp32. `calibration` lists more samples, each given
    as `example_inputs` is. For several methods, it is a dict of such lists by method name.

    `decompositions` maps an operator that vkc lacks, such as one from `torch.library.custom_op`, to
    a function that takes the same arguments and computes it with other operators.

    `metadata` holds texts or bytes by key, such as labels. The bundle carries them for the app.
    """
    require_torch()
    from vkc._exporter import export_model

    export_model(
        model, example_inputs, path, dynamic_shapes, calibration, decompositions, metadata or {}
    )


def is_same_file(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise Error("exporting needs PyTorch 2.11 or later; install it with `pip install torch`")
