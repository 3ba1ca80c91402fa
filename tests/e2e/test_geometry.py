"""Resizing, sampling at boxes and at offsets, and the linear algebra of small matrices."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import linalg
from torchvision import ops

import vkc
from e2e.harness import Case, assert_matches, build, check, eager

# Within the image, over its edges, smaller than a pixel, and inside out.
BOXES = torch.tensor(
    [[0, 3.3, 5, 40, 29], [1, -9, -7, 52, 44], [1, 20, 20, 21, 20.5], [0, 30, 25, 11, 9]]
)


def test_resizing_bytes():
    def resized(x):
        ways = itertools.product([(5, 31), (23, 7)], ["bilinear", "bicubic"], [False, True])
        return [F.interpolate(x, size, mode=mode, antialias=smooth) for size, mode, smooth in ways]

    case = Case(resized, torch.randint(256, (1, 3, 13, 17), dtype=torch.uint8))
    outputs = build(case, case.inputs)(*case.inputs)
    for actual, expected in zip(outputs, eager(case, case.inputs), strict=True):
        # PyTorch rounds its weights to 16 bits, which moves a value that is next to a half.
        gaps = (torch.from_numpy(actual).int() - expected).abs()
        assert gaps.max() <= 1
        assert gaps.count_nonzero() <= 0.03 * gaps.numel()


def test_roi_align():
    def aligned(x, boxes):
        ways = [(2, True), (-1, False), (0, True)]
        return [ops.roi_align(x, boxes, (3, 2), 0.25, *way) for way in ways]

    check({"boxes": Case(aligned, torch.randn(2, 3, 9, 11), BOXES)})


def test_a_box_that_needs_too_many_samples_fails_the_run():
    case = Case(lambda x, boxes: ops.roi_align(x, boxes, 2, 0.25), torch.randn(2, 1, 9, 11), BOXES)
    with pytest.raises(vkc.Error, match="give a sampling_ratio"):
        build(case, case.inputs)(case.inputs[0], BOXES * torch.tensor([1, 9, 9, 9, 9]))


def test_deformable_convolution():
    x, offsets, mask = (
        torch.randn(2, 4, 7, 6),
        2 * torch.randn(2, 24, 4, 4),
        torch.rand(2, 12, 4, 4),
    )
    layer = ops.DeformConv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2)
    case = Case(
        lambda f, x, at, m: (f(x, at, m), f(x, at[:, :12])), x, offsets, mask, layers=[layer]
    )
    check({"deformable": case})


def test_small_matrices():
    # Each needs its rows swapped.
    matrices = (torch.randn(2, 4, 4) + 4 * torch.eye(4))[:, [2, 0, 3, 1]]
    # With powers of two, no order of elimination leaves a rounding error for a pivot.
    singular = torch.tensor([[1.0, 2, 4], [2, 4, 8], [1, 0, 1]])
    cases = {
        "inverse": Case(lambda a: (linalg.inv(a), a.det(), a.slogdet()), matrices),
        "solve": Case(linalg.solve, matrices[:, :2, :2], torch.randn(3, 1, 2, 5)),
        "vectors": Case(linalg.solve, matrices[:, :2, :2], torch.randn(2, 2)),
        "singular": Case(lambda a: (a.det(), a.slogdet(), linalg.inv_ex(a).info), singular),
    }
    check(cases)


def test_cholesky_factors_and_triangular_systems():
    def kalman_gain(covariance, cross):
        lower = linalg.cholesky(covariance)
        upper, info = linalg.cholesky_ex(covariance, upper=True)
        whitened = linalg.solve_triangular(upper + lower.tril(-1), cross.mT, upper=True, left=False)
        return torch.cholesky_solve(cross, lower), upper, info, whitened

    root = torch.randn(2, 3, 3)
    case = Case(kalman_gain, root @ root.mT + torch.eye(3), torch.randn(3, 2))
    model = build(case, case.inputs)
    assert_matches(model(*case.inputs), eager(case, case.inputs))
    with pytest.raises(vkc.Error, match="not positive-definite"):
        model(torch.ones(2, 3, 3), case.inputs[1])


def test_a_singular_matrix_fails_the_run():
    with pytest.raises(vkc.Error, match="the matrix is singular"):
        build(Case(linalg.inv), (torch.eye(2),))(torch.ones(2, 2))


def test_a_camera_is_inverted_in_full_precision():
    camera = torch.tensor([[9e4, 0.3, 3e4], [0, 8e4, 2e4], [0, 0, 1]])
    case = Case(lambda k: linalg.inv(k) @ k, camera)
    check({"camera": case}, [{"precision": "fp16"}])
