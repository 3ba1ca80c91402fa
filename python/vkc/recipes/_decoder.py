"""One of transformers' causal language models, with all that it remembers kept in buffers."""

import contextlib
import itertools
import warnings
from typing import Any

import torch
from torch import nn
from transformers.cache_utils import DynamicCache

from vkc._error import Error
from vkc.recipes._kv_cache import (
    ConvolutionInputs,
    KeysAndValues,
    LayerMemory,
    OpenCache,
    RecurrentState,
    start_of,
)
from vkc.recipes._linear_recurrence import CHUNK
from vkc.recipes._rows import ByteRows, Rows
from vkc.recipes._stand_ins import ScaledRope, exportable_functions, with_exportable_modules

_ROWS = {"float": Rows, "int8": ByteRows}
# The positions between the calls of a trial, which compares the decoder with transformers.
_TRIAL = (0, 3, 4, 5)
# The relative error that it allows in fp32, and where anything is rounded to fewer bits.
_TOLERANCE, _ROUNDED_TOLERANCE = 0.01, 0.25

# Tokens, by the position of their first.
_Pieces = dict[int, torch.Tensor]


class Decoder(nn.Module):
    """Methods that hold one decoder under one name share its weights and state.

    A call may start at position 0, which begins a clean sequence, or where the last one ended. It
    may also start up to `self.rewind` tokens before the furthest end that the sequence has had.
    That is at least the `rewind` asked for, unless the model has a recurrent state: then it is 0.
    `rewind=None` asks for all of the way if the model has only attention, and otherwise for 0.
    A call that needs what has been forgotten fails, as do all after it until one starts at 0.
    """

    furthest: torch.Tensor

    def __init__(
        self,
        model: Any,
        max_length: int,
        max_prompt: int,
        *,
        rewind: int | None = 0,
        cache: str = "float",
        long_rope: bool = False,
    ) -> None:
        super().__init__()
        limit = getattr(model.config.get_text_config(), "max_position_embeddings", max_length)
        if max_length > limit:
            raise Error(f"max_length is {max_length}, but the model has only {limit} positions")
        if cache not in _ROWS:
            raise Error(f"cache must be 'float' or 'int8', not {cache!r}")
        if rewind is not None and rewind < 0:
            raise Error(f"rewind must be 0 or more, not {rewind}")
        self.model = with_exportable_modules(model, long_rope)
        self.max_length, self.max_prompt, self.training = max_length, max_prompt, model.training
        self.vocabulary = model.get_input_embeddings().weight.shape[0]
        self._check_rope(long_rope)

        # A few tokens show what each layer stores, whatever its configuration calls that.
        text = self._random_tokens(min(_TRIAL[-1], max_length))
        pieces = {a: text[:, a:b] for a, b in itertools.pairwise(_TRIAL) if a < max_length}
        expected, layers = self._run_transformers(self.model if long_rope else model, pieces)
        if rewind is None:
            only_attends = not any(hasattr(layer, "conv_states") for layer in layers)
            rewind = max_length if only_attends else 0
        self.rewind = self.kept_whole = max_length
        self.cache = nn.ModuleList(
            self._memory_of(layer, _ROWS[cache], max(rewind, 1)) for layer in layers
        )
        self.register_buffer("furthest", torch.zeros(1, dtype=torch.int32))
        if not self.training:
            is_fp32 = cache == "float" and all(map(_is_plain_fp32, model.parameters()))
            self._compare(pieces, expected, _TOLERANCE if is_fp32 else _ROUNDED_TOLERANCE)

    def forward(
        self,
        tokens: torch.Tensor,
        position: Any,
        keep: int = 1,
        embeddings: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The logits of the last `keep` tokens, or of all if that is 0: [1, keep, vocabulary].

        `position` is an input of rank 0, or a size. `embeddings` replace the tokens' own.
        """
        count, start = tokens.shape[1], start_of(position, self.max_length)
        if self.kept_whole < self.max_length:
            self._check_position(start, count)
        cache = OpenCache(self.cache, start, self.max_length)
        most_tokens = count if isinstance(count, int) else self.max_prompt
        with contextlib.ExitStack() as stack:
            stack.enter_context(exportable_functions(self.model, cache, most_tokens))
            if embeddings is not None:
                table = self.model.get_input_embeddings()
                stack.enter_context(
                    table.register_forward_hook(lambda _m, _x, own: embeddings.to(own.dtype))
                )
            logits: torch.Tensor = self.model(
                input_ids=tokens,
                position_ids=(torch.arange(count) + start)[None],
                use_cache=True,
                logits_to_keep=keep,
                **{self.cache_keyword: cache},
            ).logits
        cache.close()
        return logits[:, -keep:]

    def example_prompt(self) -> torch.Tensor:
        """Tokens with which to trace a method that takes 1 to `max_prompt` of them."""
        # In the example, a size that varies must be over 1, as must a recurrence's chunks.
        has_chunks = self.rewind == 0 and self.max_prompt > CHUNK
        return self._random_tokens(CHUNK + 1 if has_chunks else 2)

    def _random_tokens(self, count: int) -> torch.Tensor:
        # The last tokens are often special, such as those that stand for a picture.
        generator = torch.Generator().manual_seed(0)
        return torch.randint((self.vocabulary + 1) // 2, (1, count), generator=generator)

    def _check_rope(self, long_rope: bool) -> None:
        ropes = [part for part in self.model.modules() if isinstance(part, ScaledRope)]
        lengths = [rope.short_length for rope in ropes if rope.long_frequencies is not None]
        if long_rope and not lengths:
            raise Error("long_rope=True is for a model whose rope_type is 'longrope'")
        if lengths and 0 < lengths[0] < self.max_length:
            warnings.warn(
                f"past {lengths[0]} tokens this model changes its rotary frequencies, and keys "
                "that were cached before no longer fit, as in transformers; for longer texts "
                "export with long_rope=True",
                stacklevel=4,
            )

    def _run_transformers(self, model: Any, pieces: _Pieces) -> tuple[torch.Tensor, Any]:
        """The logits after each piece, and the layers of the cache."""
        logits = []
        past: dict[str, Any] = {}
        for start, tokens in pieces.items():
            positions = torch.arange(tokens.shape[1])[None] + start
            with torch.no_grad():
                result = model(input_ids=tokens, position_ids=positions, use_cache=True, **past)
            self.cache_keyword = "cache_params" if "cache_params" in result else "past_key_values"
            past = {self.cache_keyword: result.get(self.cache_keyword)}
            if not isinstance(past[self.cache_keyword], DynamicCache):
                raise self._refusal("it does not use transformers' DynamicCache")
            logits.append(result.logits[:, -1:])
        return torch.cat(logits, 1), past[self.cache_keyword].layers

    def _memory_of(self, layer: Any, rows: type[Rows], spare: int) -> LayerMemory:
        """Lowers `rewind` and `kept_whole` to what the layer allows."""

        def ring_slots(seen: int) -> int:
            slots = min(seen - 1 + spare, self.max_length)
            if slots < self.max_length:
                self.rewind, self.kept_whole = min(self.rewind, spare), min(self.kept_whole, slots)
            return slots

        attention = recurrence = None
        if getattr(layer, "keys", None) is not None:
            window = getattr(layer, "sliding_window", self.max_length)
            slots = ring_slots(window)
            attention = KeysAndValues(
                rows(layer.keys, slots),
                rows(layer.values, slots),
                window if slots < self.max_length else None,
            )
        convolutions = [
            ConvolutionInputs(Rows(inputs.mT, ring_slots(inputs.shape[-1])), inputs.shape[-1])
            for inputs in getattr(layer, "conv_states", {}).values()
            if inputs is not None
        ]
        if (state := getattr(layer, "recurrent_states", {}).get(0)) is not None:
            recurrence = RecurrentState(state.shape)
            self.rewind = self.kept_whole = 0
        return LayerMemory(attention, convolutions, recurrence)

    def _check_position(self, start: Any, count: Any) -> None:
        position = torch.arange(1) + start
        # As an index, the last position is checked before the run, as it is for a whole cache.
        end = torch.arange(self.max_length)[position + (count - 1)] + 1
        furthest = torch.where(position == 0, 0, self.furthest)
        remembers = (furthest <= self.kept_whole) | (furthest <= position + self.rewind)
        torch._assert_async(
            remembers,
            f"the model cannot go back by more than {self.rewind} tokens, since it does not keep "
            "them all; start again at position 0",
        )
        spoilt = 2 * self.max_length
        self.furthest.copy_(torch.where(remembers, furthest.maximum(end), spoilt))

    def _compare(self, pieces: _Pieces, expected: torch.Tensor, tolerance: float) -> None:
        """A model may remember something that its cache does not show, or use it in its own way."""
        try:
            with torch.no_grad():
                logits = [self(tokens, start) for start, tokens in pieces.items()]
        except Exception as error:
            raise self._refusal(str(error)) from error
        gap = float((torch.cat(logits, 1) - expected).float().norm() / expected.float().norm())
        if gap > tolerance:
            raise self._refusal(f"its logits would be off by {gap:.0%}")
        for buffer in self.furthest, *self.cache.buffers():
            buffer.zero_()

    def _refusal(self, reason: str) -> Error:
        return Error(
            f"{type(self.model).__name__} remembers more than keys and values, or uses them in a "
            f"way that this recipe cannot export: {reason}; keep its state in buffers, and use "
            "vkc.export"
        )


def _is_plain_fp32(parameter: torch.Tensor) -> bool:
    return type(parameter) is nn.Parameter and parameter.dtype == torch.float32
