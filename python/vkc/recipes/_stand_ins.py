"""Exportable forms of the parts of transformers' models that cannot be exported as they are."""

import contextlib
import copy
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, grouped_mm_experts_forward
from transformers.integrations.sdpa_attention import repeat_kv, sdpa_attention_forward
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from vkc.recipes._kv_cache import OpenCache
from vkc.recipes._linear_recurrence import linear_recurrence

# A tensor must have fewer elements than this.
_TOO_MANY_ELEMENTS = 2**31
# The exporter and the quantiser widen a piece at a time to fp32.
_PIECES_IN_THE_LIMIT = 8


def with_exportable_modules(module: nn.Module, long_rope: bool) -> Any:
    """The module itself, or a copy that shares its weights."""
    if isinstance(module, nn.Embedding) and module.weight.numel() >= _TOO_MANY_ELEMENTS:
        return _TableInPieces(module)
    if getattr(module, "rope_type", None) in ("longrope", "dynamic"):
        return ScaledRope(module, long_rope)
    parts = {
        name: part and with_exportable_modules(part, long_rope)
        for name, part in module._modules.items()
    }
    return module if parts == module._modules else _changed(module, _modules=parts)


def _changed(module: nn.Module, **attributes: Any) -> nn.Module:
    other = copy.copy(module)
    vars(other).update(attributes)
    return other


class _TableInPieces(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.rows = max(_TOO_MANY_ELEMENTS // _PIECES_IN_THE_LIMIT // table.embedding_dim, 1)
        self.pieces = nn.ModuleList(
            _changed(
                table,
                _parameters={"weight": nn.Parameter(rows, requires_grad=False)},
                _buffers=dict(table._buffers),
                padding_idx=None,
            )
            for rows in table.weight.detach().split(self.rows)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        # A token that the table lacks is out of range for the first piece or the last.
        found: Tensor = self.pieces[0](tokens.clamp(max=self.rows - 1))
        for number in range(1, len(self.pieces)):
            row = tokens - number * self.rows
            last = self.rows - 1 if number + 1 < len(self.pieces) else None
            found = torch.where(row[..., None] >= 0, self.pieces[number](row.clamp(0, last)), found)
        return found


class ScaledRope(nn.Module):
    """A rotary embedding whose frequencies transformers picks by a branch on the positions.

    Dynamic scaling changes them only past the model's last position, which no cache reaches.
    """

    long_frequencies: Tensor | None

    def __init__(self, rotary: Any, always_long: bool) -> None:
        super().__init__()
        self.rotary, self.short_length, frequencies = rotary, math.inf, None
        if rotary.rope_type == "longrope":
            original = rotary.config.rope_parameters["original_max_position_embeddings"]
            frequencies, _ = ROPE_INIT_FUNCTIONS["longrope"](rotary.config, seq_len=original + 1)
            self.short_length = 0 if always_long else original
        self.register_buffer("long_frequencies", frequencies)

    def forward(self, x: Tensor, position_ids: Tensor) -> Any:
        frequencies = self.rotary.original_inv_freq
        if self.long_frequencies is not None:
            is_long = position_ids.flatten()[-1] >= self.short_length
            frequencies = torch.where(is_long, self.long_frequencies, frequencies)
        rotary = _changed(self.rotary, _buffers={"inv_freq": frequencies})
        # Its decorator has the branch.
        undecorated = inspect.unwrap(type(rotary).forward)
        return undecorated(rotary, x, position_ids)


@contextlib.contextmanager
def exportable_functions(model: nn.Module, cache: OpenCache, most_tokens: int) -> Iterator[None]:
    """Every family that has one of these layers calls a function of the same name for it."""
    functions: dict[str, Callable[..., Any]] = {
        "causal_conv1d_fn": _causal_convolution,
        "torch_chunk_gated_delta_rule": functools.partial(_gated_delta_rule, cache, most_tokens),
        "mamba2_chunk_scan": functools.partial(_mamba2, cache, most_tokens),
    }
    with contextlib.ExitStack() as stack:
        if ALL_ATTENTION_FUNCTIONS["sdpa"] is sdpa_attention_forward:
            ALL_ATTENTION_FUNCTIONS["sdpa"] = _attend
            stack.callback(ALL_ATTENTION_FUNCTIONS.__delitem__, "sdpa")
        if most_tokens == 1 and ALL_EXPERTS_FUNCTIONS["grouped_mm"] is grouped_mm_experts_forward:
            # One token's experts all differ, so sorting its rows by expert would gain nothing.
            ALL_EXPERTS_FUNCTIONS["grouped_mm"] = ALL_EXPERTS_FUNCTIONS["batched_mm"]
            stack.callback(ALL_EXPERTS_FUNCTIONS.__delitem__, "grouped_mm")
        for source in {sys.modules.get(type(part).__module__) for part in model.modules()}:
            for name, function in functions.items():
                if hasattr(source, name):
                    stack.enter_context(mock.patch.object(source, name, function))
        yield


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    **options: Any,
) -> Any:
    """Given a mask, transformers' own still branches on the number of queries."""
    if attention_mask is None or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    key, value = (repeat_kv(x, query.shape[1] // x.shape[1]) for x in (key, value))
    result = functional.scaled_dot_product_attention(
        query, key, value, attention_mask, options.get("dropout", 0.0), scale=options.get("scaling")
    )
    return result.transpose(1, 2).contiguous(), None


def _causal_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None, **_: Any
) -> Tensor:
    """As a sum of shifted inputs it fuses with the ring before it and the slice after it."""
    count, taps = x.shape[-1], weight.shape[-1]
    padded = functional.pad(x.float(), (taps - 1, 0))
    y: Any = sum(padded[..., i : i + count] * weight[:, i, None] for i in range(taps))
    if bias is not None:
        y = y + bias[:, None]
    result: Tensor = ACT2FN[activation](y) if activation else y
    return result.to(x.dtype)


def _by_head(x: Tensor) -> Tensor:
    """From [1, tokens, heads, width] to [heads, tokens, width]."""
    return x[0].transpose(0, 1).float()


def _by_token(x: Tensor) -> Tensor:
    return x.transpose(0, 1)[None].contiguous()


def _gated_delta_rule(
    cache: OpenCache,
    most_tokens: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    use_qk_l2norm_in_kernel: bool = False,
    **_: Any,
) -> tuple[Tensor, Tensor]:
    dtype, width = query.dtype, query.shape[-1]
    query, key = _by_head(query), _by_head(key)
    if use_qk_l2norm_in_kernel:
        query, key = (
            functional.rms_norm(x, [width], eps=1e-6 / width) * width**-0.5 for x in (query, key)
        )
    outputs, state = linear_recurrence(
        query * width**-0.5,
        key,
        _by_head(value),
        _by_head(g[..., None]),
        _by_head(beta[..., None]),
        cache.next_recurrent_state()[0],
        most_tokens,
    )
    return _by_token(outputs).to(dtype), state[None]


def _mamba2(
    cache: OpenCache,
    most_tokens: int,
    x: Tensor,
    dt: Tensor,
    rate: Tensor,
    key: Tensor,
    query: Tensor,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0, math.inf),
    **others: Any,
) -> tuple[Tensor, Tensor]:
    """The paper calls `rate`, `key` and `query` A, B and C."""
    dt = dt if dt_bias is None else dt + dt_bias
    dt = (functional.softplus(dt) if dt_softplus else dt).clamp(*dt_limit)[..., None].float()
    heads_in_group = x.shape[2] // key.shape[2]
    outputs, state = linear_recurrence(
        _by_head(query.repeat_interleave(heads_in_group, 2)),
        _by_head(key.repeat_interleave(heads_in_group, 2)),
        _by_head(x * dt),
        _by_head(rate[:, None] * dt),
        None,
        cache.next_recurrent_state()[0].mT,
        most_tokens,
    )
    outputs = _by_token(outputs)
    if (skip := others.get("D")) is not None:
        outputs = outputs + skip[:, None] * x
    return outputs, state.mT[None]
