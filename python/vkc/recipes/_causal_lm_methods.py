"""A causal language model as the programs `prefill` and `decode`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from vkc._error import Error
from vkc._exporter.capture import capture
from vkc._exporter.importance import MeasuredSamples, measure_language_model
from vkc.recipes._decoder import Decoder

_RANDOM_TOKENS = 32


class _Method(nn.Module):
    def __init__(self, decoder: Decoder, greedy: bool) -> None:
        super().__init__()
        self.decoder, self.greedy, self.training = decoder, greedy, decoder.training

    def result(self, logits: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"token": logits[:, -1].argmax(-1)} if self.greedy else {"logits": logits[:, -1]}


class _FromTokens(_Method):
    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        return self.result(self.decoder(tokens, position))


class _FromEmbeddings(_Method):
    def forward(self, embeddings: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        # Per-layer embeddings still need a token, and transformers gives a picture that of padding.
        padding = getattr(self.decoder.model.config.get_text_config(), "pad_token_id", None)
        tokens = torch.full(embeddings.shape[:2], max(padding or 0, 0))
        return self.result(self.decoder(tokens, position, embeddings=embeddings))


def capture_methods(decoder: Decoder, greedy: bool, embeddings: bool) -> dict[str, ExportedProgram]:
    step = _FromTokens(decoder, greedy)
    tokens, position = decoder.example_prompt(), torch.tensor(0)
    sizes = ({1: Dim("length", min=1, max=decoder.max_prompt)}, None)
    methods = {
        "prefill": capture(step, (tokens, position), sizes),
        "decode": capture(step, (tokens[:, :1], position), None),
    }
    if embeddings:
        example = (embed(decoder.model, tokens), position)
        methods["prefill_embeddings"] = capture(_FromEmbeddings(decoder, greedy), example, sizes)
    return methods


def embed(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        embeddings: torch.Tensor = model.get_input_embeddings()(tokens)
    return embeddings.float()


def samples_of(
    model: Any, texts: Iterable[Sequence[int]] | None, max_prompt: int
) -> MeasuredSamples:
    """`decode` gets each text's first token too, since many models are loudest there."""
    try:
        given = [] if texts is None else [torch.as_tensor(x).long().reshape(1, -1) for x in texts]
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error("calibration must be a list of texts, each a list of token ids") from error
    prompts = (
        [text[:, :max_prompt] for text in given] if given else [_random_text(model)[:, :max_prompt]]
    )
    samples = {
        "prefill": [(tokens, torch.tensor(0)) for tokens in prompts],
        "decode": [
            (tokens[:, position, None], torch.tensor(position))
            for tokens in prompts
            for position in sorted({0, tokens.shape[1] - 1})
        ],
    }
    return MeasuredSamples(samples, measure_language_model(model, given))


def _random_text(model: Any) -> torch.Tensor:
    vocabulary = model.get_input_embeddings().weight.shape[0]
    generator = torch.Generator().manual_seed(0)
    text = torch.randint(vocabulary, (_RANDOM_TOKENS,), generator=generator).tolist()
    start = getattr(model.config, "bos_token_id", None)
    return torch.tensor([[start, *text] if isinstance(start, int) and start < vocabulary else text])
