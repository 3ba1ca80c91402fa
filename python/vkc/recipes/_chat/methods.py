"""The methods of a chat bundle, which runtime-lite/chat/generator.cpp runs.

A step gives the likeliest tokens, and leaves their scores in the state. The samplers are methods of
their own that follow it, so a reply pays only for the one that it uses.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from vkc._exporter.capture import capture
from vkc._exporter.importance import MeasuredSamples
from vkc.recipes._causal_lm_methods import samples_of
from vkc.recipes._chat import sampler
from vkc.recipes._decoder import Decoder

_END = -1


class _Sequence(nn.Module):
    """A decoder that keeps the tokens that it has been fed, and what it made of the last `rows`."""

    # `_END` follows the last token.
    history: torch.Tensor
    # For each token of the history, where it first stands. The entries of others are out of date.
    first_places: torch.Tensor
    scores: torch.Tensor
    likeliest: torch.Tensor

    def __init__(self, decoder: Decoder, rows: int) -> None:
        super().__init__()
        self.decoder, self.training = decoder, decoder.training
        vocabulary = decoder.model.get_output_embeddings().weight.shape[0]
        self.register_buffer("history", torch.full([decoder.max_length + 1], _END).int())
        self.register_buffer("first_places", torch.zeros(vocabulary).int())
        self.register_buffer("scores", torch.zeros(rows, vocabulary))
        self.register_buffer("likeliest", torch.zeros(rows).int())

    def forward(
        self, tokens: torch.Tensor, start: Any, penalty: torch.Tensor, rows: int
    ) -> torch.Tensor:
        """The likeliest token after each of the last `rows`."""
        count, length = tokens.shape[1], self.decoder.max_length
        logits = self.decoder(tokens.long(), start, keep=rows)[0].float()
        self.history[torch.arange(count + 1) + start] = torch.cat(
            [tokens[0], tokens.new_full([1], _END)]
        )
        places = torch.where(self.history == tokens.mT, torch.arange(length + 1), length)
        self.first_places[tokens[0]] = places.amin(1).int()

        first = self.first_places.clamp(0, length)
        lasts = torch.arange(rows)[:, None] + (start + count - rows)
        is_repeat = (first <= lasts) & (self.history[first] == torch.arange(len(first)))
        scores = sampler.penalise(logits, is_repeat, penalty)
        likeliest = scores.argmax(1).int()
        self.scores[:rows] = scores
        self.likeliest[:rows] = likeliest
        return likeliest


class _Method(nn.Module):
    def __init__(self, sequence: _Sequence) -> None:
        super().__init__()
        self.sequence, self.training = sequence, sequence.training


class _Step(_Method):
    """Takes `steps` steps, each but the first on the likeliest token of the one before."""

    def __init__(self, sequence: _Sequence, rows: int = 1, steps: int = 1) -> None:
        super().__init__(sequence)
        self.rows, self.steps = rows, steps

    def forward(
        self, tokens: torch.Tensor, position: torch.Tensor, penalty: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        start = position.item()
        torch._check(start >= 0)
        torch._check(start <= self.sequence.decoder.max_length - self.steps)
        likeliest = []
        for step in range(self.steps):
            likeliest.append(self.sequence(tokens, start + step, penalty, self.rows))
            tokens = likeliest[-1][None]
        return {"likeliest": torch.cat(likeliest)}


class _DrawFromAll(_Method):
    def forward(self, settings: torch.Tensor, uniforms: torch.Tensor) -> dict[str, torch.Tensor]:
        rows, kept = uniforms.shape[0], self.sequence
        return {
            "drawn": sampler.draw_from_all(
                kept.scores[:rows], kept.likeliest[:rows], settings, uniforms
            )
        }


class _DrawFromTopK(_Method):
    def forward(
        self, settings: torch.Tensor, uniforms: torch.Tensor, top_k: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        scores = self.sequence.scores[: uniforms.shape[0]]
        return {"drawn": sampler.draw_from_top_k(scores, top_k, settings, uniforms)}


class _Recall(_Method):
    def forward(self) -> dict[str, torch.Tensor]:
        """The history, and the least position but 0 from which a step can go on."""
        decoder = self.sequence.decoder
        furthest = decoder.furthest
        earliest = torch.where(furthest <= decoder.kept_whole, 0, furthest - decoder.rewind)
        return {"history": self.sequence.history[:-1].clone(), "earliest": earliest}


def _inputs(tokens: torch.Tensor, position: Any = 0) -> tuple[torch.Tensor, ...]:
    return tokens.int(), torch.as_tensor(position).int(), torch.tensor([1.1])


def capture_methods(
    decoder: Decoder, draft_tokens: int, steps: int, texts: Iterable[Sequence[int]] | None
) -> tuple[dict[str, ExportedProgram], dict[str, list[Any]]]:
    """The methods by name, and the samples on which they are calibrated."""
    rows, prompt = draft_tokens + 1, decoder.example_prompt()
    sequence, samples = (
        _Sequence(decoder, rows),
        samples_of(decoder.model, texts, decoder.max_prompt),
    )
    length = {1: Dim("length", min=1, max=decoder.max_prompt)}
    methods = {
        "prefill": capture(_Step(sequence), _inputs(prompt), (length, None, None)),
        "decode": capture(_Step(sequence), _inputs(prompt[:, :1]), None),
    }
    calibration = {name: [_inputs(*sample) for sample in samples[name]] for name in methods}
    if steps > 1:
        methods["decode_greedily"] = capture(
            _Step(sequence, steps=steps), _inputs(prompt[:, :1]), None
        )
        calibration["decode_greedily"] = [
            _inputs(tokens[:, :1]) for tokens, _ in samples["prefill"]
        ]
    if draft_tokens:
        drafts = [_inputs(tokens.repeat(1, rows)[:, :rows]) for tokens, _ in samples["prefill"]]
        methods["verify"] = capture(
            _Step(sequence, rows), _inputs(prompt.repeat(1, rows)[:, :rows]), None
        )
        calibration["verify"] = drafts

    settings = torch.tensor([1.0, 0.9, 0.05])
    uniforms = torch.rand(rows, 2, 2, generator=torch.Generator().manual_seed(0))
    sizes = {0: Dim("rows", min=1, max=rows)} if rows > 1 else {}
    draws = {1: Dim("draws", min=1, max=sampler.MAX_DRAWS)}
    methods["draw_from_all"] = capture(
        _DrawFromAll(sequence), (settings, uniforms), (None, sizes | draws)
    )
    methods["draw_from_top_k"] = capture(
        _DrawFromTopK(sequence),
        (settings, uniforms[:, :1], torch.tensor(40).int()),
        (None, sizes, None),
    )
    methods["recall"] = capture(_Recall(sequence), (), None)
    return methods, MeasuredSamples(calibration, samples.meter)
