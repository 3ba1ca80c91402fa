"""Checks and times a Parakeet TDT of the 0.6B configuration, with seeded weights.

The exported model is kept in the folder and used again. Flags that this script does not know go to
`vkc compile`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from compile_cost import measure_compile
from llama import median_seconds

import vkc
from vkc.recipes import parakeet

FRAMES = 1001
BINS = 128
SCHEMES = {
    "fp32": [],
    "fp16": ["--precision=fp16"],
    "dq8q4, fp16": ["--precision=fp16", "--quantize=dq8q4"],
}


def build(layers: int) -> Any:
    encoder = {"num_mel_bins": BINS, "num_hidden_layers": layers, "scale_input": False}
    model = transformers.ParakeetForTDT(transformers.ParakeetTDTConfig(encoder_config=encoder))
    # As initialised, the decoder is too faint to sway the joint, and one token would repeat.
    for weight in model.decoder.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    # Nor should it dwell on one frame, with tokens that last no time.
    model.joint.head.bias.data[model.config.vocab_size] = -3
    return model.eval()


def measure(model: vkc.Model, audio: tuple[Any, Any], config: Any, frames: Any, steps: Any) -> Any:
    """`frames` and `steps` are PyTorch's."""
    encoded, [length] = model(*audio, method="encoder")
    error = np.linalg.norm((encoded - frames)[:, :length]) / np.linalg.norm(frames[:, :length])
    decoded = parakeet.transcribe(model, *audio, config)
    return {
        "encoder_relative_error": float(error),
        "steps": len(decoded[0]),
        "same_tokens_and_durations": decoded == steps,
        "encoder_ms": 1e3 * median_seconds(lambda: model(*audio, method="encoder"), 3),
        "transcribe_ms": 1e3
        * median_seconds(lambda: parakeet.transcribe(model, *audio, config), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="for the model (2.5 GB) and its bundle")
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--frames", type=int, default=FRAMES, help="of 10 ms (default: 1001)")
    options, flags = parser.parse_known_args()

    torch.manual_seed(0)
    module = build(options.layers)
    config = module.config
    features = torch.randn(1, options.frames, BINS)
    mask = (torch.arange(options.frames) < options.frames - 1)[None]
    with torch.no_grad():
        frames = module.get_audio_features(features, mask).pooler_output.numpy()
    expected = module.generate(
        features,
        attention_mask=mask,
        decoder_start_token_id=config.blank_token_id,
        suppress_tokens=[config.vocab_size + i for i in range(len(config.durations))],
    )
    steps = expected.sequences[0, 1:].tolist(), expected.durations[0, 1:].tolist()

    options.folder.mkdir(parents=True, exist_ok=True)
    graph = options.folder / f"parakeet{options.layers}.fb"
    bundle = graph.with_suffix(".vkb")
    if not graph.exists():
        parakeet.export(module, graph)
    for scheme, scheme_flags in SCHEMES.items():
        figures = measure_compile(graph, bundle, flags + scheme_flags)
        with vkc.load(bundle, poll=True) as model:
            figures |= measure(model, (features, mask), config, frames, steps)
        print(scheme, json.dumps(figures, indent=2), flush=True)


if __name__ == "__main__":
    main()
