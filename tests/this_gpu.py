"""Targets made from the GPU that the tests run on."""

import json

from vkc._cli import run_cli


def native_with_dot_products(folder):
    """`--target native`, with integer dot products even where the driver only emulates them.

    Lavapipe does, so neither `native` nor a default bundle would ever run those kernels on it.
    Every program of this target needs them, which leaves the runtime no other choice.
    """
    target = json.loads(run_cli("device", "--json"))
    target["features"]["integer_dot_product"] = True
    path = folder / "native-with-dots.json"
    path.write_text(json.dumps(target))
    return path
