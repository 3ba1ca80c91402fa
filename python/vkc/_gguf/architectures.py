"""What a GGUF file's keys mean to transformers, for each architecture. The file has no graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from vkc._gguf.file import File

Settings = dict[str, Any]

# In Gemma 3, of this many layers one sees the whole context.
_GEMMA_PATTERN = 6
_GEMMA_27B_LAYERS = 62


class Architecture(NamedTuple):
    model_type: str
    # Changes the settings that all architectures share.
    adapt: Callable[[File, Settings], None] = lambda _file, _settings: None
    # The rows of the queries and keys are ordered for a rotation of neighbours, not of halves.
    interleaves: bool = False
    # What the file has added to the weights of each norm.
    norm_offset: float = 0


def _take_floats(file: File, name: str) -> list[float]:
    return file.tensors.pop(name).data.tolist()


def _rope(file: File, head_size: int) -> Settings:
    rope = {"rope_type": "default", "rope_theta": file.setting("rope.freq_base", 10000.0)}
    if (rotated := file.setting("rope.dimension_count", head_size)) != head_size:
        if file.architecture != "phi3":
            raise file.error("it rotates only part of each head, which vkc supports only for phi3")
        rope["partial_rotary_factor"] = rotated / head_size
    factor = file.setting("rope.scaling.factor", 0) or file.setting("rope.scale_linear", 0) or 1
    kind = file.setting("rope.scaling.type", "linear")
    length = file.setting("context_length")
    original = file.setting("rope.scaling.original_context_length", length)
    if {"rope_factors_short.weight", "rope_factors_long.weight"} <= file.tensors.keys():
        return rope | {
            "rope_type": "longrope",
            "short_factor": _take_floats(file, "rope_factors_short.weight"),
            "long_factor": _take_floats(file, "rope_factors_long.weight"),
            "attention_factor": file.setting("rope.scaling.attn_factor", 1.0),
            "factor": length / original,
            "original_max_position_embeddings": original,
        }
    if kind == "none" or factor == 1:
        return rope
    if kind == "linear":
        return rope | {"rope_type": kind, "factor": factor}
    if kind == "yarn":
        return rope | {
            "rope_type": kind,
            "factor": factor,
            "original_max_position_embeddings": original,
        }
    raise file.error(f"its rope scaling, '{kind}', is not supported")


def settings_of(file: File, architecture: Architecture) -> Settings:
    """Takes from `file.tensors` those that transformers has as settings."""
    if file.setting("expert_count", 0) > 0:
        raise file.error("it is a mixture of experts; export it from its Hugging Face folder")
    width, heads = file.setting("embedding_length"), file.setting("attention.head_count")
    head_size = file.setting("attention.key_length", width // heads)
    settings = {
        "vocab_size": int(file.tensors["token_embd.weight"].shape[-1]),
        "hidden_size": width,
        "intermediate_size": file.setting("feed_forward_length"),
        "num_hidden_layers": file.setting("block_count"),
        "num_attention_heads": heads,
        "num_key_value_heads": file.setting("attention.head_count_kv", heads),
        "head_dim": head_size,
        "rms_norm_eps": file.setting("attention.layer_norm_rms_epsilon"),
        "max_position_embeddings": file.setting("context_length"),
        "rope_parameters": _rope(file, head_size),
        "tie_word_embeddings": "output.weight" not in file.tensors,
        "bos_token_id": file.get("tokenizer.ggml.bos_token_id", None),
        "eos_token_id": file.get("tokenizer.ggml.eos_token_id", None),
        "pad_token_id": None,
    }
    architecture.adapt(file, settings)
    return settings


def _llama(file: File, settings: Settings) -> None:
    settings["attention_bias"] = "blk.0.attn_q.bias" in file.tensors
    settings["mlp_bias"] = "blk.0.ffn_up.bias" in file.tensors


def _granite(file: File, settings: Settings) -> None:
    _llama(file, settings)
    if not file.setting("rope.scaling.finetuned", True):
        raise file.error("it is a Granite without rotary embeddings, which is not supported")
    settings["embedding_multiplier"] = file.setting("embedding_scale", 0) or 1.0
    settings["residual_multiplier"] = file.setting("residual_scale", 0) or 1.0
    settings["logits_scaling"] = file.setting("logit_scale")
    usual = settings["head_dim"] ** -0.5
    settings["attention_multiplier"] = file.setting("attention.scale", 0) or usual


def _phi3(_file: File, settings: Settings) -> None:
    original = settings["rope_parameters"].get("original_max_position_embeddings")
    settings["original_max_position_embeddings"] = original or settings["max_position_embeddings"]


def _gemma3(file: File, settings: Settings) -> None:
    layers = settings["num_hidden_layers"]
    window = file.setting("attention.sliding_window", 0)
    pattern = file.setting("attention.sliding_window_pattern", _GEMMA_PATTERN) if window else 1
    settings["sliding_window"] = window or settings["max_position_embeddings"]
    settings["layer_types"] = [
        "sliding_attention" if (i + 1) % pattern else "full_attention" for i in range(layers)
    ]
    local = {"rope_type": "default", "rope_theta": file.setting("rope.freq_base_swa", 10000.0)}
    settings["rope_parameters"] = {
        "full_attention": settings["rope_parameters"],
        "sliding_attention": local,
    }
    # The file does not say. Only the largest model departs from the size of a head.
    share = settings["hidden_size"] // settings["num_attention_heads"]
    is_largest = layers == _GEMMA_27B_LAYERS
    settings["query_pre_attn_scalar"] = share if is_largest else settings["head_dim"]
    settings["final_logit_softcapping"] = file.setting("final_logit_softcapping", 0) or None


def _lfm2(file: File, settings: Settings) -> None:
    heads = settings["num_key_value_heads"]
    heads = heads if isinstance(heads, list) else [heads] * settings["num_hidden_layers"]
    settings["layer_types"] = ["full_attention" if count else "conv" for count in heads]
    settings["num_key_value_heads"] = max(heads)
    settings["conv_L_cache"] = file.setting("shortconv.l_cache")
    settings["norm_eps"] = settings.pop("rms_norm_eps")
    settings["block_auto_adjust_ff_dim"] = False


ARCHITECTURES = {
    "gemma3": Architecture("gemma3_text", _gemma3, norm_offset=1),
    "granite": Architecture("granite", _granite, interleaves=True),
    "lfm2": Architecture("lfm2", _lfm2),
    "llama": Architecture("llama", _llama, interleaves=True),
    "phi3": Architecture("phi3", _phi3),
    "qwen2": Architecture("qwen2"),
    "qwen3": Architecture("qwen3"),
    "smollm3": Architecture("smollm3", _llama, interleaves=True),
}
