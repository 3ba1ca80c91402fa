"""Parakeet TDT as the programs `encoder`, `decoder_step` and `joint`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from vkc._error import Error
from vkc._exporter.capture import capture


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
