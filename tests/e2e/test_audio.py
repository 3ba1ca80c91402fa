"""The examples read a recording alike, however it was saved."""

import importlib
import wave
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile


@pytest.fixture
def audio(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("audio")


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2), (8000, 1)])
@pytest.mark.parametrize("width", [1, 2, 3, 4, "float"])
def test_every_format_gives_the_same_sound(audio, tmp_path, rate, channels, width):
    path = tmp_path / "tone.wav"
    samples = np.repeat(tone(rate)[:, None], channels, 1)
    if width == "float":
        wavfile.write(path, rate, samples.astype(np.float32))
    else:
        levels = np.round(samples * 2 ** (8 * width - 1)) + (128 if width == 1 else 0)
        with wave.open(str(path), "wb") as file:
            file.setparams((channels, width, rate, 0, "NONE", ""))
            file.writeframes(
                levels.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :width].tobytes()
            )
    # Resampling blurs the two ends, and 8 bits leave steps of 1/128.
    difference = audio.read_wav(path, 16000) - tone(16000)
    assert np.abs(difference[100:-100]).max() < 1 / 128


@pytest.mark.parametrize("content", [b"", b"ID3 an MP3 file", b"RIFF\x04\0\0\0WAVE", b"RIFF"])
def test_other_files_are_refused_by_name(audio, tmp_path, content):
    (tmp_path / "speech.wav").write_bytes(content)
    with pytest.raises(SystemExit, match=r"speech\.wav is not a WAV file"):
        audio.read_wav(tmp_path / "speech.wav", 16000)


def test_long_recordings_are_cut_at_a_pause_and_lose_nothing(audio):
    samples = np.random.default_rng(0).normal(size=7000).astype(np.float32)
    samples[2800:2810] = 0
    pieces = list(audio.windows(samples, 3000))
    assert len(pieces[0]) == 2800
    assert max(map(len, pieces)) <= 3000
    assert np.array_equal(np.concatenate(pieces), samples)
