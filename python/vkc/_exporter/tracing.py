"""Runs torch.export on a module, and finds the sizes for which the graph is right."""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import sympy
import torch
from torch import nn
from torch._export.non_strict_utils import _flatten_dynamic_shapes
from torch.export import AdditionalInputs, Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _combine_args
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._sympy.value_ranges import ValueRanges

from vkc._error import Error
from vkc._exporter import formulas
from vkc._exporter.assertions import checking_assertions
from vkc._exporter.decompose import decompose
from vkc._exporter.failures import explain
from vkc._exporter.guards import (
    Cause,
    Guard,
    attach_guards,
    examples_of,
    guards_of,
    shape_environment,
)
from vkc._exporter.recurrent import keeping_layers_whole
from vkc._exporter.same_graph import agree_at_one, is_same_code
from vkc._exporter.shape_rules import slices_without_guards
from vkc._exporter.side_effects import SideEffects, following_data
from vkc._exporter.suppression import tracing_nms
from vkc._exporter.watcher import Watcher

# Enough for each combination of three sizes being 1. Any further one is refused.
_MAX_RETRACES = 7


def trace(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    if isinstance(dynamic_shapes, AdditionalInputs | ShapesCollection):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)

    def run(pretended: Mapping[sympy.Symbol, sympy.Expr]) -> _Trace:
        return _Trace(module, args, kwargs, dynamic_shapes, pretended)

    first = run({})
    first.side_effects.report(first.program)
    if first.watcher is None:
        return first.program

    # A model may treat size 1 apart, as by leaving out a causal mask, and yet compute the same.
    alike = [first.guards]
    for ones in itertools.islice(first.ways_to_branch_at_one(), _MAX_RETRACES):
        with contextlib.suppress(Error), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            other = run(first.example_with(ones))
            if is_same_code(first.program, other.program):
                alike.append(other.guards)
            elif agree_at_one(first.decomposed, other.decomposed, ones):
                only_there = [Guard(sympy.Eq(size, 1), Cause.BRANCH, "") for size in ones]
                alike.append(guards_of(other.decomposed) + only_there)
    attach_guards(first.program, _any_of(alike))
    return first.program


class _Trace:
    def __init__(
        self,
        module: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic_shapes: Any,
        pretended: Mapping[sympy.Symbol, sympy.Expr],
    ) -> None:
        self.watcher: Watcher | None = None
        self.side_effects = SideEffects(module)

        def start(_module: nn.Module, fake_args: Any, fake_kwargs: Any) -> None:
            self.side_effects.before()
            stack.enter_context(following_data())
            stack.enter_context(checking_assertions())
            stack.enter_context(keeping_layers_whole())
            stack.enter_context(tracing_nms())
            inputs = _combine_args(module, fake_args, fake_kwargs)
            environment = shape_environment(pytree.tree_leaves(inputs))
            if environment is not None and self.watcher is None:
                _declare_sizes(environment, inputs, dynamic_shapes)
                self.watcher = Watcher(environment)
                self.watcher.pretended = pretended
                stack.enter_context(self.watcher.watching())
                stack.enter_context(slices_without_guards())

        try:
            with contextlib.ExitStack() as stack, torch.no_grad():
                stack.enter_context(
                    module.register_forward_pre_hook(start, prepend=True, with_kwargs=True)
                )
                stack.enter_context(
                    module.register_forward_hook(lambda _m, _x, y: self.side_effects.after(y))
                )
                # PyTorch would print the whole graph before it fails on a branch.
                stack.enter_context(mock.patch("torch.export._trace.print", create=True))
                self.program = torch.export.export(
                    module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
                )
        except Error:
            raise
        except Exception as error:
            reason = explain(error, self.watcher.guards if self.watcher else [])
            raise Error(f"torch.export cannot capture {type(module).__name__}:{reason}") from error
        self.guards: list[Guard] = self.watcher.final_guards() if self.watcher else []
        # A GraphModule is traced without its hooks, and so has only PyTorch's guards.
        if self.watcher:
            attach_guards(self.program, self.guards)

    @functools.cached_property
    def decomposed(self) -> ExportedProgram:
        return decompose(self.program, {})

    def ways_to_branch_at_one(self) -> Iterator[Sequence[sympy.Expr]]:
        """Each set of sizes that sends the model down another branch when they are 1.

        A size may be derived from an input's, as a length is after strided layers.
        """
        assert self.watcher is not None
        ranges = self.watcher.ranges
        branches, sizes = [], set()
        for condition, cause, _ in self.guards:
            if cause == Cause.BRANCH and not formulas.always(condition, ranges):
                if formulas.always(condition, formulas.at_least(2, ranges)):
                    sizes |= condition.free_symbols
                elif (size := formulas.size_above_one(condition)) is not None:
                    sizes.add(size)
                branches.append(condition)
        for count in range(1, len(sizes) + 1):
            for ones in itertools.combinations(sorted(sizes, key=str), count):
                point = self.example_with(ones)
                are_ones = all(size.xreplace(point) == 1 for size in ones)
                if are_ones and any(each.xreplace(point) is sympy.false for each in branches):
                    yield ones

    def example_with(self, ones: Sequence[sympy.Expr]) -> dict[sympy.Symbol, sympy.Expr]:
        """The example's sizes, but with the least values of those from which `ones` follow."""
        assert self.watcher is not None
        environment = self.watcher.environment
        examples = examples_of(environment)
        symbols = sympy.Tuple(*ones).free_symbols & examples.keys()
        least = {symbol: sympy.Max(self.watcher.ranges[symbol].lower, 1) for symbol in symbols}
        sizes = examples | least
        return {symbol: environment.replace(symbol).xreplace(sizes) for symbol in examples}


def _declare_sizes(environment: ShapeEnv, inputs: Any, dynamic_shapes: Any) -> None:
    """Applies `dynamic_shapes` at the start. PyTorch would do so at the end, and until then take
    each size to be 2 or more and unrelated to the others, which makes its formulas long."""

    def bound(symbol: sympy.Expr, dim: Any) -> None:
        high = environment.var_to_range[symbol].upper if dim.max is None else dim.max
        environment.var_to_range[symbol] = ValueRanges(max(dim.min or 0, 1), high)

    if not isinstance(dynamic_shapes, dict):
        inputs = type(dynamic_shapes)(inputs.values())
    specs = _flatten_dynamic_shapes(inputs, dynamic_shapes)
    sizes = [
        (value.shape[axis].node.expr, dim)
        for value, spec in zip(pytree.tree_leaves(inputs), specs, strict=True)
        if isinstance(value, torch.Tensor) and spec is not None
        for axis, dim in (spec.items() if isinstance(spec, dict) else enumerate(spec))
        if sympy.sympify(value.shape[axis]).is_Symbol
    ]
    # A root such as the `half` of `2 * half` has a symbol even if no input has its size.
    named: dict[str, Any] = dict(environment.source_to_var)
    for symbol, dim in sizes:
        bound(symbol, dim)
        if type(dim) is Dim:
            named.setdefault(dim.__name__, symbol)
    for symbol, dim in sizes:
        root: Any = getattr(dim, "root", dim)
        if isinstance(dim, Dim) and (same := named.get(root.__name__, symbol)) != symbol:
            bound(same, root)
            formula = same if root is dim else dim.fn(same)
            if formula.xreplace(examples_of(environment)) == examples_of(environment)[symbol]:
                environment._set_replacement(symbol, formula, "dynamic_shapes")
    environment._update_version_counter()


def _any_of(traces: list[list[Guard]]) -> list[Guard]:
    """Guards that hold where all those of at least one trace do. They have the first's lines."""
    conditions = [{guard.condition for guard in guards} for guards in traces]
    common = set.intersection(*conditions)
    others = [sympy.And(*(each - common)) for each in conditions[1:]]
    return [
        guard
        if guard.condition in common
        else guard._replace(condition=sympy.Or(guard.condition, *others))
        for guard in traces[0]
    ]
