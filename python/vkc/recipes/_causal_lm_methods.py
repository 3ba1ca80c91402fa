"""A causal language model as the programs `prefill` and `decode`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from transformers.cache_utils import DynamicCache, DynamicLayer

from vkc._error import Error
from vkc._exporter.capture import capture
from vkc.recipes._kv_cache import KeysAndValues, open_cache

_RANDOM_TOKENS = 32


class _Step(nn.Module):
    def __init__(self, model: Any, max_length: int, greedy: bool) -> None:
        super().__init__()
        self.model, self.max_length, self.greedy = model, max_length, greedy
        self.training = model.training
        # One token shows what each layer stores, whatever its configuration calls that.
        with torch.no_grad():
            result = model(input_ids=torch.zeros(1, 1, dtype=torch.long), use_cache=True)
        cache = getattr(result, "past_key_values", None)
        if not isinstance(cache, DynamicCache) or not all(map(_holds_keys, cache.layers)):
            raise Error(
                f"{type(model).__name__} remembers more than keys and values, which this recipe "
                "cannot export; keep its state in buffers, and use vkc.export"
            )
        self.cache = nn.ModuleList(
            KeysAndValues(layer.keys, layer.values, max_length) for layer in cache.layers
        )

    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> dict[str, torch.Tensor]:
        cache, positions = open_cache(self.cache, position, tokens.shape[1], self.max_length)
        logits = self.model(
            input_ids=tokens,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=1,
        ).logits[:, -1]
        return {"token": logits.argmax(-1)} if self.greedy else {"logits": logits}


def _holds_keys(layer: Any) -> bool:
    return isinstance(layer, DynamicLayer) and not hasattr(layer, "conv_states")


def capture_methods(
    model: Any, max_length: int, max_prompt: int, greedy: bool
) -> dict[str, ExportedProgram]:
    limit = getattr(model.config, "max_position_embeddings", max_length)
    if max_length > limit:
        raise Error(f"max_length is {max_length}, but the model has only {limit} positions")
    step = _Step(model, max_length, greedy)
    tokens, position = torch.zeros(1, 2, dtype=torch.long), torch.tensor(0)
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
