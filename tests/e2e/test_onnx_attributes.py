"""Seeded random attributes of the operators that have many, against ONNX Runtime."""

import random

import numpy as np
import pytest

from e2e.onnx_harness import floats, ints, model_from, onnx_runtime, save
from processes import call


def each(draw, count, low, high):
    return [draw.randint(low, high) for _ in range(count)]


def padding(draw, kernel):
    if draw.random() < 0.4:
        return f'auto_pad = "{draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'
    dilations = each(draw, len(kernel), 1, 2)
    return f"pads = {[draw.randrange(size) for size in kernel * 2]}, dilations = {dilations}"


def convolution(draw, rank):
    kernel, groups = each(draw, rank, 1, 3), draw.choice([1, 2])
    attributes = f"{padding(draw, kernel)}, strides = {each(draw, rank, 1, 3)}, group = {groups}"
    return f"y = Conv<{attributes}>(x, w, b)", {
        "w": floats(4, 2 // groups, *kernel),
        "b": floats(4),
    }


def transposed(draw, rank):
    kernel, strides = each(draw, rank, 3, 4), each(draw, rank, 1, 3)
    extra = [draw.randrange(stride) for stride in strides]
    attributes = f"{padding(draw, kernel)}, strides = {strides}, output_padding = {extra}"
    return f"y = ConvTranspose<{attributes}>(x, w, b)", {"w": floats(2, 3, *kernel), "b": floats(3)}


def pooling(draw, rank):
    kernel = each(draw, rank, 2, 3)
    pads = padding(draw, kernel)
    rounds_up = "auto_pad" not in pads and draw.random() < 0.5
    attributes = f"{pads}, kernel_shape = {kernel}, strides = {each(draw, rank, 1, 2)}"
    attributes += f", ceil_mode = {int(rounds_up)}"
    counts = int(not rounds_up and draw.random() < 0.5)
    return draw.choice(
        [
            f"y = AveragePool<{attributes}, count_include_pad = {counts}>(x)",
            f"y = MaxPool<{attributes}>(x)",
            f"v, y = MaxPool<{attributes}, storage_order = {draw.randint(0, 1)}>(x)",
            f"y = LpPool<{attributes}, p = 3>(x)",
        ]
    ), {}


def resize(draw, rank):
    mode = draw.choice(["nearest", "linear", "cubic"][: {1: 1, 2: 3, 3: 2}[rank]])
    rule = draw.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    rounding = draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    node = f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "{rule}", '
    node += f'nearest_mode = "{rounding}">'
    if draw.random() < 0.5:
        return node + '(x, "", "", s)', {"s": ints(1, 2, *each(draw, rank, 1, 14))}
    scales = [draw.choice([0.5, 0.75, 1, 1.5, 2, 3]) for _ in range(rank)]
    return node + '(x, "", s)', {"s": np.float32([1, 1, *scales])}


def slicing(draw, rank):
    steps = [draw.choice([-3, -1, 1, 2]) for _ in range(rank)]
    lists = each(draw, rank, -5, 12), each(draw, rank, -12, 12), range(-rank, 0), steps
    return "y = Slice(x, a, b, c, d)", {k: ints(*v) for k, v in zip("abcd", lists, strict=True)}


def pad(draw, rank):
    mode = draw.choice(["constant", "reflect", "edge", "wrap"])
    amounts = [0, 0, *each(draw, rank, 0, 4), 0, 0, *each(draw, rank, 0, 4)]
    return f'y = Pad<mode = "{mode}">(x, p)', {"p": ints(*amounts)}


def compare(kind, seed, folder):
    draw = random.Random(seed)
    rank = draw.randint(1, 3)
    sizes = each(draw, rank, 5, 9)
    node, weights = kind(draw, rank)
    is_dynamic = draw.random() < 0.5
    declared = ", ".join(map(str, [1, 2, *sizes[:-1], "n" if is_dynamic else sizes[-1]]))
    model = model_from(f"g (float[{declared}] x) => (y) {{ {node} }}", opset=19, **weights)
    path, x = save(model, folder), floats(1, 2, *sizes, seed=seed)
    np.save(folder / "x.npy", x)
    flags = ["--dim=n=5:9"] if is_dynamic else []
    call("vkc", "eval", path, "-i", folder / "x.npy", "-o", folder, *flags)
    (expected,) = onnx_runtime(path)({"x": x})
    found = np.load(folder / "output0.npy")
    message = f"seed {seed}: {node} of {sizes}"
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4, err_msg=message, strict=True)


@pytest.mark.parametrize("kind", [convolution, transposed, pooling, resize, slicing, pad])
def test_random_attributes(kind, tmp_path):
    for seed in range(25):
        compare(kind, seed, tmp_path)
