"""Measures what errors in each weight would cost, which tells `--bits` where to spend.

An error e in a linear layer's weight [n, k] moves its output n by e * x[k], and the loss by that
times a gradient g[n]. One backward pass from a random change of the model's outputs gives every g,
and the mean of (g[n] * x[k])^2 is kept as a product of a figure for n and one for k.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from vkc._exporter.graph import Graph, Importance
from vkc._exporter.samples import Sample
from vkc._exporter.states import stored_tensor

aten = torch.ops.aten

# Sums over fewer rows than this say little, and might give a sample away.
_LEAST_ROWS = 64
_SIGNIFICANT_BITS = 4
# The tokens of one backward pass, which holds a logit for each of them and of the vocabulary.
_WINDOW = 512

# The positions of the input and the weight among the arguments.
_LAYERS = {
    **dict.fromkeys((functional.linear, aten.linear.default), (0, 1)),
    **dict.fromkeys((torch.matmul, Tensor.matmul, aten.matmul.default, aten.mm.default), (0, 1)),
    **dict.fromkeys((torch.addmm, aten.addmm.default), (1, 2)),
    functional.embedding: (0, 1),
    aten.embedding.default: (1, 0),
}
_CASTS = (Tensor.float, Tensor.to, aten._to_copy.default)

# A weight's address and size, which its views and its tied twins share.
_Key = tuple[int, int]


def _key(tensor: Tensor) -> _Key:
    return tensor.data_ptr(), tensor.numel()


class _Sums:
    def __init__(self) -> None:
        self.rows = 0
        self.inputs = self.outputs = torch.zeros(())
        # Its outputs may stand for tokens, and their figures would tell which the samples had.
        self.hides_outputs = False

    def add_layer(self, x: Tensor, gradient: Tensor) -> None:
        squares, pulls = _squared_rows(x), _squared_rows(gradient)
        self._add(len(squares), pulls.sum(1) @ squares)
        self.outputs = self.outputs + squares.sum(1) @ pulls

    def add_lookup(self, gradient: Tensor) -> None:
        pulls = _squared_rows(gradient)
        self._add(len(pulls), pulls.sum(0))
        self.hides_outputs = True

    def _add(self, rows: int, inputs: Tensor) -> None:
        self.rows, self.inputs = self.rows + rows, self.inputs + inputs

    def importance(self, elements: int, passes: int) -> Importance | None:
        if self.rows < _LEAST_ROWS:
            return None
        count = elements // len(self.inputs)
        outputs = torch.ones(count) if self.hides_outputs else self.outputs / self.outputs.mean()
        figures = [_blurred(outputs), _blurred(self.inputs / (count * passes))]
        is_finite = all(each.isfinite().all() for each in figures)
        return Importance(*(each.numpy() for each in figures)) if is_finite else None


def _squared_rows(tensor: Tensor) -> Tensor:
    return tensor.detach().float().reshape(-1, tensor.shape[-1]).square()


def _blurred(figures: Tensor) -> Tensor:
    fractions, exponents = torch.frexp(figures.cpu())
    return torch.ldexp((fractions * 2**_SIGNIFICANT_BITS).round(), exponents - _SIGNIFICANT_BITS)


class Meter(TorchFunctionMode):
    """While it is entered, it watches the layers that read any of `weights`."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._sums = {
            _key(weight): _Sums()
            for weight in weights
            if type(weight) in (Tensor, torch.nn.Parameter)
            and weight.ndim == 2
            and weight.is_floating_point()
        }
        self._casts = WeakIdKeyDictionary()
        self._passes = 0
        self._last: _Sums | None = None
        # Added to each layer's result, so that a gradient reaches them all, and no weight.
        self._anchor = torch.zeros((), requires_grad=True)
        self._generator = torch.Generator().manual_seed(0)

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _CASTS and (sums := self._sums_of(args[0])):
            self._casts[result] = sums
        if func not in _LAYERS or len(args) <= max(_LAYERS[func]):
            return result
        x, weight = (args[position] for position in _LAYERS[func])
        if not (sums := self._sums_of(weight)) or not torch.is_grad_enabled():
            return result
        result = result + self._anchor
        if x.is_floating_point():
            self._last = sums
            result.register_hook(lambda gradient: sums.add_layer(x, gradient))
        else:
            result.register_hook(sums.add_lookup)
        return result

    def _sums_of(self, tensor: Tensor) -> _Sums | None:
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.ndim != 2:
            return None
        whole = tensor if tensor._base is None else tensor._base
        return self._casts.get(whole) or self._sums.get(_key(tensor))

    def measure(self, run: Callable[[], Any], probe: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`run` gives outputs. Of each, and of random signs, `probe` makes a gradient."""
        if not self._sums:
            return
        try:
            with torch.enable_grad(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                with self:
                    outputs = [x for x in run() if isinstance(x, Tensor) and x.requires_grad]
                probes = [probe(x.detach().float(), self._signs(x)).to(x.dtype) for x in outputs]
                if outputs and self._last is not None:
                    self._last.hides_outputs = True
                    torch.autograd.grad(outputs, self._anchor, probes, allow_unused=True)
        except Exception as error:
            self._sums, self._casts = {}, WeakIdKeyDictionary()
            warnings.warn(
                "PyTorch cannot run a calibration sample forwards and backwards, so --bits will "
                f"not know which weights matter most: {error}",
                stacklevel=2,
            )
        self._passes += 1

    def _signs(self, like: Tensor) -> Tensor:
        coins = torch.randint(2, like.shape, generator=self._generator, dtype=torch.int8)
        return (coins * 2 - 1).to(like.device)

    def annotate(self, graph: Graph) -> None:
        for weight in graph.weights:
            if sums := self._sums_of(weight.tensor):
                weight.importance = sums.importance(weight.tensor.numel(), self._passes)


class MeasuredSamples(dict[str, Any]):
    """A recipe's `calibration`, with what the recipe has measured in its own way."""

    def __init__(self, samples: Mapping[str, Any], meter: Meter) -> None:
        super().__init__(samples)
        self.meter = meter


def measure_language_model(model: Any, texts: Iterable[Tensor]) -> Meter:
    """The loss is the KL divergence of each token's prediction."""

    def probe(logits: Tensor, signs: Tensor) -> Tensor:
        """Its covariance is the Fisher information of the logits."""
        chances = logits.softmax(-1)
        pulls = chances.sqrt().mul_(signs)
        return pulls.sub_(chances.mul_(pulls.sum(-1, keepdim=True)))

    def predict(tokens: Tensor) -> list[Tensor]:
        return [model(input_ids=tokens, use_cache=False).logits]

    meter = Meter(model.parameters())
    window = min(_WINDOW, getattr(model.config, "max_position_embeddings", _WINDOW))
    for text in texts:
        for tokens in text.reshape(1, -1).split(window, 1):
            meter.measure(functools.partial(predict, tokens), probe)
    return meter


def measuring(
    graph: Graph, programs: Mapping[str, ExportedProgram], samples: Iterable[Sample]
) -> Iterator[Sample]:
    """Passes the samples on, and annotates the graph after the last.

    The loss is the square of each output's relative error. A model with state is left alone, since
    its outputs are not all that its weights affect.
    """
    meter = Meter([] if graph.states else (weight.tensor for weight in graph.weights))
    for sample in samples:
        yield sample
        program, given = programs[sample.method], iter(sample.inputs)
        arguments = [
            next(given)
            if spec.kind == InputKind.USER_INPUT
            else stored_tensor(program, spec.target)
            for spec in program.graph_signature.input_specs
        ]
        meter.measure(
            functools.partial(program.graph_module, *arguments),
            lambda output, signs: signs / output.nan_to_num(0, 0, 0).norm().clamp(min=1e-12),
        )
    meter.annotate(graph)
