"""Ordinary models compile whole and unmodified. These are shrunken; zoo.py runs them full size."""

import pytest
import torch
import transformers
from torch import nn

from e2e.zoo import TINY, ZOO, errors_of, seeded, text_model, within_bounds


@pytest.mark.parametrize("name", ZOO)
def test_a_shrunken_model(name):
    errors = errors_of(*seeded(name, small=True))
    assert within_bounds(errors), errors


def test_a_llama():
    sizes = {**TINY, "num_key_value_heads": 1, "intermediate_size": 40}
    module, inputs = text_model(transformers.LlamaForCausalLM, True, **sizes)
    errors = errors_of(module.eval(), inputs)
    assert within_bounds(errors), errors


def test_a_bidirectional_gru():
    errors = errors_of(nn.GRU(5, 7, bidirectional=True).eval(), (torch.randn(3, 2, 5),))
    assert within_bounds(errors), errors
