"""NIR's operations across the lanes of a subgroup, which are the last axis of an array.

Drivers build a shuffle out of a loop of these, where the hardware has no instruction for it.
"""

from collections.abc import Callable

import numpy as np

from meter.nir_arithmetic import Lanes

Value = list[Lanes]


def _read(_: Lanes, value: Value, lane: Value) -> Value:
    """A value that is the same in all lanes has one of them."""
    widened = (np.broadcast_arrays(each, lane[0].astype(np.int64)) for each in value)
    return [np.take_along_axis(each, picked % each.shape[-1], -1) for each, picked in widened]


def _read_first(active: Lanes, value: Value) -> Value:
    return _read(active, value, [active.argmax(-1, keepdims=True)])


def _any(lanes: Lanes) -> Lanes:
    return lanes.any(-1, keepdims=True)


def _ballot(active: Lanes, vote: Value) -> Value:
    bits = 1 << np.arange(active.shape[-1], dtype=np.uint64)
    return [((active & (vote[0] != 0)) * bits).sum(-1, keepdims=True)]


# Each takes the active lanes, all of them spelled out, and then its operands.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "ballot": _ballot,
    "read_invocation": _read,
    "read_first_invocation": _read_first,
    "read_invocation_cond_ir3": lambda active, x, ok: _read_first(active & (ok[0] != 0), x),
    "vote_any": lambda active, x: [_any(active & (x[0] != 0)).astype(np.uint64)],
    "vote_all": lambda active, x: [(~_any(active & (x[0] == 0))).astype(np.uint64)],
}
