"""Published ONNX files, unmodified, against ONNX Runtime on the CPU."""

import importlib.metadata
import json
import os
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import vkc
from e2e.onnx_harness import floats, onnx_runtime, save

pytestmark = pytest.mark.full

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
SPEAK = Path(__file__).parents[2] / "examples" / "speak_piper.py"


def installed(package, name):
    return Path(importlib.metadata.distribution(package).locate_file(name))


def load(path, folder, *dimensions):
    vkc.compile(path, folder / "model.vkb", target="native", dim=list(dimensions))
    return vkc.load(folder / "model.vkb")


def error(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    difference = ours.astype(np.float64) - theirs
    relative = np.linalg.norm(difference) / np.linalg.norm(theirs.astype(np.float64))
    print(f"{list(ours.shape)}: relative L2 error {relative:.1e}")
    return relative


def texts():
    random = np.random.default_rng(0)
    for batch, length in [(1, 1), (2, 7), (1, 40)]:
        ids = random.integers(1000, 9000, (batch, length))
        mask = np.ones_like(ids)
        mask[1:, 5:] = 0
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


def test_minilm(tmp_path):
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    reference = onnx_runtime(path)
    with load(path, tmp_path, "batch_size=1:2", "sequence_length=1:64") as model:
        for inputs in texts():
            assert error(model(**inputs)[0], reference(inputs)[0]) < 1e-5


def test_quantised_minilm_is_as_near_the_float_model_as_in_onnx_runtime(tmp_path):
    path = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    exact, reference = onnx_runtime(hf_hub_download(MINILM, "onnx/model.onnx")), onnx_runtime(path)
    with load(path, tmp_path, "batch_size=1:2", "sequence_length=1:64") as model:
        for inputs in texts():
            (wanted,) = exact(inputs)
            assert error(model(**inputs)[0], wanted) <= 1.2 * error(reference(inputs)[0], wanted)
    assert (tmp_path / "model.vkb").stat().st_size < 1.1 * Path(path).stat().st_size


def test_silero_vad_streams_at_both_rates(tmp_path):
    path = installed("silero-vad", "silero_vad/data/silero_vad.onnx")
    reference = onnx_runtime(path)
    time = np.arange(6000) / 8000
    voice = sum(np.sin(2 * np.pi * 140 * k * (time + time**2)) / k for k in range(1, 20))
    sound = (voice * (time > 0.1) / 9 + floats(6000) / 300).astype(np.float32)
    for rate, chunk, context in [(16000, 512, 64), (8000, 256, 32)]:
        sizes = "input:0=1", f"input:1={chunk + context}", "state:1=1"
        ours = theirs = np.zeros((2, 1, 128), np.float32)
        with load(path, tmp_path, *sizes) as model:
            for start in range(0, 10 * chunk, chunk):
                inputs = {"input": sound[None, start:][:, : chunk + context], "sr": np.array(rate)}
                chance, ours = model(**inputs, state=ours)
                expected, theirs = reference({**inputs, "state": theirs})
                np.testing.assert_allclose(chance, expected, atol=1e-5)
        assert error(ours, theirs) < 1e-4


def test_piper_with_its_noise_off(tmp_path):
    path = hf_hub_download(*PIPER)
    config = json.loads(Path(hf_hub_download(PIPER[0], PIPER[1] + ".json")).read_bytes())
    reference = onnx_runtime(path)
    sizes = "batch_size=1", "phonemes=1:400", "/Cast_1_output_0=1:1300"
    with load(path, tmp_path, *sizes) as model:
        for phonemes in ["", "hai", "helo, wold."]:
            ids = [config["phoneme_id_map"][each][0] for each in "_".join(f"^{phonemes}$")]
            inputs = {
                "input": np.array([ids]),
                "input_lengths": np.array([len(ids)]),
                "scales": np.float32([0, 1, 0]),
            }
            assert error(model(**inputs)[0], reference(inputs)[0]) < 1e-3


def test_the_example_speaks(tmp_path):
    subprocess.run([sys.executable, SPEAK, "-o", tmp_path / "speech.wav"], check=True)
    with wave.open(str(tmp_path / "speech.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
        assert 1 < len(samples) / sound.getframerate() < 4
    assert 300 < samples.std() < 10000


def test_kokoro(tmp_path):
    """The decoder reads the angles of a sine source's spectrum, which rounding decides in empty
    bins and near pi. So the spectrum is compared as complex numbers, and the decoder is given ONNX
    Runtime's angles."""
    path = hf_hub_download(*KOKORO)
    pitch, spectrum = "/encoder/Reshape_output_0", "/decoder/decoder/generator/Concat_3_output_0"
    sizes = "sequence_length=3:32", "/encoder/Cast_1_output_0=1:64"
    runs = [
        {"input_ids": np.array([ids]), "style": floats(1, 256) / 8, "speed": np.float32([2])}
        for ids in ([0, 50, 0], [0, 50, 83, 54, 156, 57, 135, 0])
    ]
    probed = onnx.load(path)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (pitch, spectrum))
    expected = list(map(onnx_runtime(save(probed, tmp_path)), runs))

    def as_complex(polar):
        magnitude, angle = np.split(polar, 2, axis=1)
        return np.stack([magnitude * np.cos(angle), magnitude * np.sin(angle)])

    with load(save(probed, tmp_path), tmp_path, *sizes) as model:
        for inputs, theirs in zip(runs, expected, strict=True):
            waveform, _, polar = model(**inputs)
            assert error(as_complex(polar), as_complex(theirs[2])) < 1e-3
            assert waveform.shape == theirs[0].shape
            assert np.isfinite(waveform).all()

    del probed.graph.output[-1]
    probed.graph.node.remove(next(node for node in probed.graph.node if spectrum in node.output))
    probed.graph.input.append(onnx.helper.make_tensor_value_info(spectrum, 1, [1, 22, "frames"]))
    with load(save(probed, tmp_path), tmp_path, *sizes, "frames=121:7681") as model:
        for inputs, theirs in zip(runs, expected, strict=True):
            waveform, pitches = model(**inputs, **{spectrum: theirs[2]})
            assert error(pitches, theirs[1]) < 1e-4
            assert error(waveform, theirs[0]) < 1e-3

    with load(path, tmp_path, *sizes) as model:
        assert model(**runs[0])[0].shape == expected[0][0].shape


def build_language_model(folder):
    """A small Qwen3 with seeded weights, as int4 from ONNX Runtime GenAI's builder."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "head_dim": 16, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64}
    config = transformers.Qwen3Config(vocab_size=128, initializer_range=0.1, **sizes, **heads)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder / "weights")
    builder = installed("onnxruntime-genai", "onnxruntime_genai/models/builder.py")
    flags = ["-i", folder / "weights", "-o", folder, "-c", folder / "cache", "-p", "int4"]
    # Otherwise ONNX Runtime rounds the activations to 8 bits, and is no oracle.
    exact = ["--extra_options", "accuracy_level=0"]
    subprocess.run(
        [sys.executable, builder, *flags, "-e", "cpu", *exact],
        check=True,
        env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
    )
    return folder / "model.onnx"


def test_an_int4_language_model(tmp_path):
    path = build_language_model(tmp_path)
    reference = onnx_runtime(path)
    names = [each.name for each in onnx.load(path).graph.input if each.name.startswith("past")]
    caches = [np.zeros((1, 2, 0, 16), np.float32)] * len(names)
    sizes = "batch_size=1", "sequence_length=1:16", "total_sequence_length=1:64"
    tokens, done = np.random.default_rng(0).integers(0, 128, (1, 64)), 0
    with load(path, tmp_path, *sizes) as model:
        for count in [9, 1, 1, 16, 1]:
            mask = np.ones((1, done + count), np.int64)
            inputs = {"input_ids": tokens[:, done : done + count], "attention_mask": mask}
            expected, *caches = reference(inputs | dict(zip(names, caches, strict=True)))
            (logits,) = model(**inputs, method="decode" if count == 1 else "forward")
            assert error(logits, expected) < 1e-5
            done += count
