"""What goes around a detector: the letterbox before it, and non-maximum suppression after."""

from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

import vkc
from vkc.vision import ImageInput

# The best so many candidates are compared with each other.
MOST_CANDIDATES = 1024


class Pipeline(nn.Module):
    """Gives boxes of [n, 4] in pixels of the upright frame, their scores and their classes."""

    def __init__(self, detector: Path, min_score: float, iou: float) -> None:
        super().__init__()
        with detector.open("rb") as file:
            program = torch.export.load(file)
        shapes = [
            list(node.meta["val"].shape)
            for node in program.graph.find_nodes(op="placeholder")
            if node.name in program.graph_signature.user_inputs
        ]
        if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][:2] != [1, 3]:
            raise vkc.Error(
                f"{detector} takes {shapes}, and not one input of [1, 3, height, width]"
            )
        self.front = ImageInput([int(side) for side in shapes[0][2:]], letterbox=True)
        self.detector = program.module()
        self.min_score, self.iou = min_score, iou
        # An exported module refuses eval(), and has no need of it.
        self.training = False

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        result = self.detector(self.front(frame))
        candidates = (result if isinstance(result, Tensor) else result[0])[0].float()
        scores, labels = candidates[4:].max(0)
        highest, best = scores.topk(min(MOST_CANDIDATES, len(scores)))
        best = best[highest > self.min_score]
        scores, labels = scores[best], labels[best]
        centres, sizes = candidates[:2, best].T, candidates[2:4, best].T
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        kept = torchvision.ops.batched_nms(boxes, scores, labels, self.iou)
        return self.front.to_frame(boxes[kept], frame), scores[kept], labels[kept]
