"""Whole models for the ExecuTorch tests. They need torch, but not ExecuTorch."""

import torch
from torch import nn


def settled(model):
    """In eval mode, with norms that are not the identity."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, 0, 0.1)
    return model.eval().requires_grad_(False)


class Outputs(nn.Module):
    """A transformers model that takes its inputs by position and returns a tuple."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return self.model(*inputs, return_dict=False)


def mobilenet(full_size=False):
    from torchvision.models import MobileNetV2

    stages = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 2]]
    model = MobileNetV2() if full_size else MobileNetV2(10, 0.25, stages)
    if not full_size:
        model.features[-1] = nn.Sequential(nn.Conv2d(8, 24, 1), nn.BatchNorm2d(24), nn.ReLU6())
        model.classifier[1] = nn.Linear(24, 10)
    for module in model.modules():
        # The default of fan_out makes the signal vanish, so that only the biases would be tested.
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    side = 224 if full_size else 32
    return settled(model), (torch.randn(1, 3, side, side),)


def resnet():
    from torchvision.models import resnet18

    return settled(resnet18(num_classes=10)), (torch.randn(1, 3, 32, 32),)


TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.3,
}


def bert_inputs(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length - length // 3 :] = 0
    return torch.randint(0, 50, (batch, length)), mask


def bert():
    from transformers import BertConfig, BertModel

    config = BertConfig(vocab_size=50, max_position_embeddings=16, **TRANSFORMER)
    return settled(Outputs(BertModel(config))), bert_inputs(2, 7)


def vit():
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(image_size=12, patch_size=4, **TRANSFORMER)
    return settled(Outputs(ViTModel(config))), (torch.randn(1, 3, 12, 12),)


def small_cnn():
    layers = [nn.Conv2d(3, 5, 3, 2, 1), nn.BatchNorm2d(5), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(5, 7, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(7, 3)]
    return settled(nn.Sequential(*layers)), (torch.randn(1, 3, 13, 11),)


class Accumulator(nn.Module):
    def __init__(self, start=0.0):
        super().__init__()
        self.register_buffer("total", torch.full((2, 3), start))

    def forward(self, x):
        before = self.total.view(6) * 2
        self.total.add_(x)
        return before, self.total.sin()


class Peek(nn.Module):
    """Another method of an Accumulator."""

    def __init__(self, other):
        super().__init__()
        self.register_buffer("total", other.total)

    def forward(self, x):
        return self.total * x


class Function(nn.Module):
    """`function(self, *inputs)`, with the given weights and submodules."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            is_tensor = isinstance(member, torch.Tensor)
            setattr(self, name, nn.Parameter(member, requires_grad=False) if is_tensor else member)
        settled(self)

    def forward(self, *inputs):
        return self.function(self, *inputs)


MODELS = {"cnn": small_cnn, "mobilenet": mobilenet, "resnet": resnet, "bert": bert, "vit": vit}
MODELS["mobilenet_full"] = lambda: mobilenet(full_size=True)
