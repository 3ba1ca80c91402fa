"""Transcribes a WAV file with Whisper, 30 seconds to a line."""

from pathlib import Path

import transformers
from audio import read_wav, windows
from common import fetch, load_model, make_parser, run

from vkc.recipes import whisper


def main() -> None:
    parser = make_parser(__doc__, "openai/whisper-tiny")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--language", help="a code such as en (default: detect it)")
    arguments = parser.parse_args()

    processor = fetch(transformers.AutoProcessor, arguments.model)
    settings = fetch(transformers.GenerationConfig, arguments.model)
    rate = processor.feature_extractor.sampling_rate
    samples = read_wav(arguments.recording, rate)
    model = load_model(arguments, transformers.WhisperForConditionalGeneration, whisper.export)
    for window in windows(samples, processor.feature_extractor.n_samples):
        features = processor(window, sampling_rate=rate, return_tensors="np").input_features
        tokens = whisper.transcribe(model, features, settings, language=arguments.language)
        print(processor.decode(tokens, skip_special_tokens=True).strip(), flush=True)


if __name__ == "__main__":
    run(main)
