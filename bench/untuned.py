"""Models and operators that no kernel was tuned for, with seeded weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import nn
from torch.nn import functional
from workload import Workload, classifier, images

VOCABULARY = 151_936


class Applied(nn.Module):
    """`body(*layers, *inputs)` as a module."""

    def __init__(self, body: Callable[..., torch.Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.body, self.layers = body, nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.body(*self.layers, *inputs)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_normed_conv(inputs, outputs), *_normed_conv(outputs, outputs))
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.skip(x) + self.branch(x)
        return y


class PixelAttention(nn.Module):
    """One head that is as wide as the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, channels)
        self.qkv, self.out = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x).flatten(2).mT)[:, None].chunk(3, -1)
        y: torch.Tensor = self.out(functional.scaled_dot_product_attention(q, k, v)[:, 0])
        return x + y.mT.reshape(x.shape)


def _normed_conv(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]


def _vae_decoder(batch: int) -> Workload:
    """The layers of Stable Diffusion's, which make a picture of 512 x 512."""
    layers: list[nn.Module] = [nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512)]
    layers += [PixelAttention(512), Residual(512, 512)]
    for inputs, width in (512, 512), (512, 512), (512, 256), (256, 128):
        layers += [Residual(inputs, width), Residual(width, width), Residual(width, width)]
        if width > 128:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)]
    model = nn.Sequential(*layers, *_normed_conv(128, 3))
    return Workload(model.eval(), (torch.randn(batch, 4, 64, 64),))


def _first_output(kind: str, *inputs: torch.Tensor, **configuration: Any) -> Workload:
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**configuration))
    return Workload(Applied(lambda model, *x: model(*x)[0], model), inputs)


def _text_model(kind: str, batch: int, tokens: int = 128, **configuration: Any) -> Workload:
    return _first_output(kind, torch.randint(3, 1000, (batch, tokens)), **configuration)


def _dac_decoder(batch: int) -> Workload:
    config = transformers.DacConfig()
    decoder = transformers.DacModel(config).decoder
    return Workload(decoder.eval(), (torch.randn(batch, config.hidden_size, 50),))


def _attention(batch: int) -> Workload:
    inputs = tuple(torch.randn(batch, 8, 4096, 64) for _ in range(3))
    return Workload(Applied(functional.scaled_dot_product_attention), inputs)


def _on_logits(body: Callable[[torch.Tensor], torch.Tensor], batch: int) -> Workload:
    return Workload(Applied(body), (4 * torch.randn(batch, VOCABULARY),))


def _index_add(_batch: int) -> Workload:
    inputs = torch.randn(5000, 16), torch.randint(5000, (100_000,)), torch.randn(100_000, 16)
    return Workload(Applied(lambda x, index, rows: x.index_add(0, index, rows)), inputs)


BUILDERS: dict[str, Callable[[int], Workload]] = {
    "attention_4096": _attention,
    "depth_anything": lambda batch: _first_output(
        "DepthAnythingForDepthEstimation", images(batch, 518)
    ),
    "sam_encoder": lambda batch: _first_output(
        "SamVisionModel",
        images(batch, 1024),
        num_hidden_layers=3,
        global_attn_indexes=[2],
        initializer_range=0.02,
    ),
    "modernbert": partial(_text_model, "ModernBertModel", tokens=256, num_hidden_layers=6),
    "dac_decoder": _dac_decoder,
    "vae_decoder": _vae_decoder,
    "top_50": partial(_on_logits, lambda x: x.topk(50).values),
    "top_p": partial(_on_logits, lambda x: x.softmax(-1).sort(descending=True).values.cumsum(-1)),
    "index_add": _index_add,
}

# The most that each may take, as a multiple of the CUDA graph's time.
GOALS = {
    "whisper_encoder": 1.25,
    "vit_b_16": 1.1,
    "depth_anything": 1.2,
    "sam_encoder": 1.5,
    "modernbert": 1.15,
    "dac_decoder": 1.2,
    "vae_decoder": 1.75,
    "yolo11n": 1.0,
    "top_50": 1.2,
    "top_p": 2.0,
    "index_add": 2.0,
}
# The goal for the others, as their geometric mean and as the worst of them.
MEAN_GOAL, WORST_GOAL = 0.95, 1.5

OTHERS: dict[str, Callable[[int], Workload]] = {
    **{
        name: partial(classifier, name)
        for name in (
            "convnext_tiny",
            "densenet121",
            "efficientnet_v2_s",
            "mnasnet1_0",
            "mobilenet_v3_large",
            "regnet_y_800mf",
            "resnext50_32x4d",
            "shufflenet_v2_x1_0",
            "squeezenet1_1",
            "swin_t",
        )
    },
    "albert": partial(_text_model, "AlbertModel", hidden_size=768, intermediate_size=3072),
    "deberta_v2": partial(_text_model, "DebertaV2Model", num_hidden_layers=2, vocab_size=1000),
    "distilbert": partial(_text_model, "DistilBertModel"),
    "gpt2": partial(_text_model, "GPT2Model", use_cache=False),
    "t5_encoder": partial(_text_model, "T5EncoderModel"),
    "clip_vision": lambda batch: _first_output("CLIPVisionModel", images(batch)),
    "segformer": lambda batch: _first_output("SegformerModel", images(batch, 512)),
    "poolformer": lambda batch: _first_output("PoolFormerModel", images(batch)),
    "swin2sr": lambda batch: _first_output("Swin2SRForImageSuperResolution", images(batch, 64)),
    "wav2vec2": lambda batch: _first_output("Wav2Vec2Model", torch.randn(batch, 80_000)),
}
NAMES = list(dict.fromkeys([*BUILDERS, *GOALS, *OTHERS]))
