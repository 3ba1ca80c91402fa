"""Gives torchvision's non-maximum suppression forms that can be traced and stopped early."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

aten = torch.ops.aten


def _run_nms(
    boxes: Tensor, scores: Tensor, threshold: float, limit: int | None, labels: Tensor | None
) -> Tensor:
    """Only boxes of one label suppress each other, and only the first `limit` are kept."""
    labels = torch.zeros_like(scores) if labels is None else labels
    kept = torch.zeros_like(scores, dtype=torch.bool)
    for label in labels.unique():
        own = (labels == label).nonzero()[:, 0]
        kept[own[torch.ops.torchvision.nms(boxes[own], scores[own], threshold)]] = True
    order = scores.argsort(descending=True, stable=True)
    return order[kept[order]][:limit].clone()


def _trace_nms(boxes: Tensor, *others: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


_nms = torch.library.custom_op("vkc::nms", _run_nms, mutates_args=())
_nms.register_fake(_trace_nms)


def _plain_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Any:
    return torch.ops.vkc.nms(boxes, scores, iou_threshold, None, None)


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    return torch.ops.vkc.nms(boxes, scores, iou_threshold, None, idxs)


@contextlib.contextmanager
def tracing_nms() -> Iterator[None]:
    """torchvision's `nms` is traced as keeping two boxes or more, and its `batched_nms` branches on
    their number. Models import them by name, so the functions stay, and only their code changes."""
    module = sys.modules.get("torchvision.ops.boxes")
    with contextlib.ExitStack() as stack:
        if module is not None:
            for theirs, ours in ((module.nms, _plain_nms), (module.batched_nms, _batched_nms)):
                stack.callback(setattr, theirs, "__code__", theirs.__code__)
                theirs.__code__ = ours.__code__
        yield


def stop_early(graph: Graph) -> None:
    """Where a model takes `keep[:300]` and no more, the rest need not be found."""
    for node in graph.nodes:
        if str(node.target) not in ("torchvision.nms.default", "vkc.nms.default"):
            continue
        ends = [_end_of(user) for user in node.users if not _only_asserts(user)]
        if ends and all(end > 0 for end in ends):
            labels = node.args[4] if len(node.args) > 4 else None
            node.target, node.args = torch.ops.vkc.nms.default, (*node.args[:3], max(ends), labels)


def _end_of(user: Node) -> int:
    """Of a slice that counts from the start; otherwise 0."""
    if user.target is not aten.slice.Tensor:
        return 0
    _, _, start, end = (*user.args, None, None, None)[:4]
    is_fixed = isinstance(end, int) and isinstance(start or 0, int) and (start or 0) >= 0
    return end if is_fixed and end < 2**31 else 0


def _only_asserts(node: Node) -> bool:
    """Whether it is a size, or arithmetic on one, that nothing but PyTorch's assertions read."""
    if node.target in (aten._assert_scalar.default, aten.sym_constrain_range_for_size.default):
        return True
    is_number = isinstance(node.meta.get("val"), torch.SymInt | torch.SymBool)
    return is_number and all(_only_asserts(user) for user in node.users)
