"""Reads a WAV file as speech models want it."""

import struct
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile
from scipy.signal import resample_poly

Samples = NDArray[np.float32]


def read_wav(path: Path, rate: int) -> Samples:
    """One channel in [-1, 1], at `rate` samples a second."""
    try:
        with warnings.catch_warnings():
            # It warns of each chunk of tags, and of a length that a streaming recorder left open.
            warnings.simplefilter("ignore", wavfile.WavFileWarning)
            file_rate, data = wavfile.read(path)
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except (ValueError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        sys.exit(f"{path} is not a WAV file of integer or float samples; convert it ({error})")
    if data.size == 0 or file_rate == 0:
        sys.exit(f"{path} holds no sound")
    samples = data.astype(np.float32)
    if data.dtype.kind != "f":
        samples = samples / 2 ** (8 * data.itemsize - 1) - (data.dtype.kind == "u")
    mono = samples.reshape(len(samples), -1).mean(1)
    return resample_poly(mono, rate, file_rate).astype(np.float32)


def windows(samples: Samples, length: int) -> Iterator[Samples]:
    """Pieces of at most `length`, each cut at the quietest moment near its end to spare a word."""
    moment = length // 300
    while len(samples) > length:
        tail = samples[length - 50 * moment : length].reshape(50, moment)
        cut = length - (50 - int(np.square(tail).sum(1).argmin())) * moment
        yield samples[:cut]
        samples = samples[cut:]
    yield samples
