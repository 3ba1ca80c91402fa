"""Writes a Llama from transformers as a .gguf file, and has llama.cpp quantise it."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf


def write(model: Any, tokenizer: Any, splitter: str, path: Path) -> None:
    """In float16. `splitter` is llama.cpp's name for the way in which text is cut into words."""
    config = model.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise SystemExit("only a Llama without rope scaling can be written as GGUF")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    types = dict.fromkeys(tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([int(types.get(i, gguf.TokenType.NORMAL)) for i in range(len(tokens))])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    if tokenizer.chat_template:
        writer.add_bos_token_id(tokenizer.bos_token_id)
        writer.add_eos_token_id(tokenizer.eos_token_id)
        writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        data = parameter.detach()
        if name.split(".")[-2] in ("q_proj", "k_proj"):
            # llama.cpp rotates neighbours, where transformers rotates the halves of a head.
            data = data.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        data = data.half() if data.ndim == 2 else data
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), data.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(program: str, source: Path, kind: str, path: Path) -> None:
    done = subprocess.run([program, source, path, kind], capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr.decode(errors="replace"))
