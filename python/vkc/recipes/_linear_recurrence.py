"""The recurrence of linear attention and of state-space layers, with no loop over tokens.

Each head has a matrix S. For each token, in order:

    S = exp(log_decay) * S
    update = value, or by the delta rule: strength * (value - key @ S)
    S = S + outer(key, update)
    output = query @ S
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Work within a chunk grows with this, and work between chunks shrinks.
CHUNK = 64


def linear_recurrence(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    log_decay: Tensor,
    strength: Tensor | None,
    state: Tensor,
    most_tokens: int,
) -> tuple[Tensor, Tensor]:
    """The outputs and the last state, which is [heads, key width, value width].

    The others are [heads, tokens, width], where `log_decay` and `strength` have a width of 1.
    """
    if most_tokens == 1:
        return _one_token(query, key, value, log_decay.exp(), strength, state)

    heads, count, _ = query.shape
    size = min(CHUNK, 1 << (most_tokens - 1).bit_length())
    most_chunks = -(-most_tokens // size)
    chunks = 1 if most_chunks == 1 else (count + size - 1) // size

    # Chunks and heads share the first axis, since `bmm` traces far faster than `@` of higher rank.
    def in_chunks(x: Tensor) -> Tensor:
        """A token of zeros leaves the state as it is."""
        padded = functional.pad(x, (0, 0, 0, chunks * size - count))
        return padded.unflatten(1, (chunks, size)).transpose(0, 1).flatten(0, 1)

    query, key, updates, log_decay = map(in_chunks, (query, key, value, log_decay))
    # A difference of two running totals would lose the decay between near tokens.
    between = log_decay.expand(-1, -1, size).tril(-1).cumsum(1).exp().tril()
    since_start = log_decay.cumsum(1).exp()
    decay = since_start[:, -1:]
    key_at_end = key.mT * between[:, -1:]

    # From a state S at its start, a chunk's updates are `updates - recall @ S`.
    recall = None
    if strength is not None:
        strength = in_chunks(strength)
        solve = _inverse_of_unit_triangle(key.bmm(key.mT) * between * strength) * strength.mT
        updates, recall = solve.bmm(updates), solve.bmm(key * since_start)

    starts = state
    if most_chunks > 1:
        factors = decay
        if recall is not None:
            factors = decay * torch.eye(key.shape[-1]) - key_at_end.bmm(recall)
        starts = _states_at_starts(state, factors, key_at_end.bmm(updates), most_chunks)
    if recall is not None:
        updates = updates - recall.bmm(starts)
    outputs = query.bmm(starts) * since_start + (query.bmm(key.mT) * between).bmm(updates)
    last = slice((chunks - 1) * heads, chunks * heads)
    state = decay[last] * starts[last] + key_at_end[last].bmm(updates[last])
    return outputs.unflatten(0, (chunks, heads)).transpose(0, 1).flatten(1, 2)[:, :count], state


def _one_token(
    query: Tensor, key: Tensor, value: Tensor, decay: Tensor, strength: Tensor | None, state: Tensor
) -> tuple[Tensor, Tensor]:
    """One pass reads the state, and one that nothing waits for updates it in place."""
    read = (query if strength is None else torch.cat([query, key], 1)) @ state * decay
    update = value if strength is None else strength * (value - read[:, 1:])
    output = read[:, :1] + (query * key).sum(-1, keepdim=True) * update
    return output, decay * state + key.mT * update


def _inverse_of_unit_triangle(matrix: Tensor) -> Tensor:
    """Inverts the identity plus what is below the diagonal, in blocks that double in size.

    A series of powers would take as many products, but cancels badly where keys repeat.
    """
    size, below = matrix.shape[-1], matrix.tril(-1)
    # The highest bit in which its row and column differ says in which round an element counts.
    differences = torch.arange(size)[:, None] ^ torch.arange(size)
    inverse = torch.eye(size) - torch.where(differences == 1, below, 0)
    for bit in range(1, size.bit_length() - 1):
        corners = torch.where(differences >> bit == 1, below, 0)
        inverse = inverse - inverse.bmm(corners).bmm(inverse)
    return inverse


def _states_at_starts(first: Tensor, factors: Tensor, terms: Tensor, most_chunks: int) -> Tensor:
    """A chunk takes S to `factors @ S + terms`. Each round composes twice as many such steps."""
    heads, batch = first.shape[0], terms.shape[0]
    times: Any = torch.mul if factors.shape[-1] == 1 else torch.bmm

    def earlier(x: Tensor, chunks: int) -> Tensor:
        return functional.pad(x, (0, 0, 0, 0, chunks * heads, 0))[:batch]

    states, factors = torch.cat([first, terms])[:batch], earlier(factors, 1)
    for level in range((most_chunks - 1).bit_length()):
        if level > 0:
            factors = times(factors, earlier(factors, 1 << (level - 1)))
        states = states + times(factors, earlier(states, 1 << level))
    return states
