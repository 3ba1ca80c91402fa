"""Keeps each layer of nn.LSTM, nn.GRU and nn.RNN as one operator, which the compiler makes a loop.

PyTorch would unroll it, and so fix the length of the sequence.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor

# PyTorch's function for each cell.
_FUNCTIONS = {"lstm": "lstm", "gru": "gru", "tanh": "rnn_tanh", "relu": "rnn_relu"}


def _run_layer(
    cell: str,
    x: Tensor,
    states: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
    w_hr: Tensor | None,
) -> list[Tensor]:
    """compiler/import/lower/recurrent.cpp has the shapes."""
    directions = len(w_ih)
    stacks = [each for each in (w_ih, w_hh, b_ih, b_hh, w_hr) if each is not None]
    weights = [stack[direction] for direction in range(directions) for stack in stacks]
    y, *lasts = getattr(torch, _FUNCTIONS[cell])(
        x, states if cell == "lstm" else states[0], weights,
        b_ih is not None, 1, 0.0, False, directions == 2, False,
    )  # fmt: skip
    return [y.unflatten(2, (directions, -1)).transpose(1, 2).contiguous(), *lasts]


def _trace_layer(
    cell: str, x: Tensor, states: Sequence[Tensor], *weights: Tensor | None
) -> list[Tensor]:
    return [x.new_empty(x.shape[0], *states[0].shape), *(x.new_empty(s.shape) for s in states)]


_layer = torch.library.custom_op("vkc::recurrent", _run_layer, mutates_args=())
_layer.register_fake(_trace_layer)


def _layers(
    cell: str,
    x: Tensor,
    hidden: Any,
    weights: Sequence[Tensor],
    has_biases: bool,
    count: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Takes what `torch.lstm` and its kind do, after the cell."""
    states = hidden if cell == "lstm" else [hidden]
    directions = 2 if bidirectional else 1
    each = len(weights) // (count * directions)
    x = x.transpose(0, 1) if batch_first else x
    lasts = []
    for layer in range(count):
        first = layer * directions
        own = weights[first * each : (first + directions) * each]
        stacks: list[Tensor | None] = [torch.stack(list(own[i::each])) for i in range(each)]
        if not has_biases:
            stacks[2:2] = [None, None]
        if layer > 0:
            x = torch.dropout(x, dropout, train)
        firsts = [state[first : first + directions] for state in states]
        y, *last = _layer(cell, x, firsts, *[*stacks, None][:5])
        x = y.transpose(1, 2).flatten(2)
        lasts.append(last)
    joined = (torch.cat(layers) for layers in zip(*lasts, strict=True))
    return x.transpose(0, 1) if batch_first else x, *joined


def decompositions() -> dict[Any, Callable[..., Any]]:
    """For a program that was exported elsewhere."""
    return {
        getattr(torch.ops.aten, name).input: functools.partial(_layers, cell)
        for cell, name in _FUNCTIONS.items()
    }


@contextlib.contextmanager
def keeping_layers_whole() -> Iterator[None]:
    def call(cell: str, *arguments: Any) -> Any:
        is_packed = not isinstance(arguments[3], bool)
        if is_packed:
            return getattr(torch, _FUNCTIONS[cell])(*arguments)
        return _layers(cell, *arguments)

    functions: dict[str, Any] = {
        name: functools.partial(call, cell) for cell, name in _FUNCTIONS.items()
    }
    with mock.patch.multiple(torch._VF, **functions), warnings.catch_warnings():
        # PyTorch warns that its own layers list their weights again when they are traced.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights\[")
        yield
