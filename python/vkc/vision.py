"""Puts a camera's frame in front of a model: conversion, rotation, resizing and normalisation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vkc._error import Error

# Positions count pixels with this many bits of fraction.
_FRACTION_BITS = 16
_LONGEST_SIDE = 8192


class ImageInput(nn.Module):
    """Takes a `vkc.Frame` of any format, size and rotation, and gives RGB of [1, 3, *size].

    `size` is the height and the width. The frame is stretched to it, or with `letterbox` is scaled
    to fit and centred on `fill`. Resizing is bilinear, with no antialiasing. A level from 0 to 255
    then becomes `(level / 255 - mean) / std`.

    In PyTorch, and as the example for `vkc.export`, it takes `torch.from_numpy(frame.pack())`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        size: Sequence[int],
        *,
        letterbox: bool = False,
        fill: int = 114,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
    ) -> None:
        super().__init__()
        if len(size) != 2 or not all(0 < side <= _LONGEST_SIDE for side in size):
            raise Error(f"size is {size}; give a height and a width from 1 to {_LONGEST_SIDE}")
        self.height, self.width = size
        self.letterbox, self.fill = letterbox, fill
        for name, value in (("mean", mean), ("std", std)):
            levels = torch.tensor(value, dtype=torch.float32).reshape(-1, 1, 1)
            if len(levels) not in (1, 3):
                raise Error(f"{name} is {value}; give one number, or three for red, green and blue")
            self.register_buffer(name, levels, persistent=False)
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        across, down = self._place(image)
        rows, columns = _positions(self.height, *down), _positions(self.width, *across)
        levels: Tensor = torch.ops.vkc.sample_image(image, rows, columns, float(self.fill))
        return ((levels * (1 / 255) - self.mean) / self.std)[None]

    def to_frame(self, points: Tensor, image: Tensor) -> Tensor:
        """Takes points of the result to pixels of the upright frame, and clips them to that.

        The last axis holds x and y in turn, so boxes of [n, 4] will do.
        """
        extent, start, scaled = (
            torch.stack([x, y] * (points.shape[-1] // 2)).float()
            for x, y in zip(*self._place(image), strict=True)
        )
        return torch.minimum(((points - start) * (extent / scaled)).clamp(min=0), extent)

    def _place(self, image: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For x and for y: the frame's extent, and where it starts and extends in the result."""
        if not isinstance(image, Tensor) or image.dtype != torch.int32 or image.dim() != 1:
            raise Error(
                "ImageInput takes torch.from_numpy(frame.pack()), where frame is a vkc.Frame"
            )
        width, height = image[0].clamp(1, 16384), image[1].clamp(1, 16384)
        places = []
        for extent, other, room, other_room in (
            (width, height, self.width, self.height),
            (height, width, self.height, self.width),
        ):
            fitted = (2 * extent * other_room + other) // (2 * other)
            scaled = fitted.clamp(1, room) if self.letterbox else torch.full_like(extent, room)
            places.append((extent, (room - scaled) >> 1, scaled))
        return places


def _positions(count: int, extent: Tensor, start: Tensor, scaled: Tensor) -> Tensor:
    """Where the centre of each pixel lies in the frame, or -1. No step passes 31 bits."""
    indices = torch.arange(count, dtype=torch.int32) - start
    numerator = ((2 * indices + 1) * extent - scaled).clamp(min=0)
    whole = numerator // (2 * scaled)
    fraction = ((numerator - whole * 2 * scaled) << _FRACTION_BITS) // (2 * scaled)
    inside = (indices >= 0) & (indices < scaled)
    return torch.where(inside, (whole.clamp(max=16384) << _FRACTION_BITS) + fraction, -1)


@torch.library.custom_op("vkc::sample_image", mutates_args=())  # type: ignore[untyped-decorator]
def _sample_image(image: Tensor, rows: Tensor, columns: Tensor, fill: float) -> Tensor:
    """The frame's RGB levels at these positions. schema/image_header.h describes its words."""
    # Each is an origin, a shift, two steps, two phases, a zero and three weights.
    samples = image[2:32].reshape(3, 10, 1, 1).long()
    offsets, weights = [], []
    for axis, positions in enumerate((columns.clamp(min=0), rows.clamp(min=0))):
        taps = (positions >> _FRACTION_BITS) + torch.tensor([[0], [1]])
        pixels = torch.minimum(taps, image[axis] - 1)
        offsets.append(((pixels + samples[:, 4 + axis]) >> samples[:, 1]) * samples[:, 2 + axis])
        fraction = (positions % (1 << _FRACTION_BITS)) / (1 << _FRACTION_BITS)
        weights.append((1 - fraction, fraction))

    data = image.contiguous().view(torch.uint8)
    result = torch.zeros(3, len(rows), len(columns))
    for y, x in ((0, 0), (0, 1), (1, 0), (1, 1)):
        at = samples[:, 0] + offsets[1][:, y, :, None] + offsets[0][:, x, None, :]
        levels = data[at] - samples[:, 6]
        levels[0].clamp_(min=0)
        sums = (levels[:, None] * samples[:, 7:]).sum(0)
        colors = ((sums + (1 << 19)) >> 20).clamp(0, 255)
        result += colors * (weights[1][y][:, None] * weights[0][x])
    return torch.where((rows < 0)[:, None] | (columns < 0), fill, result)


@_sample_image.register_fake  # type: ignore[untyped-decorator]
def _sampled_shape(image: Tensor, rows: Tensor, columns: Tensor, fill: float) -> Tensor:
    return image.new_empty((3, rows.shape[0], columns.shape[0]), dtype=torch.float32)
