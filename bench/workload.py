"""A model with its inputs, as the benchmarks take it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

import vkc


@dataclass
class Workload:
    module: nn.Module
    inputs: tuple[torch.Tensor, ...]
    # To export with sizes that vary: other example inputs, and their dynamic dimensions.
    dynamic: tuple[tuple[torch.Tensor, ...], Any] | None = None

    def export(self, path: Path) -> None:
        examples, shapes = self.dynamic or (self.inputs, None)
        vkc.export(self.module, examples, path, dynamic_shapes=shapes)


def images(batch: int, side: int = 224) -> torch.Tensor:
    return torch.randn(batch, 3, side, side)


def seeded_vision(model: nn.Module, batch: int, side: int = 224) -> Workload:
    # Untrained, these would shrink every activation to nothing or give logits of zero, and any
    # engine's answer would then match.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.uniform_(layer.bias, 0.2, 0.6)
        elif isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    with torch.no_grad():
        model.train()(images(2, side))
    return Workload(model.eval(), (images(batch, side),))


def classifier(name: str, batch: int) -> Workload:
    return seeded_vision(torchvision.models.get_model(name), batch)
