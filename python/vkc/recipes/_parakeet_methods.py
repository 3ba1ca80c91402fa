"""Parakeet TDT as the programs `encoder`, `decoder_step` and `joint`."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from vkc._error import Error
from vkc._exporter.capture import capture

_NOISE_FRAMES = 128
_RANDOM_TOKENS = 7


class _Method(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.training = model, model.training


class _Encoder(_Method):
    def forward(self, features: Tensor, mask: Tensor) -> dict[str, Tensor]:
        result = self.model.get_audio_features(features.to(self.model.dtype), mask)
        return {"frames": result.pooler_output.float(), "length": result.attention_mask.sum(-1)}


class _DecoderStep(_Method):
    def forward(self, token: Tensor, hidden: Tensor, cell: Tensor) -> dict[str, Tensor]:
        decoder, dtype = self.model.decoder, self.model.dtype
        memory = hidden.to(dtype), cell.to(dtype)
        output, (hidden, cell) = decoder.lstm(decoder.embedding(token), memory)
        prediction = decoder.decoder_projector(output[:, 0])
        return {"prediction": prediction.float(), "hidden": hidden.float(), "cell": cell.float()}


class _Joint(_Method):
    def forward(self, frame: Tensor, prediction: Tensor) -> dict[str, Tensor]:
        dtype, tokens = self.model.dtype, self.model.config.vocab_size
        logits = self.model.joint(prediction.to(dtype), frame.to(dtype))
        return {
            "token": logits[:, :tokens].argmax(-1),
            "duration_index": logits[:, tokens:].argmax(-1),
        }


def capture_methods(model: Any, max_frames: int) -> dict[str, ExportedProgram]:
    config = model.config
    # PyTorch would take a size of 1 after subsampling to be fixed.
    example = 4 * config.encoder_config.subsampling_factor
    if max_frames < example:
        raise Error(f"max_frames must be at least {example}, not {max_frames}")
    features = torch.zeros(1, example, config.encoder_config.num_mel_bins)
    mask = torch.ones(1, example, dtype=torch.bool)
    frames = {1: Dim.DYNAMIC(min=1, max=max_frames)}
    memory = torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size)
    token = torch.zeros(1, 1, dtype=torch.long)
    return {
        "encoder": capture(_Encoder(model), (features, mask), (frames, frames)),
        "decoder_step": capture(_DecoderStep(model), (token, memory, memory), None),
        "joint": capture(_Joint(model), (memory[0], memory[0]), None),
    }


def samples_of(
    model: Any, recordings: Iterable[tuple[Any, Any]] | None, max_frames: int
) -> dict[str, list[Any]]:
    """The app hands one method's outputs to the next, so here PyTorch does."""
    config, generator = model.config, torch.Generator().manual_seed(0)
    if recordings is None:
        shape = 1, min(_NOISE_FRAMES, max_frames), config.encoder_config.num_mel_bins
        recordings = [(torch.randn(shape, generator=generator), torch.ones(shape[:2]))]
    heard = [(torch.as_tensor(x).float(), torch.as_tensor(mask).bool()) for x, mask in recordings]
    samples: dict[str, list[Any]] = {"encoder": heard, "decoder_step": [], "joint": []}
    if not heard:
        return samples
    with torch.no_grad():
        frames = _Encoder(model)(*heard[0])["frames"]
    hidden = cell = torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size)
    text = torch.randint(config.vocab_size, (_RANDOM_TOKENS,), generator=generator).tolist()
    for i, token in enumerate([config.blank_token_id, *text]):
        inputs = torch.tensor([[token]]), hidden, cell
        with torch.no_grad():
            prediction, hidden, cell = _DecoderStep(model)(*inputs).values()
        samples["decoder_step"].append(inputs)
        samples["joint"].append((frames[:, i % frames.shape[1]], prediction))
    return samples
