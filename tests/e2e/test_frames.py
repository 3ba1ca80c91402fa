"""vkc.Frame and vkc.vision.ImageInput, against a conversion on the CPU followed by PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import vkc
from e2e.harness import Case, exported, load
from processes import call
from vkc.vision import ImageInput

SIZE = (12, 18)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
POINTS = torch.tensor([[9.0, 6, -5, 100]])
MOST_PIXELS = 40 * 30


def noise(*shape):
    """With padded rows."""
    padded = np.random.default_rng(shape).integers(0, 256, (shape[0], shape[1] + 3, *shape[2:]))
    return padded.astype(np.uint8)[:, :-3]


def rgb_of(y, u, v, color_space="bt601"):
    """From the definitions of BT.601 and BT.709. Rounding may differ from it by one level."""
    red, blue = (0.299, 0.114) if "601" in color_space else (0.2126, 0.0722)
    u, v = (plane.repeat(2, 0).repeat(2, 1)[: len(y), : y.shape[1]] - 128.0 for plane in (u, v))
    if not color_space.endswith("full"):
        y, u, v = np.maximum(y - 16.0, 0) * 255 / 219, u * 255 / 224, v * 255 / 224
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1).clip(0, 255)


def frames(width, height, **options):
    """Each way to give a picture, with its RGB."""
    rgba = noise(height, width, 4)
    yield vkc.Frame("rgba", rgba, **options), rgba[..., :3]
    yield vkc.Frame("bgra", rgba[::-1], **options), rgba[::-1, :, 2::-1]
    y, pairs = noise(height, width), noise((height + 1) // 2, (width + 1) // 2, 2)
    u, v = pairs[..., 0], pairs[..., 1]
    space = options.get("color_space", "bt601")
    yield vkc.Frame("nv12", y, pairs, **options), rgb_of(y, u, v, space)
    yield vkc.Frame("nv21", y, pairs, **options), rgb_of(y, v, u, space)
    yield vkc.Frame("yuv420", y, v, u, **options), rgb_of(y, v, u, space)
    yield vkc.Frame("yuv420", y, u, v.copy(), **options), rgb_of(y, u, v, space)


def resized(rgb, size):
    levels = torch.from_numpy(rgb.copy()).permute(2, 0, 1)[None].float()
    return functional.interpolate(levels, size, mode="bilinear")


def letterboxed(rgb, size):
    ratio = min(size[0] / rgb.shape[0], size[1] / rgb.shape[1])
    height, width = (max(int(side * ratio + 0.5), 1) for side in rgb.shape[:2])
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    margins = (left, size[1] - width - left, top, size[0] - height - top)
    return functional.pad(resized(rgb, (height, width)), margins, value=114)


@pytest.fixture(scope="module")
def front():
    layers = [ImageInput(SIZE, mean=MEAN, std=STD), ImageInput(SIZE, letterbox=True)]
    example = torch.from_numpy(vkc.Frame("rgba", noise(30, 40, 4)).pack())
    return Case(lambda a, b, x: (a(x), b(x), b.to_frame(POINTS, x)), example, layers=layers)


@pytest.fixture(scope="module")
def graph(front):
    with exported(front, front.inputs) as path:
        yield path


@pytest.fixture(scope="module")
def model(graph):
    return load(graph, target="portable")


def check(model, frame, rgb, levels):
    stretched, boxed, points = model(frame)
    stretched = stretched * np.reshape(STD, (3, 1, 1)) + np.reshape(MEAN, (3, 1, 1))
    np.testing.assert_allclose(stretched * 255, resized(rgb, SIZE), rtol=0, atol=levels)
    np.testing.assert_allclose(boxed * 255, letterboxed(rgb, SIZE), rtol=0, atol=levels)
    assert points[0, 2:].tolist() == [0, len(rgb)]


@pytest.mark.parametrize(("width", "height"), [(40, 30), (7, 5), (1, 1), (300, 3)])
def test_one_bundle_takes_every_format_size_and_rotation(model, width, height):
    spaces = itertools.cycle(["bt601", "bt601-full", "bt709", "bt709-full", "bt601"])
    for rotation, mirror in itertools.product((0, 90, 180, 270), (False, True)):
        options = {"rotation": rotation, "mirror": mirror, "color_space": next(spaces)}
        for frame, rgb in frames(width, height, **options):
            upright = np.rot90(rgb, -rotation // 90)[:, :: -1 if mirror else 1]
            # A converted level is rounded, and OpenCV's weights have three decimals.
            check(model, frame, upright, 0.02 if rgb.dtype == np.uint8 else 0.7)


def test_eager_pytorch_gives_the_same(front, model):
    for frame, _ in frames(23, 31, rotation=270):
        words = frame.pack(MOST_PIXELS)
        for actual, expected in zip(model(words), front(torch.from_numpy(words)), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_the_centre_of_a_letterbox_is_that_of_the_frame(model):
    assert model(vkc.Frame("rgba", noise(10, 45, 4)))[2][0, :2].tolist() == [22.5, 5]


def test_halves_lose_no_position(graph):
    model = load(graph, precision="fp16", target="adreno")
    for frame, rgb in frames(1199, 1):
        check(model, frame, rgb, 1)


def test_only_the_pixels_that_are_needed_are_read():
    """A copy of the frame into another layout would read them all."""
    example = torch.from_numpy(vkc.Frame("rgba", noise(1080, 1920, 4)).pack())
    with exported(ImageInput((384, 640), letterbox=True), (example,)) as graph:
        for target in ("mali", "adreno"):
            text = call("vkc", "opt", graph, "--passes=all", "--precision=fp16", "--target", target)
            assert text.count(f"[{len(example)}]") == 1


def test_wrong_frames_are_refused(model, graph):
    for why, format, planes, options in [
        ("cannot have 'rgb'", "rgb", [noise(2, 2, 3)], {}),
        ("cannot have 45", "rgba", [noise(2, 2, 4)], {"rotation": 45}),
        (r"cannot be uint8\[2, 2, 3\]", "rgba", [noise(2, 2, 3)], {}),
        (r"cannot be float64\[3, 2\]", "nv21", [np.zeros((3, 2))], {}),
        (r"cannot be uint8\[4, 2\]", "nv21", [noise(4, 2)], {}),
        ("cannot be no plane", "yuv420", [], {}),
    ]:
        with pytest.raises(vkc.Error, match=why):
            vkc.Frame(format, *planes, **options)
    with pytest.raises(
        vkc.Error, match="a 41x30 image takes 5048 bytes, and there is room for 4928"
    ):
        model(vkc.Frame("rgba", noise(30, 41, 4)))
    assert "an image of up to 1200 pixels" in call("vkc", "inspect", graph.with_suffix(".vkb"))


@pytest.mark.full
def test_the_colours_are_opencvs_exactly():
    import cv2

    size = (64, 96)
    data = noise(size[0] * 3 // 2, size[1])
    layers = [ImageInput(size), ImageInput((21, 40))]
    example = torch.from_numpy(vkc.Frame("nv21", data).pack())
    with exported(Case(lambda a, b, x: (a(x), b(x)), layers=layers), (example,)) as graph:
        model = load(graph)
    for format, name in (("nv21", "NV21"), ("nv12", "NV12"), ("yuv420", "I420")):
        rgb = cv2.cvtColor(data.copy(), getattr(cv2, f"COLOR_YUV2RGB_{name}"))
        same, smaller = (x[0].transpose(1, 2, 0) * 255 for x in model(vkc.Frame(format, data)))
        np.testing.assert_allclose(same, rgb, rtol=0, atol=1e-3)
        np.testing.assert_allclose(smaller, cv2.resize(rgb, (40, 21)), rtol=0, atol=1)
