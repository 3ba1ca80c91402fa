"""VITS and MMS, from phonemes to a waveform. Importing this needs torch."""

import os
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import vkc


def export(
    model: Any, path: str | os.PathLike[str], *, max_tokens: int = 256, max_frames: int = 2048
) -> None:
    """Writes transformers' `VitsModel`. It takes `input_ids`, [1, tokens], to a `waveform`.

    The model decides the speech's length. A run that needs more than `max_frames` fails.
    """
    # With fewer tokens, its relative attention takes another branch.
    least = model.config.window_size + 2
    if max_tokens <= least:
        raise vkc.Error(f"max_tokens must be above {least}, the fewest that this model can take")
    example = torch.arange(least + 1)[None] % model.config.vocab_size
    shapes = ({1: torch.export.Dim("tokens", min=least, max=max_tokens)},)
    vkc.export(_Speak(model, max_frames), (example,), path, shapes)


class _Speak(nn.Module):
    def __init__(self, model: Any, max_frames: int) -> None:
        super().__init__()
        self.model, self.training, self.max_frames = model, model.training, max_frames

    def forward(self, input_ids: torch.Tensor) -> dict[str, torch.Tensor]:
        with _BoundedFrames(self.max_frames):
            return {"waveform": self.model(input_ids).waveform}


class _BoundedFrames(TorchFunctionMode):
    """The model's length first becomes a size in `torch.arange(lengths.max())`."""

    def __init__(self, bound: int) -> None:
        super().__init__()
        self.bound = bound

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.arange and isinstance(args[0], torch.Tensor):
            frames = args[0].item()
            torch._check(frames >= 2)
            torch._check(frames <= self.bound)
            args = (frames, *args[1:])
        return func(*args, **kwargs or {})
