"""What schema/chat.fbs calls a map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

BITS = 21


def pair(first: int, second: int) -> int:
    return first << BITS | second


def as_map(entries: Mapping[int, int]) -> NDArray[Any]:
    return np.sort(np.array([pair(key, value) for key, value in entries.items()], np.uint64))
