"""Whisper as the programs `encode` and `decode`."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from transformers import WhisperFeatureExtractor
from transformers.cache_utils import EncoderDecoderCache

from vkc._exporter.capture import capture
from vkc.recipes._kv_cache import KeysAndValues, LayerMemory, OpenCache, filled_cache, start_of
from vkc.recipes._rows import Rows

_RANDOM_TOKENS = 7


class _Method(nn.Module):
    """Both methods have these buffers under these names, and so share them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        config = model.config
        heads = config.decoder_attention_heads
        example = torch.zeros(1, heads, 1, config.d_model // heads, dtype=model.dtype)
        self.audio, self.text = (
            nn.ModuleList(
                LayerMemory(KeysAndValues(Rows(example, length), Rows(example, length)))
                for _ in range(config.decoder_layers)
            )
            for length in (config.max_source_positions, config.max_target_positions)
        )


class _Encode(_Method):
    def forward(self, features: torch.Tensor) -> None:
        whisper = self.model.model
        hidden = whisper.encoder(features.to(self.model.dtype)).last_hidden_state
        for layer, memory in zip(whisper.decoder.layers, self.audio, strict=True):
            attention = layer.encoder_attn
            for buffer, project in (
                (memory.attention.keys.data, attention.k_proj),
                (memory.attention.values.data, attention.v_proj),
            ):
                buffer.copy_(
                    project(hidden).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
                )


class _EncodeWaveform(_Encode):
    """Pads the samples to a window, and computes what `WhisperFeatureExtractor` does."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        extractor = WhisperFeatureExtractor(model.config.num_mel_bins)
        self.hop, self.window = extractor.hop_length, torch.hann_window(extractor.n_fft)
        self.filters = torch.from_numpy(extractor.mel_filters.T).float()
        self.samples = 2 * model.config.max_source_positions * self.hop

    def forward(self, waveform: torch.Tensor) -> None:
        padded = nn.functional.pad(waveform, (0, self.samples - waveform.shape[1]))
        spectrum = torch.stft(
            padded, len(self.window), self.hop, window=self.window, return_complex=True
        )
        power = torch.view_as_real(spectrum[..., :-1]).square().sum(-1)
        levels = (self.filters @ power).clamp(min=1e-10).log10()
        super().forward((torch.maximum(levels, levels.amax() - 8) + 4) / 4)


class _Decode(_Method):
    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        config = self.model.config
        start = start_of(position, config.max_target_positions)
        text = OpenCache(self.text, start, config.max_target_positions)
        audio = filled_cache(self.audio, config.max_source_positions)
        hidden = self.model.model.decoder(
            input_ids=tokens,
            position_ids=torch.arange(1)[None] + start,
            # It only turns cross-attention on: the keys and values are in the cache.
            encoder_hidden_states=torch.zeros(1, 1, config.d_model),
            past_key_values=EncoderDecoderCache(text, audio),
            use_cache=True,
        ).last_hidden_state
        return {"logits": self.model.proj_out(hidden[:, -1])}


def _capture_encode(model: Any, waveform: bool) -> ExportedProgram:
    if not waveform:
        features = torch.zeros(1, model.config.num_mel_bins, 2 * model.config.max_source_positions)
        return capture(_Encode(model), (features,), None)
    method = _EncodeWaveform(model)
    noise = 0.1 * torch.randn(1, method.samples // 2, generator=torch.Generator().manual_seed(0))
    return capture(method, (noise,), ({1: Dim("samples", min=1, max=method.samples)},))


def capture_methods(model: Any, waveform: bool) -> dict[str, ExportedProgram]:
    token, position = torch.zeros(1, 1, dtype=torch.long), torch.tensor(0)
    return {
        "encode": _capture_encode(model, waveform),
        "decode": capture(_Decode(model), (token, position), None),
    }


def samples_of(model: Any, recordings: Iterable[Any]) -> dict[str, list[Any]]:
    config, generator = model.config, torch.Generator().manual_seed(0)
    text = torch.randint(config.vocab_size, (_RANDOM_TOKENS,), generator=generator).tolist()
    tokens = [config.decoder_start_token_id, *text][: config.max_target_positions]
    return {
        "encode": [(features,) for features in recordings],
        "decode": [(torch.tensor([[token]]), torch.tensor(i)) for i, token in enumerate(tokens)],
    }
