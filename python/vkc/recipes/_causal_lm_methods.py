"""A causal language model as the programs `prefill` and `decode`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from vkc._error import Error
from vkc._exporter.capture import capture
from vkc.recipes._decoder import Decoder

_RANDOM_TOKENS = 32


class _Step(nn.Module):
    def __init__(self, decoder: Decoder, greedy: bool) -> None:
        super().__init__()
        self.decoder, self.greedy, self.training = decoder, greedy, decoder.training

    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.decoder(tokens, position)[:, -1]
        return {"token": logits.argmax(-1)} if self.greedy else {"logits": logits}


def capture_methods(
    model: Any, max_length: int, max_prompt: int, greedy: bool
) -> dict[str, ExportedProgram]:
    decoder = Decoder(model, max_length, max_prompt)
    step = _Step(decoder, greedy)
    tokens, position = decoder.example_prompt(), torch.tensor(0)
    length = Dim("length", min=1, max=max_prompt)
    return {
        "prefill": capture(step, (tokens, position), ({1: length}, None)),
        "decode": capture(step, (tokens[:, :1], position), None),
    }


def samples_of(
    model: Any, texts: Iterable[Sequence[int]] | None, max_prompt: int
) -> dict[str, list[Any]]:
    """`decode` gets each text's first token too, since many models are loudest there."""
    if texts is None:
        vocabulary = model.get_input_embeddings().weight.shape[0]
        generator = torch.Generator().manual_seed(0)
        text = torch.randint(vocabulary, (_RANDOM_TOKENS,), generator=generator).tolist()
        start = getattr(model.config, "bos_token_id", None)
        texts = [[start, *text] if isinstance(start, int) and start < vocabulary else text]
    try:
        prompts = [torch.as_tensor(text).long().reshape(1, -1)[:, :max_prompt] for text in texts]
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error("calibration must be a list of texts, each a list of token ids") from error
    return {
        "prefill": [(tokens, torch.tensor(0)) for tokens in prompts],
        "decode": [
            (tokens[:, position, None], torch.tensor(position))
            for tokens in prompts
            for position in sorted({0, tokens.shape[1] - 1})
        ],
    }
