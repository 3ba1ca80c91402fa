"""Well-known architectures as their libraries build them, with seeded weights.

Each is at its published size, or shrunken to run in a second on a software driver. To check the
full-size ones on a GPU:

    PYTHONPATH=tests python -m e2e.zoo [NAME...]
"""

import argparse
import itertools
import sys
import time
import warnings

import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn
from torchvision import models
from torchvision.models.segmentation.deeplabv3 import _deeplabv3_resnet

import vkc
from e2e.harness import RELATIVE_L2, eager, exported, load, relative_l2


class UNet(nn.Module):
    def __init__(self, widths):
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.stem = self.block(3, widths[0])
        self.down = nn.ModuleList(self.block(a, b) for a, b in pairs)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in reversed(pairs))
        self.merge = nn.ModuleList(self.block(2 * a, a) for a, _ in reversed(pairs))
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def block(a, b):
        layers = [(nn.Conv2d(c, b, 3, padding=1), nn.GroupNorm(4, b), nn.SiLU()) for c in (a, b)]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x):
        skips = [self.stem(x)]
        for down in self.down:
            skips.append(down(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


def image(size):
    return (torch.randn(1, 3, size, size),)


def tokens(config, length):
    """Two texts, the second of them padded."""
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, length * 2 // 3 :] = 0
    return {"input_ids": torch.randint(config.vocab_size, (2, length)), "attention_mask": mask}


def text_model(kind, small, **shrunken):
    config = kind.config_class(**({"vocab_size": 99, **shrunken} if small else {}))
    return kind(config), tokens(config, 13 if small else 128)


def resnet(small, **options):
    layers, width = ([1, 1, 1, 1], 4) if small else ([3, 4, 6, 3], 64)
    return models.ResNet(models.resnet.Bottleneck, layers, width_per_group=width, **options)


def efficientnet(small):
    if not small:
        return models.efficientnet_b0()
    rows = [(1, 3, 1, 8, 8, 1), (6, 3, 2, 8, 16, 2), (6, 5, 2, 16, 24, 1)]
    return models.EfficientNet([models.efficientnet.MBConvConfig(*row) for row in rows], 0.2)


def mobilenet_v3(small):
    if not small:
        return models.mobilenet_v3_large()
    settings, width = models.mobilenetv3._mobilenet_v3_conf("mobilenet_v3_small")
    return models.MobileNetV3(settings[:5], width // 16)


def convnext(small):
    if not small:
        return models.convnext_tiny(layer_scale=0.3)
    stages = [models.convnext.CNBlockConfig(*row) for row in [(8, 16, 1), (16, None, 2)]]
    return models.ConvNeXt(stages, layer_scale=0.3)


def densenet(small):
    return models.DenseNet(4, (2, 5), 8) if small else models.densenet121()


def shufflenet(small):
    if small:
        return models.ShuffleNetV2([2, 2, 1], [8, 12, 20, 28, 32])
    return models.shufflenet_v2_x1_0()


def swin(small):
    return models.SwinTransformer([4, 4], 12, [2, 2], [2, 3], [3, 3]) if small else models.swin_t()


def deeplab(small):
    backbone = resnet(small, replace_stride_with_dilation=[False, True, True])
    if not small:
        return _deeplabv3_resnet(backbone, 21, None)
    stem = models._utils.IntermediateLayerGetter(backbone, {"layer1": "out"})
    head = nn.Sequential(models.segmentation.deeplabv3.ASPP(256, (2, 4), 8), nn.Conv2d(8, 5, 1))
    return models.segmentation.DeepLabV3(stem, head)


TINY = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}


def vit(small):
    config = hf.ViTConfig(**({**TINY, "intermediate_size": 40, "image_size": 48} if small else {}))
    return hf.ViTForImageClassification(config), image(config.image_size)


def dinov2(small):
    sizes = TINY if small else {"hidden_size": 384, "num_attention_heads": 6}
    config = hf.Dinov2Config(image_size=70 if small else 518, patch_size=14, **sizes)
    return hf.Dinov2Model(config), image(42 if small else 224)


def detr(small):
    stages = (
        {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4} if small else {}
    )
    sizes = {"d_model": 32, "num_queries": 7} if small else {}
    for side in ("encoder", "decoder") if small else ():
        sizes |= {f"{side}_layers": 1, f"{side}_ffn_dim": 24, f"{side}_attention_heads": 2}
    backbone = hf.ResNetConfig(out_features=["stage4"], **stages)
    config = hf.DetrConfig(backbone_config=backbone, num_labels=91, **sizes)
    return hf.DetrForObjectDetection(config), image(96 if small else 512)


def wav2vec2(small):
    sizes = {
        **TINY,
        "intermediate_size": 40,
        "conv_dim": [8] * 7,
        "num_conv_pos_embedding_groups": 2,
    }
    config = hf.Wav2Vec2Config(**({**sizes, "num_conv_pos_embeddings": 8} if small else {}))
    return hf.Wav2Vec2ForCTC(config), (torch.randn(1, 3000 if small else 48000),)


def lstm(small):
    width, steps = (6, 5) if small else (256, 32)
    return nn.LSTM(width, width * 2, 2, batch_first=True), (torch.randn(2, steps, width),)


def on_images(make):
    return lambda small: (make(small), image(48 if small else 224))


ZOO = {
    "resnet50": on_images(resnet),
    "mobilenet_v3": on_images(mobilenet_v3),
    "efficientnet_b0": on_images(efficientnet),
    "convnext_tiny": on_images(convnext),
    "densenet121": on_images(densenet),
    "shufflenet_v2": on_images(shufflenet),
    "swin_t": on_images(swin),
    "vit_b_16": vit,
    "dinov2_small": dinov2,
    "deeplab_v3": on_images(deeplab),
    "detr": detr,
    "bert": lambda small: text_model(hf.BertModel, small, **TINY, intermediate_size=40),
    "distilbert": lambda small: text_model(hf.DistilBertModel, small, **TINY, hidden_dim=40),
    "t5_small_encoder": lambda small: text_model(hf.T5EncoderModel, small, **TINY, d_kv=8, d_ff=40),
    "gpt2": lambda small: text_model(hf.GPT2LMHeadModel, small, **TINY),
    "wav2vec2": wav2vec2,
    "unet": on_images(lambda small: UNet([4, 8, 12] if small else [32, 64, 128, 256])),
    "lstm": lstm,
}


def settle_batch_norms(module, inputs):
    """Gives each batch norm the statistics of its input, as training would have, so that the
    activations neither die out nor blow up. As in a trained network, the scales are below 1 and the
    shifts keep most units active; otherwise a deep random network amplifies every rounding."""

    def settle(norm, arguments):
        norm.running_mean.copy_(arguments[0].mean((0, 2, 3)))
        norm.running_var.copy_(arguments[0].var((0, 2, 3), correction=0) + arguments[0].var())
        norm.weight.uniform_(0.5, 1.0)
        norm.bias.uniform_(0.0, 0.5)

    norms = [part for part in module.modules() if hasattr(part, "running_var")]
    hooks = [norm.register_forward_pre_hook(settle) for norm in norms]
    if hooks:
        eager(module, inputs)
    for hook in hooks:
        hook.remove()


def seeded(name, small):
    torch.manual_seed(0)
    module, inputs = ZOO[name](small)
    settle_batch_norms(module.eval(), inputs)
    return module, inputs


def errors_of(module, inputs, **flags):
    """The worst relative L2 error of any output, for each precision."""
    expected = eager(module, inputs)
    arrays = list(inputs.values() if isinstance(inputs, dict) else inputs)
    errors = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the output 'past_key_values'")
        with exported(module, inputs) as graph:
            for precision in RELATIVE_L2:
                actual = load(graph, precision=precision, **flags)(*arrays)
                each = [relative_l2(*pair) for pair in zip(actual, expected, strict=True)]
                errors[precision] = float(torch.tensor(each).max())
    return errors


def within_bounds(errors):
    return all(errors[precision] <= bound for precision, bound in RELATIVE_L2.items())


def main():
    parser = argparse.ArgumentParser(prog="python -m e2e.zoo", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ZOO), metavar="NAME")
    parser.add_argument("--target", default="native")
    arguments = parser.parse_args()
    failed = False
    for name in arguments.names:
        start = time.monotonic()
        try:
            errors = errors_of(*seeded(name, small=False), target=arguments.target)
            figures = "  ".join(f"{precision} {error:.1e}" for precision, error in errors.items())
            verdict = "ok" if within_bounds(errors) else "WRONG"
        except vkc.Error as error:
            figures, verdict = str(error), "FAILED"
        failed |= verdict != "ok"
        print(f"{name:18} {verdict:6} {figures}  ({time.monotonic() - start:.0f} s)", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
