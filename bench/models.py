"""The benchmark's models, built from their configurations with seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
import transformers
from torch import nn


@dataclass
class Workload:
    module: nn.Module
    inputs: tuple[torch.Tensor, ...]
    # To export with sizes that vary: other example inputs, and their dynamic dimensions.
    dynamic: tuple[tuple[torch.Tensor, ...], Any] | None = None


class LastHiddenState(nn.Module):
    """A transformers encoder with positional inputs and one output."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.encoder(*inputs).last_hidden_state
        return hidden


def _classifier(name: str) -> Workload:
    model = torchvision.models.get_model(name)
    # Untrained, these would shrink every activation to nothing or give logits of zero, and any
    # engine's answer would then match.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.uniform_(layer.bias, 0.2, 0.6)
        elif isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    return Workload(model.eval(), (torch.randn(1, 3, 224, 224),))


def _minilm() -> Workload:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = LastHiddenState(transformers.BertModel(config, add_pooling_layer=False))
    mask = (torch.arange(128) < 120).long()[None]
    return Workload(model.eval(), (torch.randint(config.vocab_size, (1, 128)), mask))


def _dynamic_minilm() -> Workload:
    workload = _minilm()
    sizes = {0: torch.export.Dim("batch", max=8), 1: torch.export.Dim("length", max=512)}
    # torch.export takes an extent of 1 to be fixed.
    examples = tuple(tensor.repeat(2, 1) for tensor in workload.inputs)
    workload.dynamic = examples, ((sizes, sizes),)
    return workload


def _whisper_encoder() -> Workload:
    # The configuration's defaults are those of whisper-tiny.
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return Workload(LastHiddenState(encoder).eval(), (torch.randn(1, 80, 3000),))


_BUILDERS: dict[str, Callable[[], Workload]] = {
    "mobilenet_v2": lambda: _classifier("mobilenet_v2"),
    "resnet18": lambda: _classifier("resnet18"),
    "resnet50": lambda: _classifier("resnet50"),
    "vit_b_16": lambda: _classifier("vit_b_16"),
    "minilm": _minilm,
    "minilm_dynamic": _dynamic_minilm,
    "whisper_encoder": _whisper_encoder,
}
NAMES = list(_BUILDERS)


def build(name: str) -> Workload:
    torch.manual_seed(0)
    return _BUILDERS[name]()
