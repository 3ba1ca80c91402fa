"""Pretrained language models under plain --precision fp16, on sentences other than the example."""

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import RELATIVE_L2, eager, exported, relative_l2
from vkc.recipes import causal_lm

EXAMPLE = "The weather is nice today."
SENTENCES = [
    "Translate English to German: how old are you?",
    "In 1969, two men walked on the Moon while a third waited in orbit, 110 km above them.\n",
    "def area(r): return 3.14159 * r ** 2",
]


class FirstOutput(nn.Module):
    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names
        self.eval()

    def forward(self, ids):
        return self.model(**dict.fromkeys(self.names, ids), use_cache=False)[0]


def load_in_halves(graph):
    vkc.compile(graph, graph.with_suffix(".vkb"), precision="fp16")
    return vkc.load(graph.with_suffix(".vkb"))


def tokens_of(name, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [tokenizer(text, return_tensors="pt").input_ids for text in texts]


def check_sentences(name, module):
    example, *others = tokens_of(name, [EXAMPLE, *SENTENCES])
    length = {1: Dim.DYNAMIC(min=2, max=48)}
    with exported(module, (example,), (length,)) as graph, load_in_halves(graph) as model:
        errors = [relative_l2(model(ids)[0], eager(module, (ids,))[0]) for ids in others]
    print(name, errors)
    assert all(error <= RELATIVE_L2["fp16"] for error in errors), errors


def test_the_encoder_of_flan_t5():
    model = transformers.T5EncoderModel.from_pretrained("google/flan-t5-small")
    check_sentences("google/flan-t5-small", FirstOutput(model, "input_ids"))


@pytest.mark.full
@pytest.mark.parametrize("name", ["google/flan-t5-small", "google-t5/t5-small"])
def test_t5(name):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    check_sentences(name, FirstOutput(model, "input_ids", "decoder_input_ids"))


CAUSAL = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


@pytest.mark.full
@pytest.mark.parametrize("name", CAUSAL)
def test_causal_models(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    check_sentences(name, FirstOutput(model, "input_ids"))


@pytest.mark.full
@pytest.mark.parametrize("name", CAUSAL)
def test_causal_models_through_the_recipe(name, tmp_path):
    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    causal_lm.export(module, tmp_path / "model.fb", max_length=48)
    errors = []
    with load_in_halves(tmp_path / "model.fb") as model:
        for ids in tokens_of(name, SENTENCES):
            [logits] = eager(FirstOutput(module, "input_ids"), (ids,))
            [before] = model(ids[:, :-1], torch.tensor(0), method="prefill")
            [last] = model(ids[:, -1:], torch.tensor(ids.shape[1] - 1), method="decode")
            errors += [relative_l2(before, logits[:, -2]), relative_l2(last, logits[:, -1])]
    print(name, errors)
    assert all(error <= RELATIVE_L2["fp16"] for error in errors), errors
