"""examples/detect, against OpenCV's conversion followed by PyTorch."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from skimage import data
from torch import nn
from torch.nn import functional

from processes import call

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.full


class Tiny(nn.Module):
    """A box of three classes for each cell of 8x8 pixels."""

    def __init__(self):
        super().__init__()
        self.cells = nn.Conv2d(3, 7, 8, 8)

    def forward(self, x):
        raw = (self.cells(x - 0.5) * 4).flatten(2).sigmoid()
        return torch.cat([raw[:, :2] * 64, raw[:, 2:4] * 40, raw[:, 4:]], 1)


def yolo11n():
    sys.path.insert(0, str(ROOT / "bench"))
    import models

    return models.yolo11n_with_distinct_scores().module


def reference(detector, rgb, size):
    """The candidates' boxes in pixels of the letterbox, scores and classes, and the way back."""
    ratio = min(size[0] / rgb.shape[0], size[1] / rgb.shape[1])
    height, width = (round(side * ratio) for side in rgb.shape[:2])
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    x = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
    x = functional.interpolate(x, (height, width), mode="bilinear")
    x = functional.pad(x, (left, size[1] - width - left, top, size[0] - height - top), value=114)
    with torch.no_grad():
        candidates = detector(x / 255)[0].T
    boxes = torchvision.ops.box_convert(candidates[:, :4], "cxcywh", "xyxy")
    in_frame = (boxes - torch.tensor([left, top] * 2)) / ratio
    return (
        boxes,
        *candidates[:, 4:].max(1),
        torchvision.ops.clip_boxes_to_image(in_frame, rgb.shape[:2]),
    )


@pytest.mark.parametrize(
    ("make", "size", "rotation"), [(Tiny, (64, 96), 90), (yolo11n, (640, 640), 0)]
)
def test_a_frame_of_1080p_gives_the_final_boxes(make, size, rotation, tmp_path):
    import cv2

    torch.manual_seed(0)
    detector = make().eval()
    torch.export.save(torch.export.export(detector, (torch.rand(1, 3, *size),)), tmp_path / "d.pt2")
    planar = cv2.cvtColor(cv2.resize(data.coffee(), (1920, 1080)), cv2.COLOR_RGB2YUV_I420)
    pairs = planar[1080:].reshape(2, -1)[::-1].T
    nv21 = np.concatenate([planar[:1080], pairs.reshape(540, 1920)])
    nv21.tofile(tmp_path / "frame.nv21")

    rgb = np.rot90(cv2.cvtColor(nv21, cv2.COLOR_YUV2RGB_NV21), -rotation // 90).copy()
    boxes, scores, labels, in_frame = reference(detector, rgb, size)
    # The threshold lies in the widest gap between the scores near the 50th.
    near = scores.sort(descending=True).values[40:60]
    gap = int((near[:-1] - near[1:]).argmax())
    min_score = float(near[gap] + near[gap + 1]) / 2
    kept = torchvision.ops.batched_nms(boxes, scores, labels, 0.45)
    kept = kept[scores[kept] > min_score]
    assert 3 < len(kept) <= 40 + gap

    printed = call(
        sys.executable, ROOT / "examples/detect", tmp_path / "frame.nv21", "--iou=0.45",
        f"--detector={tmp_path / 'd.pt2'}", f"--rotation={rotation}", f"--min-score={min_score}",
    )  # fmt: skip
    found = np.array([line.split() for line in printed.splitlines()], float)
    assert found[:, 0].tolist() == labels[kept].tolist()
    np.testing.assert_allclose(found[:, 1], scores[kept], atol=2e-4)
    np.testing.assert_allclose(found[:, 2:], in_frame[kept], atol=0.05)
