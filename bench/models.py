"""The benchmark's models, built from their configurations with seeded weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
import untuned
from torch import nn
from workload import Workload, classifier, images, seeded_vision

from vkc.recipes import causal_lm


class LastHiddenState(nn.Module):
    """A transformers encoder with positional inputs and one output."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.encoder(*inputs).last_hidden_state
        return hidden


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        first: torch.Tensor = self.model(image)[0]
        return first


def _vit_small(batch: int) -> Workload:
    import timm

    return Workload(timm.create_model("vit_small_patch16_224").eval(), (images(batch),))


def _yolo11n(batch: int) -> Workload:
    from ultralytics.nn.tasks import DetectionModel

    workload = seeded_vision(DetectionModel("yolo11n.yaml", verbose=False), batch, side=640)
    workload.module = FirstOutput(workload.module).eval()
    # The head works out its anchors in its first run, and keeps them.
    with torch.no_grad():
        workload.module(*workload.inputs)
    return workload


def _int8_resnet18(batch: int) -> Workload:
    """Quantised by PT2E as for XNNPACK: a scale for each activation and each output channel."""
    from torchao.quantization.pt2e import allow_exported_model_train_eval, quantize_pt2e
    from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

    floating = classifier("resnet18", batch)
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    program = torch.export.export(floating.module, floating.inputs)
    observed = quantize_pt2e.prepare_pt2e(program.module(), quantizer)
    observed(*floating.inputs)
    quantized = allow_exported_model_train_eval(quantize_pt2e.convert_pt2e(observed))
    return Workload(quantized, floating.inputs)


def _bert_layer(batch: int) -> Workload:
    config = transformers.BertConfig(num_hidden_layers=1, vocab_size=1)
    [layer] = transformers.BertModel(config, add_pooling_layer=False).encoder.layer
    return Workload(layer.eval(), (torch.randn(batch, 128, config.hidden_size),))


def _minilm(batch: int) -> Workload:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = LastHiddenState(transformers.BertModel(config, add_pooling_layer=False))
    mask = (torch.arange(128) < 120).long().repeat(batch, 1)
    return Workload(model.eval(), (torch.randint(config.vocab_size, (batch, 128)), mask))


def _dynamic_minilm(batch: int) -> Workload:
    workload = _minilm(batch)
    sizes = {
        0: torch.export.Dim("batch", max=max(8, batch)),
        1: torch.export.Dim("length", max=512),
    }
    # torch.export takes an extent of 1 to be fixed.
    examples = tuple(tensor[:1].repeat(2, 1) for tensor in workload.inputs)
    workload.dynamic = examples, ((sizes, sizes),)
    return workload


def _whisper_encoder(batch: int) -> Workload:
    # The configuration's defaults are those of whisper-tiny.
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return Workload(LastHiddenState(encoder).eval(), (torch.randn(batch, 80, 3000),))


def _lstm(batch: int) -> Workload:
    layers = nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
    module = untuned.Applied(lambda lstm, x: lstm(x)[0], layers)
    return Workload(module, (torch.randn(batch, 200, 256),))


_BUILDERS: dict[str, Callable[[int], Workload]] = {
    "mobilenet_v2": partial(classifier, "mobilenet_v2"),
    "efficientnet_b0": partial(classifier, "efficientnet_b0"),
    "resnet18": partial(classifier, "resnet18"),
    "resnet18_int8": _int8_resnet18,
    "resnet50": partial(classifier, "resnet50"),
    "yolo11n": _yolo11n,
    "vit_s_16": _vit_small,
    "vit_b_16": partial(classifier, "vit_b_16"),
    "bert_layer": _bert_layer,
    "minilm": _minilm,
    "minilm_dynamic": _dynamic_minilm,
    "whisper_encoder": _whisper_encoder,
    "lstm": _lstm,
    **untuned.BUILDERS,
    **untuned.OTHERS,
}
NAMES = list(_BUILDERS)


def build(name: str, batch: int = 1) -> Workload:
    torch.manual_seed(0)
    return _BUILDERS[name](batch)


def yolo11n_with_distinct_scores() -> Workload:
    """Untrained, it would give every candidate nearly the same score."""
    yolo = build("yolo11n")
    for layer in yolo.module.modules():
        if isinstance(layer, nn.Conv2d) and layer.out_channels == 80 and layer.bias is not None:
            nn.init.normal_(layer.weight, std=0.3)
            nn.init.constant_(layer.bias, -4)
    return yolo


def llama_config(layers: int, vocabulary: int) -> Any:
    """The shape of Llama-3.2-1B, which has 16 layers and 128,256 tokens."""
    return transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        rms_norm_eps=1e-5,
        max_position_embeddings=131072,
        rope_theta=500000.0,
        tie_word_embeddings=True,
    )


def export(name: str, path: Path) -> None:
    """One of NAMES, or "llama_layer", whose vocabulary is so small that it takes no work."""
    if name == "llama_layer":
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(llama_config(layers=1, vocabulary=32)).eval()
        causal_lm.export(model, path, max_length=256, max_prompt=128)
    else:
        build(name).export(path)
