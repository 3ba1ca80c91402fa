"""Transcribes a WAV file with Parakeet TDT, 30 seconds to a line."""

from pathlib import Path

import numpy as np
import transformers
from audio import read_wav, windows
from common import fetch, load_model, make_parser, run

from vkc.recipes import parakeet

WINDOW_SECONDS = 30


def main() -> None:
    parser = make_parser(__doc__, "nvidia/parakeet-tdt-0.6b-v3")
    parser.add_argument("recording", type=Path)
    arguments = parser.parse_args()

    processor = fetch(transformers.AutoProcessor, arguments.model)
    config = fetch(transformers.AutoConfig, arguments.model)
    rate, hop = processor.feature_extractor.sampling_rate, processor.feature_extractor.hop_length
    samples = read_wav(arguments.recording, rate)
    max_frames = WINDOW_SECONDS * rate // hop + 1
    model = load_model(
        arguments,
        transformers.ParakeetForTDT,
        lambda module, path: parakeet.export(module, path, max_frames=max_frames),
    )
    for window in windows(samples, WINDOW_SECONDS * rate):
        # The features are normalised over time, which takes a few frames.
        padded = np.pad(window, (0, max(rate // 4 - len(window), 0)))
        inputs = processor(padded, sampling_rate=rate, return_tensors="pt")
        tokens, _ = parakeet.transcribe(model, inputs.input_features, inputs.attention_mask, config)
        text = [token for token in tokens if token != config.blank_token_id]
        print(processor.decode(text, skip_special_tokens=True).strip(), flush=True)


if __name__ == "__main__":
    run(main)
