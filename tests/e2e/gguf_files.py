"""Writes tiny GGUF files of random blocks, and the transformers models that they stand for."""

import gguf
import numpy as np
import torch
import transformers

Type = gguf.GGMLQuantizationType

WIDTH, HEADS, HEAD_SIZE, VOCABULARY, LENGTH = 256, 8, 32, 300, 64
# Where a block has its halves.
HALVES = {"Q4_1": (0, 2), "Q5_1": (0, 2), "Q4_K": (0, 2), "Q5_K": (0, 2)}
HALVES |= {"Q3_K": (108,), "Q6_K": (208,), "Q2_K": (80, 82)}


def random_blocks(shape, kind, random):
    """Any bytes are a block, if its halves are finite. These give weights of about 0.05."""
    if kind in (Type.F32, Type.F16, Type.BF16):
        return gguf.quantize(random.normal(0, 0.05, shape).astype(np.float32), kind)
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (np.prod(shape) // size, block_bytes), dtype=np.uint8)

    def set_halves(halves):
        for at in HALVES.get(kind.name, (0,)):
            signed = halves * random.choice([-1, 1], (len(blocks), 1))
            blocks[:, at : at + 2] = signed.astype(np.float16).view(np.uint8)

    set_halves(1.0)
    set_halves(
        0.05 / gguf.dequantize(blocks, kind).std() * random.uniform(0.5, 1.5, (len(blocks), 1))
    )
    return blocks.reshape(*shape[:-1], -1)


def tiny_model(model_type, **settings):
    usual = {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": HEADS,
        "num_key_value_heads": 2,
        "head_dim": HEAD_SIZE,
        "max_position_embeddings": LENGTH,
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
        "pad_token_id": None,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    config = transformers.AutoConfig.for_model(model_type, **usual | settings)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


def write(path, architecture, model, kinds, keys=None, tensors=None):
    """Gives `model` random weights, each matrix in the next of `kinds`, and writes them.

    A key of None is left out, and one that starts with a dot follows the architecture's name.
    """
    config, random = model.config, np.random.default_rng(0)
    usual = {
        ".block_count": config.num_hidden_layers,
        ".context_length": config.max_position_embeddings,
        ".embedding_length": config.hidden_size,
        ".feed_forward_length": config.intermediate_size,
        ".attention.head_count": config.num_attention_heads,
        ".attention.head_count_kv": config.num_key_value_heads,
        ".attention.key_length": config.head_dim,
        ".attention.value_length": config.head_dim,
        ".attention.layer_norm_rms_epsilon": 1e-5,
        ".rope.freq_base": 500.0,
        ".vocab_size": config.vocab_size,
        "tokenizer.ggml.model": "none",
    }
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (usual | (keys or {})).items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else None
        if value is not None:
            name = architecture + key if key.startswith(".") else key
            writer.add_key_value(name, value, kind or gguf.GGUFValueType.get_type(value))

    known = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    kinds = iter(kinds)
    for own_name, parameter in model.named_parameters():
        name = names.get_name(own_name, try_suffixes=(".weight", ".bias"))
        kind = Type[next(kinds)] if parameter.ndim == 2 else Type.F32
        data = random_blocks(tuple(parameter.squeeze().shape), kind, random)
        if name.endswith("norm.weight"):
            data += 1
        parameter.data = torch.tensor(gguf.dequantize(data, kind)).view_as(parameter)
        if name.endswith("norm.weight") and architecture == "gemma3":
            parameter.data -= 1
        if architecture in ("llama", "granite", "smollm3") and name.split(".")[-2] in (
            "attn_q",
            "attn_k",
        ):
            rows = np.arange(len(data)).reshape(-1, 2, config.head_dim // 2)
            data = data[rows.swapaxes(1, 2).ravel()]
        writer.add_tensor(name, data, raw_dtype=kind)
    for name, values in (tensors or {}).items():
        writer.add_tensor(name, np.array(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
