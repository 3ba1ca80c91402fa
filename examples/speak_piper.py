"""Speaks phonemes to a WAV file with a Piper voice, compiled straight from its ONNX file.

The phonemes are IPA, as `espeak-ng -q --ipa "Hello, world."` prints them.
"""

import argparse
import json
import sys
import tempfile
import unicodedata
import wave
from pathlib import Path

import common
import numpy as np
from huggingface_hub import hf_hub_download

import vkc

VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE = "ðɪs vˈɔɪs ɹˈʌnz ˌɑːn vˈʌlkən."  # noqa: RUF001
MAX_IDS = 400
# The model predicts the number of frames, and holds it in this tensor. A frame is 256 samples.
FRAMES, MAX_FRAMES = "/Cast_1_output_0", 1300


def fetch(name: str) -> Path:
    try:
        return Path(hf_hub_download(VOICES, name))
    except Exception as error:  # The hub's client raises several unrelated types.
        sys.exit(f"could not fetch {name} from {VOICES}; is there a network?\n{error}")


def ids_of(phonemes: str, table: dict[str, list[int]]) -> list[int]:
    """Piper starts with ^, ends with $, and puts _ after every other symbol."""
    symbols = unicodedata.normalize("NFD", " ".join(phonemes.split()))
    if unknown := sorted(set(symbols) - set(table)):
        sys.exit(f"the voice has no phoneme {', '.join(map(repr, unknown))}")
    ids = [number for symbol in "^" + symbols for number in table[symbol] + table["_"]] + table["$"]
    if len(ids) > MAX_IDS:
        sys.exit(f"give at most {(MAX_IDS - 3) // 2} phonemes at a time")
    return ids


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    try:
        with path.open("wb") as file, wave.open(file, "wb") as sound:
            sound.setparams((1, 2, rate, len(samples), "NONE", ""))
            sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    except OSError as error:
        sys.exit(f"cannot write {path}: {error.strerror}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phonemes", nargs="?", default=SENTENCE, help=f"default: {SENTENCE}")
    parser.add_argument("-o", "--output", type=Path, default=Path("speech.wav"))
    parser.add_argument(
        "--voice", type=Path, metavar="FILE.onnx", help="of one speaker, beside FILE.onnx.json"
    )
    arguments = parser.parse_args()
    settings = Path(f"{arguments.voice}.json") if arguments.voice else fetch(f"{VOICE}.json")
    try:
        config = json.loads(settings.read_bytes())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {settings}: {error}")
    ids = ids_of(arguments.phonemes, config["phoneme_id_map"])

    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "voice.vkb")
        sizes = ["batch_size=1", f"phonemes=1:{MAX_IDS}", f"{FRAMES}=1:{MAX_FRAMES}"]
        vkc.compile(arguments.voice or fetch(VOICE), bundle, target="native", dim=sizes)
        model = vkc.load(bundle)
    scales = [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    (samples,) = model(
        input=np.array([ids]), input_lengths=np.array([len(ids)]), scales=np.float32(scales)
    )
    rate = config["audio"]["sample_rate"]
    write_wav(arguments.output, samples.ravel(), rate)
    print(f"Wrote {samples.size / rate:.1f} s of speech to {arguments.output}")


if __name__ == "__main__":
    common.run(main)
