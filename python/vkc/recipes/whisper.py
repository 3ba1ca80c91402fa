"""Whisper, with the encoded audio and the decoder's cache kept on the GPU."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vkc


def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    calibration: Iterable[Any] = (),
    waveform: bool = False,
) -> None:
    """Writes transformers' `WhisperForConditionalGeneration` as two methods.

    `encode` takes the `features` of one window of audio, and keeps what the decoder needs of them.
    With `waveform`, it takes the samples themselves, of shape [1, n] at 16 kHz, and computes the
    log-mel features too.
    `decode` takes `tokens`, of shape [1, 1], and their `position`, and gives the next `logits`.
    `calibration` lists some inputs of `encode`, from which `--precision fp16` learns what
    must stay in fp32. Without them it has only noise to go by.
    """
    from vkc.recipes._whisper_methods import capture_methods, samples_of

    methods = capture_methods(model, waveform)
    vkc.export(methods, None, path, calibration=samples_of(model, calibration))


def transcribe(
    model: vkc.Model, features: Any, generation_config: Any, *, language: str | None = None
) -> list[int]:
    """The text tokens of one window, by greedy decoding without timestamps.

    `features` is what the bundle's `encode` takes, which may be the waveform. `generation_config`
    is the checkpoint's. `language` is a code such as "en"; without one, a multilingual model
    detects it.
    """
    config = generation_config
    languages: dict[str, int] = getattr(config, "lang_to_id", None) or {}
    codes = [name.strip("<|>") for name in languages] or ["en"]
    if language is not None and language not in codes:
        raise vkc.Error(
            f"the model has no language '{language}'; it has {', '.join(sorted(codes))}"
        )
    position = 0

    def feed(token: int) -> NDArray[Any]:
        nonlocal position
        [logits] = model(np.array([[token]], np.int64), np.int64(position), method="decode")
        position += 1
        return logits[0]

    model(features, method="encode")
    logits = feed(config.decoder_start_token_id)
    if languages:
        likeliest = max(languages.values(), key=lambda token: logits[token])
        feed(languages[f"<|{language}|>"] if language else likeliest)
        feed(config.task_to_id["transcribe"])
    logits = feed(config.no_timestamps_token_id)
    logits[list(config.begin_suppress_tokens or ())] = -np.inf

    tokens: list[int] = []
    while position < config.max_length:
        logits[list(config.suppress_tokens or ())] = -np.inf
        token = int(logits.argmax())
        if token in np.atleast_1d(config.eos_token_id):
            break
        tokens.append(token)
        logits = feed(token)
    return tokens
