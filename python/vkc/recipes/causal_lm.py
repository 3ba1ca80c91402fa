"""Causal language models, with a KV cache that stays on the GPU."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vkc


def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    max_length: int = 1024,
    max_prompt: int | None = None,
    greedy: bool = False,
    calibration: Iterable[Sequence[int]] | None = None,
    cache: str = "float",
    rewind: int | None = None,
    embeddings: bool = False,
    long_rope: bool = False,
) -> None:
    """Writes one of transformers' `...ForCausalLM` models as two methods that share a cache.

    Each takes `tokens`, of shape [1, n], and the `position` of the first of them. For `prefill`, n
    is 1 to `max_prompt` (by default `max_length`, the size of the cache); for `decode` it is 1.
    Each gives the last token's `logits`, [1, vocabulary]; or, if `greedy`, the likeliest `token`.
    `calibration` lists the tokens of some texts, from which `--precision fp16` learns what must
    stay in fp32, and `--bits` which weights matter. Without it, fp16 goes by random tokens.

    `cache="int8"` quantises the keys and values. With `rewind`, a sliding-window layer keeps only
    its window, and enough more that a call can go back by that many tokens. With `embeddings` there
    is a third method, `prefill_embeddings`, which takes [1, n, width] in place of tokens.
    `long_rope` gives a LongRoPE model its frequencies for long texts from the first token on.
    """
    from vkc.recipes._causal_lm_methods import capture_methods, embed, samples_of
    from vkc.recipes._decoder import Decoder

    max_prompt = max_length if max_prompt is None else max_prompt
    if not 2 <= max_prompt <= max_length:
        raise vkc.Error(f"max_prompt must be from 2 to max_length ({max_length}), not {max_prompt}")
    decoder = Decoder(
        model, max_length, max_prompt, rewind=rewind, cache=cache, long_rope=long_rope
    )
    samples = samples_of(model, calibration, max_prompt)
    if embeddings:
        samples["prefill_embeddings"] = [
            (embed(model, text), at) for text, at in samples["prefill"]
        ]
    vkc.export(capture_methods(decoder, greedy, embeddings), None, path, calibration=samples)


def generate(
    model: vkc.Model,
    prompt: Sequence[int],
    *,
    position: int = 0,
    max_prompt: int | None = None,
    sample: Callable[[NDArray[Any]], int] | None = None,
) -> Iterator[int]:
    """Yields the tokens that follow `prompt`, for as long as they are asked for.

    The prompt goes into the cache from `position` on, in pieces of `max_prompt` if that is given. A
    yielded token goes in only when the next is asked for. `sample` picks a token from its logits;
    without it, the likeliest is taken. Asking for more than the cache holds raises `vkc.Error`.
    """
    if len(prompt) == 0:
        raise vkc.Error("the prompt has no token")
    greedy = model.output_names_of("decode") == ["token"]
    if greedy and sample:
        raise vkc.Error("this model was exported with greedy=True, so it has no logits to sample")
    piece = max_prompt or len(prompt)
    for first in range(0, len(prompt), piece):
        tokens = np.array([prompt[first : first + piece]], np.int64)
        [result] = model(tokens, np.int64(position + first), method="prefill")
    position += len(prompt)
    while True:
        token = int(result[0] if greedy else (sample or np.argmax)(result[0]))
        yield token
        [result] = model(np.array([[token]], np.int64), np.int64(position), method="decode")
        position += 1
