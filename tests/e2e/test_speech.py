"""The Whisper and Parakeet recipes, against transformers' own generation."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import vkc
from e2e.harness import RELATIVE_L2, compile_bundle, relative_l2
from hooks import poison
from vkc.recipes import parakeet, whisper

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCE = "The quick brown fox jumps over the lazy dog."


@pytest.fixture
def tiny_whisper():
    config = transformers.WhisperConfig(
        vocab_size=67, num_mel_bins=10, d_model=32, max_source_positions=21,
        max_target_positions=19, encoder_layers=1, decoder_layers=2, encoder_attention_heads=2,
        decoder_attention_heads=2, encoder_ffn_dim=48, decoder_ffn_dim=48, init_std=0.4,
        pad_token_id=60, bos_token_id=60, eos_token_id=60, decoder_start_token_id=61,
        begin_suppress_tokens=None,
    )  # fmt: skip
    module = transformers.WhisperForConditionalGeneration(config).eval()
    module.generation_config = transformers.GenerationConfig(
        max_length=19, eos_token_id=60, pad_token_id=60, decoder_start_token_id=61,
        is_multilingual=True, lang_to_id={"<|en|>": 62, "<|de|>": 63},
        task_to_id={"transcribe": 64, "translate": 65}, no_timestamps_token_id=66,
        suppress_tokens=[3, 61, 62, 63, 64, 65, 66], begin_suppress_tokens=[60],
    )  # fmt: skip
    return module


def test_whisper_from_the_waveform(tiny_whisper, tmp_path):
    whisper.export(tiny_whisper, tmp_path / "model.fb", waveform=True)
    model = vkc.load(compile_bundle(tmp_path / "model.fb", subgroup_size=0))
    extractor, start = transformers.WhisperFeatureExtractor(10), torch.tensor([[61]])
    for samples in 42 * 160, 1001:
        waveform = 0.3 * (torch.arange(samples) ** 1.7 / 900).sin()[None]
        features = extractor(
            waveform.numpy(), sampling_rate=16000, max_length=42 * 160, return_tensors="pt"
        ).input_features
        expected = tiny_whisper(features, decoder_input_ids=start).logits[0]
        poison(model)
        model(waveform=waveform, method="encode")
        [logits] = model(start, torch.tensor(0), method="decode")
        assert relative_l2(logits, expected) < RELATIVE_L2["fp32"]


def test_whisper_gives_the_tokens_of_transformers(tiny_whisper, tmp_path):
    module, settings = tiny_whisper, tiny_whisper.generation_config
    whisper.export(module, tmp_path / "model.fb")
    model = vkc.load(compile_bundle(tmp_path / "model.fb", subgroup_size=0))
    for language in None, "en", "de":
        features = torch.randn(1, 10, 42)
        expected = module.generate(features, language=language, task="transcribe")[0].tolist()
        assert len(set(expected)) > 2
        poison(model)
        assert whisper.transcribe(model, features, settings, language=language) == expected
    with pytest.raises(vkc.Error, match="no language 'fr'; it has de, en"):
        whisper.transcribe(model, features, settings, language="fr")


@pytest.mark.full
def test_whisper_example_transcribes_speech(tmp_path):
    recording = tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-s", "140", "-w", recording, SENTENCE], check=True)
    command = [sys.executable, EXAMPLES / "transcribe_whisper.py", recording]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        from audio import read_wav
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    module = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    inputs = processor(read_wav(recording, 16000), sampling_rate=16000, return_tensors="pt")
    tokens = module.generate(inputs.input_features, task="transcribe")
    assert text.strip() == processor.decode(tokens[0], skip_special_tokens=True).strip()
    assert "lazy" in text


@pytest.fixture(scope="module")
def tdt(tmp_path_factory):
    torch.manual_seed(0)
    encoder = {
        "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
        "intermediate_size": 64, "subsampling_conv_channels": 8, "num_mel_bins": 16,
        "initializer_range": 0.2,
    }  # fmt: skip
    config = transformers.ParakeetTDTConfig(
        vocab_size=9, blank_token_id=8, decoder_hidden_size=32, encoder_config=encoder
    )
    module = transformers.ParakeetForTDT(config)
    for name, weight in module.named_parameters():
        if not name.startswith("encoder.") and weight.ndim == 2:
            torch.nn.init.normal_(weight, std=0.4)
    # Untrained, it would soon dwell on one frame for good, with tokens that last no time.
    module.joint.head.bias.data[config.vocab_size] = -2
    for layer in module.encoder.layers:
        layer.conv.norm.running_mean.uniform_(-0.5, 0.5)
        layer.conv.norm.running_var.uniform_(0.5, 2)
    graph = tmp_path_factory.mktemp("parakeet") / "model.fb"
    parakeet.export(module.eval(), graph, max_frames=200)
    return module, graph


def audio_of(frames):
    """The processor masks the last frame."""
    return torch.randn(1, frames, 16), (torch.arange(frames) < frames - 1)[None]


def test_parakeet_gives_the_tokens_and_durations_of_transformers(tdt):
    module, graph = tdt
    model = vkc.load(compile_bundle(graph, subgroup_size=0))
    seen = set()
    for frames in 200, 9, 41, 16, 193:
        features, mask = audio_of(frames)
        expected = module.generate(
            features, attention_mask=mask, decoder_start_token_id=8, suppress_tokens=[*range(9, 14)]
        )
        poison(model)
        tokens, durations = parakeet.transcribe(model, features, mask, module.config)
        assert tokens == expected.sequences[0, 1:].tolist()
        assert durations == expected.durations[0, 1:].tolist()
        seen |= set(zip(tokens, durations, strict=True))
    assert len({token for token, _ in seen}) > 3
    assert len({duration for _, duration in seen}) > 2
    with pytest.raises(vkc.Error, match=r"features.*200"):
        parakeet.transcribe(model, *audio_of(201), module.config)


@pytest.mark.parametrize(
    ("flags", "error"), [({}, RELATIVE_L2["fp16"]), ({"quantize": "dq8q4"}, 0.3)]
)
def test_parakeet_runs_in_half_precision(tdt, flags, error):
    """Four bits leave each weight 8% off, and the errors of the layers in a row add up."""
    module, graph = tdt
    model = vkc.load(compile_bundle(graph, precision="fp16", subgroup_size=0, **flags))
    features, mask = audio_of(97)
    frames, [length] = model(features, mask, method="encoder")
    expected = module.get_audio_features(features, mask).pooler_output
    assert relative_l2(frames[:, :length], expected[:, :length]) < error
    tokens, durations = parakeet.transcribe(model, features, mask, module.config)
    assert len(set(tokens)) > 1
    assert sum(durations) >= length
