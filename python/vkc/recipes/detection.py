"""Object detectors, from pixels to final boxes. Importing this needs torch and torchvision.

Each class is a module for `vkc.export`. It takes one RGB image of [3, height, width], in 0 to 1,
and gives `boxes` as corners in its pixels, their `scores` and their `labels`, best first.
"""

from typing import Any

import torch
from torch import nn
from torchvision import ops


def _suppress(
    boxes: torch.Tensor, scores: torch.Tensor, labels: torch.Tensor, iou: float, limit: int
) -> dict[str, torch.Tensor]:
    kept = ops.batched_nms(boxes, scores, labels, iou)[:limit]
    return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


class Yolo(nn.Module):
    """Ultralytics' `DetectionModel` of YOLOv8 or YOLO11, with its usual NMS.

    The image's sides are multiples of 32.
    """

    def __init__(
        self, model: Any, *, confidence: float = 0.25, iou: float = 0.7, max_boxes: int = 300
    ) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self.confidence, self.iou, self.max_boxes = confidence, iou, max_boxes

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        rows = self.model(image[None])[0][0]
        scores, labels = rows[4:].max(0)
        boxes = ops.box_convert(rows[:4].T, "cxcywh", "xyxy")
        [sure] = torch.where(scores > self.confidence)
        return _suppress(boxes[sure], scores[sure], labels[sure], self.iou, self.max_boxes)


class Ssd(nn.Module):
    """torchvision's `SSD` or SSDlite, with its own thresholds.

    Its own code selects the candidates of each class in turn. This selects them all at once.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.training = model, model.training

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        model = self.model
        resized, _ = model.transform([image])
        features = list(model.backbone(resized.tensors).values())
        heads, [anchors] = model.head(features), model.anchor_generator(resized, features)
        boxes = model.box_coder.decode_single(heads["bbox_regression"][0], anchors)
        boxes = ops.clip_boxes_to_image(boxes, resized.image_sizes[0])

        # Class 0 is the background.
        by_class = heads["cls_logits"][0].softmax(-1).T[1:]
        scores, places = by_class.topk(min(model.topk_candidates, len(anchors)))
        classes, ranks = torch.where(scores > model.score_thresh)
        found = _suppress(
            boxes[places[classes, ranks]],
            scores[classes, ranks],
            classes + 1,
            model.nms_thresh,
            model.detections_per_img,
        )
        return model.transform.postprocess([found], resized.image_sizes, [image.shape[-2:]])[0]
