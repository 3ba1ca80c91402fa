"""Answers the questions about sizes that come up while PyTorch traces, and keeps the guards.

Whenever code needs the truth of a symbolic comparison, PyTorch answers from the example, and from
then on assumes that answer. Most such questions come from its own reasoning about strides, which
mean nothing to vkc; and it takes every size to be 2 or more without a word. So vkc answers in its
place, and tells by the call stack whether the result depends on the answer.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from vkc._exporter import formulas, names
from vkc._exporter.asker import Asker, is_about_layout
from vkc._exporter.guards import Cause, Guard, examples_of
from vkc._exporter.shape_rules import views_as_requested

# PyTorch's functions that have no one path that is right for every size.
_NEEDS_THE_TRUTH = re.compile(r"select|slice_forward|slice_index|narrow")
# The methods of SymNode that sympy may settle by taking sizes to be positive.
_SETTLED = {
    "eq": sympy.Eq,
    "ne": sympy.Ne,
    "lt": sympy.Lt,
    "le": sympy.Le,
    "gt": sympy.Gt,
    "ge": sympy.Ge,
    "sym_min": sympy.Min,
    "sym_max": sympy.Max,
}


class Watcher:
    """Stands in for one shape environment."""

    def __init__(self, environment: ShapeEnv) -> None:
        self.environment = environment
        self.guards: list[Guard] = []
        # The conditions that held for the example, and on which nothing depends.
        self.harmless: set[sympy.Basic] = set()
        # The guards of an earlier trace, which a program checks at its start.
        self.inherited: list[sympy.Basic] = []
        # Sizes at which to take the model's branches, in place of the example's.
        self.pretended: Mapping[sympy.Symbol, sympy.Expr] = {}
        self._evaluate = environment.evaluate_expr
        self._proofs: dict[sympy.Basic, bool] = {}

    @property
    def ranges(self) -> formulas.Ranges:
        return self.environment.var_to_range

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(self.environment, "evaluate_expr", self._answer))
            stack.enter_context(views_as_requested())
            for name in _SETTLED:
                stack.enter_context(mock.patch.object(SymNode, name, self._watched(name)))
            for name in ("add", "sub", "int_floordiv"):
                stack.enter_context(mock.patch.object(SymNode, name, self._shortening(name)))
            yield

    def final_guards(self) -> list[Guard]:
        """In terms of the symbols that are left, once PyTorch has merged those that are equal."""
        replace = self.environment.replace
        guards = dict.fromkeys(self.guards)
        return [guard._replace(condition=replace(guard.condition)) for guard in guards]

    def guards_of_users_trace(self) -> list[Guard]:
        """What PyTorch recorded with no Watcher, but for what has come up again as harmless."""
        if not self.environment.guards:
            # A .pt2 file has its guards only as code, with no source lines.
            kept = (each for each in self.inherited if not self._was_harmless(each))
            return [Guard(condition, Cause.OPERATOR, "") for condition in kept]
        guards = []
        for recorded in self.environment.guards:
            asker, condition = recorded.sloc.framework_loc, self.environment.replace(recorded.expr)
            file, function = getattr(asker, "filename", ""), getattr(asker, "name", "")
            if file and names.is_users_file(file):
                line = names.file_and_line(file, asker.lineno)
                guards.append(Guard(condition, Cause.BRANCH, line))
                continue
            # With strict=True, Dynamo takes the model's branches in its place.
            if file.startswith(tuple(torch._dynamo.__path__)) and function == "evaluate_expr":
                place = re.search(r"([^/\\ ]+:\d+) in ", recorded.sloc.maybe_user_loc or "")
                guards.append(Guard(condition, Cause.BRANCH, place[1] if place else ""))
                continue
            is_pytorchs = file and not file.startswith(tuple(torch._decomp.__path__))
            is_general = isinstance(condition, sympy.Ne) or self._excludes_one_element(condition)
            is_harmless = self._was_harmless(condition) or is_about_layout(function)
            if not is_harmless and not (is_pytorchs and is_general):
                guards.append(Guard(condition, Cause.OPERATOR, ""))
        return guards

    def _was_harmless(self, recorded: sympy.Basic) -> bool:
        """A condition of PyTorch's own trace may have come up here with its sizes shortened."""
        sides = recorded.args if recorded.is_Relational else ()
        short = {side: formulas.shortened(side, self.ranges) for side in sides if side.is_integer}
        return recorded in self.harmless or recorded.xreplace(short) in self.harmless

    def _excludes_one_element(self, condition: sympy.Basic) -> bool:
        size = formulas.size_above_one(condition)
        return size is not None and self._always(size >= 0)

    def _always(self, condition: sympy.Basic) -> bool:
        if condition not in self._proofs:
            self._proofs[condition] = formulas.always(condition, self.ranges)
        return self._proofs[condition]

    def _answer(
        self,
        question: sympy.Basic,
        hint: Any = None,
        fx_node: Any = None,
        size_oblivious: bool = False,
        fallback_value: bool | None = None,
        **options: Any,
    ) -> Any:
        """ShapeEnv.evaluate_expr. `fallback_value` is an answer that is safe for every size."""

        def ask_pytorch() -> Any:
            return self._evaluate(
                question, hint, fx_node, size_oblivious, fallback_value, **options
            )

        if question.is_Atom and not question.is_Symbol:
            return question
        is_boolean = question.is_Boolean or question.is_Relational
        if not is_boolean or free_unbacked_symbols(question):
            return self._taking_its_guards(ask_pytorch, Asker())
        if hint is None:
            hint = question.xreplace(examples_of(self.environment))
        if ShapeEnv._suppress_guards_tls():
            return sympy.sympify(bool(hint))

        asker = Asker()
        answer = bool(hint)
        if asker.is_model and self.pretended:
            answer = bool(question.xreplace(self.pretended))
        condition = question if answer else sympy.Not(question)

        if asker.is_inherited:
            self.inherited.append(asker.as_written(condition))
        elif asker.cause != Cause.BRANCH and asker.is_about_layout():
            self.harmless.add(condition)
        elif asker.cause != Cause.OPERATOR or not self._always(condition):
            general = self._general_answer(question, answer, fallback_value, asker)
            if general is not None:
                self.harmless.add(condition)
                return sympy.sympify(general)
            self.guards.append(Guard(condition, asker.cause, asker.line()))
            if answer == bool(hint) and self._is_news_to_pytorch(condition, asker):
                self._taking_its_guards(ask_pytorch, None)
        return sympy.sympify(answer)

    def _general_answer(
        self, question: sympy.Basic, truth: bool, fallback: bool | None, asker: Asker
    ) -> bool | None:
        """The answer that sends an operator down the path that is right for every size."""
        if asker.cause != Cause.OPERATOR or _NEEDS_THE_TRUTH.search(asker.function):
            return None
        # The rank must be the example's. `squeeze_guards` says for which sizes that is right.
        if asker.function == "squeeze" and not asker.is_decomposition():
            return truth
        # A size may owe its upper bound to the truth, as when it slices a table.
        if fallback is truth or (
            fallback is not None and formulas.is_bounded(question, self.ranges)
        ):
            return fallback
        if asker.is_decomposition():
            return None
        if isinstance(question, sympy.Ne if truth else sympy.Eq):
            # What is done for two sizes that differ is right for equal ones too.
            return truth
        # PyTorch itself would have taken this for granted.
        above_one = formulas.at_least(2, self.ranges)
        if formulas.always(question if truth else sympy.Not(question), above_one):
            return truth
        for answer, condition in [(True, question), (False, sympy.Not(question))]:
            if self._excludes_one_element(condition):
                return answer
        return None

    def _is_news_to_pytorch(self, condition: sympy.Basic, asker: Asker) -> bool:
        """It merges equal sizes, and narrows their bounds, by what it is told."""
        narrows = asker.cause == Cause.REQUIREMENT or not formulas.is_bounded(
            condition, self.ranges
        )
        return (narrows or isinstance(condition, sympy.Eq)) and not self._always(condition)

    def _taking_its_guards(self, ask_pytorch: Callable[[], Any], asker: Asker | None) -> Any:
        """Leaves PyTorch no new guard, as it refuses to export with one that it cannot prove."""
        recorded = self.environment.guards
        count = len(recorded)
        answer = ask_pytorch()
        if asker is not None:
            self.guards += [Guard(new.expr, asker.cause, asker.line()) for new in recorded[count:]]
        del recorded[count:]
        return answer

    def _shortening(self, name: str) -> Any:
        method = getattr(SymNode, name)
        shortened = functools.cache(lambda size: formulas.shortened(size, self.ranges))

        def shortening(left: SymNode, right: SymNode) -> SymNode:
            result = method(left, right)
            if result.is_int():
                result._expr = shortened(result._expr)
            return result

        return shortening

    def _watched(self, name: str) -> Any:
        """Sympy settles `n > 0` before there is a question to ask, though a size may be 0."""
        method = getattr(SymNode, name)

        def watched(left: SymNode, right: SymNode) -> SymNode:
            result = method(left, right)
            a, b, outcome = left.expr, right.expr, result.expr
            if self.pretended and outcome.is_Relational and (asker := Asker()).is_model:
                # A plain bool, as `n > 1 and flag` passes it on to where no symbol may go.
                truth = outcome.xreplace(self.pretended)
                if truth == (not result.hint):
                    condition = outcome if truth else sympy.Not(outcome)
                    self.guards.append(Guard(condition, Cause.BRANCH, asker.line()))
                    return left.wrap_bool(bool(truth))
            elif outcome in (a, b, sympy.true, sympy.false) and (asker := Asker()).is_model:
                symbols = sympy.Tuple(a, b).free_symbols
                for symbol in sorted(symbols, key=str):
                    if symbol.is_positive:
                        self._guard_zero(symbol, _SETTLED[name], a, b, outcome, asker)
            return result

        return watched

    def _guard_zero(
        self, symbol: sympy.Symbol, function: Any, a: Any, b: Any, outcome: Any, asker: Asker
    ) -> None:
        try:
            a, b, outcome = (each.xreplace({symbol: sympy.S.Zero}) for each in (a, b, outcome))
            is_the_same = function(a, b) == outcome
        except (ArithmeticError, TypeError):
            is_the_same = False
        if not is_the_same:
            self.guards.append(Guard(formulas.opaque(symbol) >= 1, Cause.BRANCH, asker.line()))
