"""Parakeet TDT, for audio of any length up to a bound."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

import vkc


def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    max_frames: int = 3001,
    calibration: Iterable[tuple[Any, Any]] | None = None,
) -> None:
    """Writes transformers' `ParakeetForTDT` as three methods.

    The audio may have from 9 frames of features, which encode to two, to `max_frames`.
    Each is 10 ms.

    `encoder` takes `features`, [1, frames, bins], and their bool `mask`, and gives the encoded
    `frames` and their valid `length`. `decoder_step` takes a `token` and the LSTM's `hidden` and
    `cell`, and gives a `prediction` and the new two. `joint` takes a `frame` and a `prediction`,
    and gives the likeliest `token` and `duration_index`.

    `calibration` lists the features and mask of some recordings, from which `--precision fp16`
    learns what must stay in fp32. By default it is a little noise.
    """
    from vkc.recipes._parakeet_methods import capture_methods, samples_of

    methods = capture_methods(model, max_frames)
    vkc.export(methods, None, path, calibration=samples_of(model, calibration, max_frames))


def transcribe(
    model: vkc.Model, features: Any, mask: Any, config: Any
) -> tuple[list[int], list[int]]:
    """Decodes greedily. Gives each step's token, blanks too, and the encoded frames that it lasts.

    `features` and `mask` are the processor's, and `config` is the model's.
    """
    frames, [length] = model(features, np.asarray(mask, bool), method="encoder")
    blank = config.blank_token_id
    zeros = np.zeros((config.num_decoder_layers, 1, config.decoder_hidden_size), np.float32)
    prediction, *memory = model(np.array([[blank]], np.int64), zeros, zeros, method="decoder_step")
    tokens: list[int] = []
    durations: list[int] = []
    frame = 0
    # A token may last no frame, so the steps have a bound: transformers', which counts the start.
    most_steps = config.max_symbols_per_step * frames.shape[1] - 1
    while frame < length and len(tokens) < most_steps:
        [token], [index] = model(frames[:, frame], prediction, method="joint")
        duration = config.durations[index]
        if token == blank:
            duration = max(duration, 1)
        else:
            prediction, *memory = model(token.reshape(1, 1), *memory, method="decoder_step")
        tokens.append(int(token))
        durations.append(duration)
        frame += duration
    return tokens, durations
