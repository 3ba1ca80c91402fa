"""The few figures that a model file keeps of a tensor. schema/graph.fbs says what each means."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from vkc._exporter.graph import Statistics

_SIGNIFICANT_BITS = 4


def measure(tensor: torch.Tensor) -> Statistics:
    if tensor.is_complex():
        return measure(torch.view_as_real(tensor.resolve_conj()))
    # Two copies along a broadcast axis give the same figures as millions.
    tensor = tensor[tuple(slice(None if stride else 2) for stride in tensor.stride())]
    values = torch.atleast_1d(tensor.float().squeeze())
    sizes = values.abs()
    largest = float(sizes.max()) if sizes.numel() else 0.0
    if not math.isfinite(largest):
        return measure(values.nan_to_num(0, 0, 0))
    if largest == 0:
        return Statistics(0, 0, 0, 0, density=0, whole=True)
    count, non_zero = values.numel(), int(sizes.count_nonzero())
    least = float((sizes if non_zero == count else sizes.masked_fill_(sizes == 0, largest)).min())
    # So that no square overflows or vanishes.
    scaled = values / largest
    rms = float(scaled.norm()) / math.sqrt(non_zero)
    spread = float(scaled.sub_(scaled.mean(-1, keepdim=True)).norm()) / math.sqrt(count)
    whole = least >= 1 and torch.equal(values, values.trunc())
    return Statistics(largest, rms * largest, spread * largest, least, non_zero / count, whole)


def join(a: Statistics, b: Statistics) -> Statistics:
    def least_but_zero(x: float, y: float) -> float:
        return min(x, y) or max(x, y)

    return Statistics(
        max(a.largest, b.largest),
        least_but_zero(a.rms, b.rms),
        least_but_zero(a.spread, b.spread),
        least_but_zero(a.least, b.least),
        max(a.density, b.density),
        a.whole and b.whole,
    )


def blurred(exact: Statistics) -> Statistics:
    """Too coarse to give a sample away, even one of a single element. The bounds still hold."""

    def blur(figure: float, rounding: Callable[[float], int] = round) -> float:
        fraction, exponent = math.frexp(figure)
        coarse = math.ldexp(rounding(fraction * 2**_SIGNIFICANT_BITS), exponent - _SIGNIFICANT_BITS)
        return min(coarse, torch.finfo(torch.float32).max)

    return Statistics(
        blur(exact.largest, math.ceil),
        blur(exact.rms),
        blur(exact.spread),
        blur(exact.least, math.floor),
        blur(exact.density),
        exact.whole,
    )
