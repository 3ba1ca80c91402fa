"""Shrunken language models with random weights, and the replies that transformers gives."""

import torch
import transformers

import vkc
from chat import kinds
from vkc.recipes import chat

CONTEXT = 128
BRIEF = "def f(x):"


def shrunken(config_type=transformers.LlamaConfig, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
    vocabulary = {"vocab_size": len(kinds.original("llama3")), "eos_token_id": None}
    config = config_type(**sizes | heads | vocabulary | options)
    module = transformers.AutoModelForCausalLM.from_config(config).eval()
    # It ends no reply by chance, but does end the one to BRIEF, at its fourth token.
    tokenizer = kinds.original("llama3")
    module.lm_head.weight.data[tokenizer.convert_tokens_to_ids(kinds.CONTROLS)] = 0
    prompt = _prompt_of(tokenizer, [{"role": "user", "content": BRIEF}])
    module.generation_config.eos_token_id = int(module.generate(**prompt, max_new_tokens=4)[0, -1])
    return module


def _prompt_of(tokenizer, messages):
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")


def build(module, folder, precision=None, **options):
    options = {"max_length": CONTEXT, "max_prompt": 16} | options
    chat.export(module, kinds.original("llama3"), folder / "model.fb", **options)
    vkc.compile(folder / "model.fb", folder / "model.vkb", subgroup_size=0, precision=precision)
    return folder / "model.vkb"


def replies_of(module, tokenizer, questions, max_tokens, **options):
    """What transformers answers to each in turn."""
    messages = []
    for question in questions:
        messages.append({"role": "user", "content": question})
        prompt = _prompt_of(tokenizer, messages)
        tokens = module.generate(**prompt, max_new_tokens=max_tokens, **options)[0].tolist()
        end = -1 if tokens[-1] == module.generation_config.eos_token_id else None
        reply = tokenizer.decode(
            tokens[prompt["input_ids"].shape[1] : end], skip_special_tokens=True
        )
        messages.append({"role": "assistant", "content": reply.replace("\0", "")})
    return [message["content"] for message in messages[1::2]]
