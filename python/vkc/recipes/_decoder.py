"""One of transformers' causal language models, with all that it remembers kept in buffers."""

from typing import Any

import torch
from torch import nn
from transformers.cache_utils import DynamicCache, DynamicLayer

from vkc._error import Error
from vkc.recipes._kv_cache import KeysAndValues, open_cache


class Decoder(nn.Module):
    """Methods that hold one decoder under one name share its weights and state.

    A call may start at position 0, which begins a clean sequence, or where the last one ended. It
    may also start up to `self.rewind` tokens before the furthest end that the sequence has had.
    That is at least the `rewind` asked for, unless the model has a recurrent state: then it is 0.
    """

    def __init__(self, model: Any, max_length: int, max_prompt: int, *, rewind: int = 0) -> None:
        super().__init__()
        limit = getattr(model.config, "max_position_embeddings", max_length)
        if max_length > limit:
            raise Error(f"max_length is {max_length}, but the model has only {limit} positions")
        self.model, self.max_length, self.max_prompt = model, max_length, max_prompt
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
        self.rewind = max(rewind, max_length)

    def forward(self, tokens: torch.Tensor, position: torch.Tensor, keep: int = 1) -> torch.Tensor:
        """The logits of the last `keep` tokens, or of all if that is 0: [1, keep, vocabulary]."""
        cache, positions = open_cache(self.cache, position, tokens.shape[1], self.max_length)
        logits: torch.Tensor = self.model(
            input_ids=tokens,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=keep,
        ).logits
        return logits[:, -keep:]

    def example_prompt(self) -> torch.Tensor:
        """Tokens with which to trace a method that takes 1 to `max_prompt` of them."""
        return torch.zeros(1, 2, dtype=torch.long)


def _holds_keys(layer: Any) -> bool:
    return isinstance(layer, DynamicLayer) and not hasattr(layer, "conv_states")
