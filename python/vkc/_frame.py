"""A camera's frame, for a model that starts with vkc.vision.ImageInput."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkc._error import Error
from vkc._runtime import Image, ImagePlane, library

# By vkc_image_format and by vkc_color_space.
_FORMATS = ("rgba", "bgra", "nv21", "nv12", "yuv420")
_COLOR_SPACES = ("bt601", "bt601-full", "bt709", "bt709-full")
_HEADER_WORDS = 32


class Frame:
    """A picture's bytes as they are, with what is needed to read them. Nothing is copied.

    `planes` are uint8 arrays, whose rows may be padded as those of a slice are:

    - "rgba" and "bgra": one of [height, width, 4].
    - "nv21", "nv12" and "yuv420" (I420): one of [height * 3 / 2, width], as OpenCV has them.
    - "nv21" and "nv12": Y of [height, width], and the pairs of [height / 2, width / 2, 2].
    - "yuv420": Y, U and V, the last two of [height / 2, width / 2]. Halves are rounded up.

    `rotation` is the degrees clockwise that make it upright, after which `mirror` swaps left and
    right. `color_space` is "bt601" or "bt709" for a limited range, with "-full" for a full one.
    """

    def __init__(
        self,
        format: str,
        *planes: Any,
        rotation: int = 0,
        mirror: bool = False,
        color_space: str = "bt601",
    ) -> None:
        for value, known in (
            (format, _FORMATS),
            (color_space, _COLOR_SPACES),
            (rotation, (0, 90, 180, 270)),
        ):
            if value not in known:
                raise Error(f"a frame cannot have {value!r}; the choices are {list(known)}")
        arrays = [np.asarray(plane) for plane in planes]
        height, width = _size_of(format, arrays)
        is_i420 = format == "yuv420" and len(arrays) == 1
        self._planes = [
            np.ascontiguousarray(plane) if is_i420 or not _is_readable(plane, i) else plane
            for i, plane in enumerate(arrays)
        ]
        self._image = Image(
            ctypes.sizeof(Image),
            _FORMATS.index(format),
            width,
            height,
            _COLOR_SPACES.index(color_space),
            int(rotation),
            mirror,
        )
        for i, plane in enumerate(self._planes):
            size = 1 + sum((n - 1) * s for n, s in zip(plane.shape, plane.strides, strict=True))
            # numpy leaves the stride of an axis of one element arbitrary.
            strides = (
                s if n > 1 else 0 for n, s in zip(plane.shape[:2], plane.strides[:2], strict=True)
            )
            self._image.planes[i] = ImagePlane(plane.ctypes.data, size, *strides)

    def pack(self, pixels: int | None = None) -> NDArray[np.int32]:
        """The frame as an image input holds it: for `vkc.export`, eager PyTorch or a .npy file.

        It has room for a frame of any format with as many `pixels`, by default this one's.
        """
        room = self._image.width * self._image.height if pixels is None else pixels
        words = np.zeros(_HEADER_WORDS + room, np.int32)
        library().vkc_image_pack(self._image, words.ctypes.data, words.nbytes)
        return words


def _size_of(format: str, planes: list[NDArray[Any]]) -> tuple[int, int]:
    """The height and the width."""
    shapes = [plane.shape for plane in planes]
    rows, width = (*shapes[0], 0, 0)[:2] if planes else (0, 0)
    half = ((rows + 1) // 2, (width + 1) // 2)
    height = rows
    wanted: list[tuple[int, ...]]
    if format in ("rgba", "bgra"):
        wanted = [(rows, width, 4)]
    elif len(planes) == 1:
        height = rows // 3 * 2
        wanted = [(rows // 3 * 3, width // 2 * 2)]
    else:
        wanted = [(rows, width), *([half, half] if format == "yuv420" else [(*half, 2)])]
    if shapes != wanted or rows * width == 0 or any(plane.dtype != np.uint8 for plane in planes):
        given = ", ".join(f"{plane.dtype}{list(plane.shape)}" for plane in planes) or "no plane"
        raise Error(f"a frame of {format} cannot be {given}; help(vkc.Frame) lists the shapes")
    return height, width


def _is_readable(plane: NDArray[Any], index: int) -> bool:
    """Whether vkc_image_plane can state its strides."""
    row, pixel, *byte = plane.strides
    width = plane[0, 0].size
    spaced = index > 0 and not byte and pixel > 0
    return bool((pixel == width or spaced) and byte in ([], [1]) and row >= plane.shape[1] * pixel)
