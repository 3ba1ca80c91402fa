"""A shrunken model of each family that the recipe for causal language models knows."""

import torch
import transformers

SIZES = {
    "vocab_size": 203, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "intermediate_size": 48, "initializer_range": 0.15,
    "bos_token_id": None, "eos_token_id": None, "pad_token_id": 0,
}  # fmt: skip
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"], "head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8,
    "linear_value_head_dim": 12,
}  # fmt: skip
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_n_groups": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
WINDOW = {"sliding_window": 8, "head_dim": 16}
SHARING = {
    **WINDOW, "num_hidden_layers": 4, "num_kv_shared_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "vocab_size_per_layer_input": 203, "hidden_size_per_layer_input": 8,
}  # fmt: skip
LONG_ROPE = {
    "max_position_embeddings": 512, "original_max_position_embeddings": 24,
    "rope_parameters": {
        "rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75,
        "short_factor": [1.0] * 6, "long_factor": [1.5, 2.0, 3.0, 5.0, 8.0, 13.0],
    },
}  # fmt: skip

FAMILIES = {
    "llama": {},
    "qwen3_5_text": LINEAR,
    "qwen3_5_moe_text": {**LINEAR, **EXPERTS, "shared_expert_intermediate_size": 16},
    "qwen3_next": {**LINEAR, **EXPERTS, "shared_expert_intermediate_size": 16},
    "olmo_hybrid": LINEAR,
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1, **EXPERTS},
    "granitemoehybrid": {
        **MAMBA, **LOCAL_EXPERTS, "layer_types": ["mamba", "attention"],
        "shared_intermediate_size": 16,
    },
    "bamba": {**MAMBA, "attn_layer_indices": [1]},
    "falcon_h1": {**MAMBA, "mamba_d_ssm": 64, "head_dim": 16},
    "mamba2": {"num_heads": 4, "head_dim": 16, "state_size": 8, "n_groups": 2},
    "gemma3_text": {**WINDOW, "layer_types": ["sliding_attention", "full_attention"]},
    "gemma3n_text": {**SHARING, "laurel_rank": 4, "activation_sparsity_pattern": [0.9, 0.0] * 2},
    "gemma4_text": {**SHARING, "global_head_dim": 32},
    "mistral": WINDOW,
    "phi3": LONG_ROPE,
    "mixtral": LOCAL_EXPERTS,
    "qwen3_moe": EXPERTS,
    "gpt_oss": {**WINDOW, **LOCAL_EXPERTS},
}  # fmt: skip


def shrunken(family, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **{**SIZES, **FAMILIES[family], **changes})
    module = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, weight in module.named_parameters():
        # A recurrence must remember over several chunks, or a test cannot see them joined.
        if name.endswith("A_log"):
            weight.copy_(torch.linspace(-6, 1, len(weight)))
        elif "conv" in name or not weight.any():
            weight.normal_(0, 0.3)
    return module
