"""A language model with all that a chat needs in its bundle: tokenizer, template and sampler."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import vkc
from vkc._tokenizer import METADATA_KEY

_CONTEXT = 2048
_PROMPT_PIECE = 128
_MAX_TOKENS_OF_A_STEP = 16


def export(
    model: Any,
    tokenizer: Any,
    path: str | os.PathLike[str],
    *,
    max_length: int | None = None,
    max_prompt: int | None = None,
    draft_tokens: int = 3,
    decode_steps: int = 1,
    template_options: Mapping[str, Any] | None = None,
    calibration: Iterable[Sequence[int]] | None = None,
    metadata: Mapping[str, str | bytes] | None = None,
    cache: str = "float",
    long_rope: bool = False,
) -> None:
    """Writes one of transformers' `...ForCausalLM` models and its tokenizer, for `vkc.Chat`.

    `max_length` is the context: 2048 tokens, or the model's own if that is less. A prompt goes in
    by pieces of `max_prompt` tokens, 128 by default. Speculation checks `draft_tokens` guesses in a
    step. Greedy decoding makes `decode_steps` tokens at a time. `template_options` are
    variables for the chat template, such as `enable_thinking`. `metadata` is as for `vkc.export`,
    and the rest as for `causal_lm.export`.
    """
    from vkc.recipes._chat.methods import capture_methods
    from vkc.recipes._chat.tables import tables_of
    from vkc.recipes._decoder import Decoder

    if max_length is None:
        limit = getattr(model.config.get_text_config(), "max_position_embeddings", _CONTEXT)
        max_length = min(_CONTEXT, limit)
    if max_length < 2:
        raise vkc.Error(f"the context must be at least 2 tokens, not {max_length}")
    max_prompt = min(_PROMPT_PIECE, max_length) if max_prompt is None else max_prompt
    widest = min(_MAX_TOKENS_OF_A_STEP, max_prompt)
    _check_range("max_prompt", max_prompt, 2, max_length)
    _check_range("decode_steps", decode_steps, 1, widest)
    _check_range("draft_tokens", draft_tokens, 0, _MAX_TOKENS_OF_A_STEP - 1)
    draft_tokens = min(draft_tokens, widest - 1)
    _check_vocabulary(model, tokenizer)
    tables = tables_of(
        tokenizer, _stop_tokens(model, tokenizer), max_length, template_options or {}
    )

    # A step may run past the end of a reply, and the next prompt then starts before its end.
    rewind = max(draft_tokens + 1, decode_steps)
    decoder = Decoder(
        model, max_length, max_prompt, rewind=rewind, cache=cache, long_rope=long_rope
    )
    if decoder.rewind == 0:
        if decode_steps > 1:
            raise vkc.Error("a recurrent state cannot go back, so decode_steps must be 1")
        draft_tokens = 0
    methods, samples = capture_methods(decoder, draft_tokens, decode_steps, calibration)
    entries = {**(metadata or {}), METADATA_KEY: tables}
    vkc.export(methods, None, path, calibration=samples, metadata=entries)


def _check_range(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise vkc.Error(f"{name} must be from {low} to {high}, not {value}")


def _check_vocabulary(model: Any, tokenizer: Any) -> None:
    """Control tokens may lie past the model's, as those for pictures do in a model for text."""
    known = model.get_input_embeddings().weight.shape[0]
    controls = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    largest = max(set(tokenizer.get_vocab().values()) - controls)
    if largest >= known:
        raise vkc.Error(f"the tokenizer has token {largest}, but the model has only {known} tokens")


def _stop_tokens(model: Any, tokenizer: Any) -> set[int]:
    configuration = getattr(model, "generation_config", None) or model.config
    own = getattr(configuration, "eos_token_id", None)
    tokens = [tokenizer.eos_token_id, *(own if isinstance(own, list | tuple) else [own])]
    return {token for token in tokens if token is not None and token >= 0}
