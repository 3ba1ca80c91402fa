"""Loads a model of timm, transformers or a .gguf file, and works out the inputs that it takes."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from vkc import gguf
from vkc._error import Error
from vkc._exporter.calibration_text import CalibrationText

Bounds = tuple[int, int]


class Axis(NamedTuple):
    low: int
    high: int


@dataclass
class NamedModel:
    module: torch.nn.Module
    inputs: dict[str, tuple[torch.dtype, list[Axis]]]
    # Set if it came with the model.
    tokenizer: Any = None

    def examples(self) -> dict[str, torch.Tensor]:
        """Noise and random tokens, since the precision of each tensor is chosen from them."""
        generator = torch.Generator().manual_seed(0)

        def example(name: str, dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
            if dtype.is_floating_point:
                return torch.randn(shape, generator=generator).to(dtype)
            if name.endswith("input_ids"):
                vocabulary = getattr(self.module.config, "vocab_size", 2)
                return torch.randint(vocabulary, shape, generator=generator)
            return torch.ones(shape, dtype=dtype)

        return {
            name: example(name, dtype, [axis.high for axis in axes])
            for name, (dtype, axes) in self.inputs.items()
        }

    def samples(self, name: str, text: CalibrationText) -> list[dict[str, torch.Tensor]]:
        """Inputs like the example, but with the tokens of `text`."""
        if "input_ids" not in self.inputs:
            raise Error(f"--calibration is a text, and {name} takes no tokens")
        batch, length = self.inputs["input_ids"][1]
        windows = text.windows(self.tokenizer or _tokenizer_of(name), length.low, length.high)
        return [
            {
                key: tokens if key.endswith("input_ids") else torch.ones_like(tokens)
                for key in self.inputs
            }
            for tokens in (torch.tensor([window] * batch.low) for window in windows)
        ]

    def dynamic_shapes(self) -> dict[str, dict[int, Any]]:
        return {
            name: {
                i: torch.export.Dim.DYNAMIC(min=axis.low, max=axis.high)
                for i, axis in enumerate(axes)
                if axis.low < axis.high
            }
            for name, (_, axes) in self.inputs.items()
        }

    def describe_inputs(self) -> str:
        def size(axis: Axis) -> str:
            return str(axis.low) if axis.low == axis.high else f"{axis.low}:{axis.high}"

        return ", ".join(
            f"{name} ({str(dtype).removeprefix('torch.')} [{', '.join(map(size, axes))}])"
            for name, (dtype, axes) in self.inputs.items()
        )


def fetch(name: str, sizes: Mapping[str, Bounds]) -> NamedModel:
    """`sizes` may have a batch, a length and an image size."""
    if _is_gguf(name):
        module, tokenizer = gguf.load(name)
        module.config.use_cache = False
        return NamedModel(module, _inputs(name, module, sizes), tokenizer)
    package = "timm" if name.startswith("timm/") else "transformers"
    library = _import_for(name, package)
    try:
        if package == "timm":
            module = library.create_model(f"hf_hub:{name}", pretrained=True)
        else:
            module = _load_with_its_head(library, name)
    except Exception as error:
        raise Error(f"cannot fetch {name}; check the name and the network: {error}") from error
    inputs = _timm_inputs(module, sizes) if package == "timm" else _inputs(name, module, sizes)
    return NamedModel(module.eval(), inputs)


def fetch_language_model(name: str) -> tuple[Any, Any]:
    """A causal language model in fp32, and its tokenizer."""
    if _is_gguf(name):
        model, tokenizer = gguf.load(name)
        return model, tokenizer or _tokenizer_of(name)
    transformers = _import_for(name, "transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="float32", trust_remote_code=False
        )
    except Exception as error:
        raise Error(f"cannot load {name} as a language model with a tokenizer: {error}") from error
    return model.eval(), tokenizer


def _is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def _tokenizer_of(name: str) -> Any:
    """For a model that came without one."""
    if _is_gguf(name):
        raise Error(f"{name} has no tokenizer; convert the model again, with its vocabulary")
    tokenizers = _import_for(name, "transformers").AutoTokenizer
    try:
        return tokenizers.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise Error(f"cannot load the tokenizer of {name}: {error}") from error


def _import_for(name: str, package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Error(f"{name} needs the {package} package; `pip install {package}`") from error


def _load_with_its_head(transformers: Any, name: str) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    config.use_cache = False
    return kind.from_pretrained(name, config=config)


def _axis(name: str, sizes: Mapping[str, Bounds], default: int) -> Axis:
    return Axis(*sizes.get(name, (default, default)))


def _image(sizes: Mapping[str, Bounds], channels: int, height: int, width: int) -> list[Axis]:
    fixed = [_axis("batch", sizes, 1), Axis(channels, channels)]
    return [*fixed, _axis("size", sizes, height), _axis("size", sizes, width)]


def _timm_inputs(module: Any, sizes: Mapping[str, Bounds]) -> dict[str, Any]:
    first = next(iter(inspect.signature(module.forward).parameters))
    return {first: (torch.float32, _image(sizes, *module.pretrained_cfg["input_size"]))}


def _inputs(name: str, module: Any, sizes: Mapping[str, Bounds]) -> dict[str, Any]:
    config, batch, main = module.config, _axis("batch", sizes, 1), module.main_input_name
    tokens = (torch.int64, [batch, _axis("length", sizes, 128)])
    if main == "input_ids":
        inputs = {main: tokens, "attention_mask": tokens}
    elif main == "pixel_values":
        side = getattr(config, "image_size", 224)
        sides = side if isinstance(side, list | tuple) else (side, side)
        inputs = {main: (module.dtype, _image(sizes, getattr(config, "num_channels", 3), *sides))}
    elif main == "input_values":
        inputs = {main: (module.dtype, [batch, _axis("length", sizes, 16000)])}
    elif main == "input_features" and hasattr(config, "max_source_positions"):
        bins, frames = config.num_mel_bins, 2 * config.max_source_positions
        inputs = {main: (module.dtype, [batch, Axis(bins, bins), Axis(frames, frames)])}
    else:
        raise Error(f"the shape of {name}'s input '{main}' is unknown; call vkc.export with one")
    if (
        config.is_encoder_decoder
        and "decoder_input_ids" in inspect.signature(module.forward).parameters
    ):
        inputs["decoder_input_ids"] = tokens
    return inputs
