"""Compiles a tokenizer's splitting pattern to a DFA, so that the phone needs no regex engine.

The pattern becomes an NFA whose branches are ordered. A state of the DFA is the list of nodes that
a backtracking engine would try, in that order, so the DFA ends its match where such an engine does.
A state moves only once it has seen the next character, which gives a lookahead of one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from vkc._error import Error
from vkc._schemas import table
from vkc.recipes._chat import unicode
from vkc.recipes._chat.maps import as_map
from vkc.recipes._chat.unicode import CharacterSet

_MAX_STATES = 1 << 15
_MAX_REPEATS = 1024
_ESCAPE = re.compile(r"\\([pP]\{[^}]+\}|x\{\w+\}|x\w\w|u\w{4}|[sSdDwWhHrntfv]|[^A-Za-z0-9])")
_QUANTIFIER = re.compile(r"[?*+]|\{(\d+)(,(\d*))?\}")
_PLAIN_ESCAPES = {r"\r": "\r", r"\n": "\n", r"\t": "\t"}


@dataclass(eq=False)
class _Node:
    """It takes a character, or peeks at one, or else only leads on. The end leads nowhere."""

    successors: list["_Node"] = field(default_factory=list)
    # These index the pattern's sets of characters.
    takes: int | None = None
    peeks: int | None = None
    wants: bool = True


# Makes the nodes for a part of the pattern, given the node that follows it.
_Part = Callable[[_Node], _Node]


def _repeat(part: _Part, least: int, most: int | None) -> _Part:
    def build(end: _Node) -> _Node:
        node = end
        if most is None:
            node = _Node()
            node.successors = [part(node), end]
        for _ in range((most or least) - least):
            node = _Node([part(node), end])
        for _ in range(least):
            node = part(node)
        return node

    return build


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0
        self.atoms: dict[str, int] = {}
        self.sets: list[CharacterSet] = []

    def refuse(self, what: str) -> NoReturn:
        raise Error(f"its pattern {self.pattern!r} has {what}")

    def parse(self) -> _Node:
        whole = self._alternatives(ignores_case=False)
        if self.at < len(self.pattern):
            self.refuse("a stray ')'")
        return whole(_Node())

    def _skip(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def _alternatives(self, ignores_case: bool) -> _Part:
        branches: list[list[_Part]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self._skip("|"):
                branches.append([])
            else:
                branches[-1].append(self._quantified(self._term(ignores_case)))

        def sequence(parts: list[_Part], node: _Node) -> _Node:
            for part in reversed(parts):
                node = part(node)
            return node

        return lambda end: _Node([sequence(parts, end) for parts in branches])

    def _term(self, ignores_case: bool) -> _Part:
        start = self.at
        if self._skip("(?!") or self._skip("(?="):
            wants, peeks = self.pattern[start + 2] == "=", self._atom(ignores_case)
            if not self._skip(")"):
                self.refuse("a lookahead of more than one character")
            return lambda end: _Node([end], peeks=peeks, wants=wants)
        if not self._skip("("):
            takes = self._atom(ignores_case)
            return lambda end: _Node([end], takes=takes)
        ignores_case |= self._skip("?i:")
        self._skip("?:")
        group = self._alternatives(ignores_case)
        source = self.pattern[start : self.at].lower()
        if ignores_case and any(fold in source for fold in unicode.long_case_folds()):
            self.refuse("letters that one character matches when case is ignored")
        if not self._skip(")"):
            self.refuse("no closing ')'")
        return group

    def _quantified(self, part: _Part) -> _Part:
        found = _QUANTIFIER.match(self.pattern, self.at)
        if not found:
            return part
        self.at = found.end()
        if found[1] is None:
            return _repeat(part, int(found[0] == "+"), 1 if found[0] == "?" else None)
        least = int(found[1])
        most = least if found[2] is None else int(found[3]) if found[3] else None
        if not least <= (least if most is None else most) <= _MAX_REPEATS:
            self.refuse(f"the repetition {found[0]}")
        return _repeat(part, least, most)

    def _atom(self, ignores_case: bool) -> int:
        """Reads an expression for one character."""
        start = self.at
        if self._skip("["):
            self._skip_class()
        elif escape := _ESCAPE.match(self.pattern, start):
            self.at = escape.end()
        elif self.pattern[start : start + 1] in "\\^$?*+{()":
            self.refuse(f"{self.pattern[start : start + 2]!r} at index {start}")
        else:
            self.at += 1
        atom = self.pattern[start : self.at]
        atom = _PLAIN_ESCAPES.get(atom, atom)
        if ignores_case and (len(atom) > 1 or atom.isalpha()):
            atom = f"(?i:{atom})"
        if atom not in self.atoms:
            self.atoms[atom] = len(self.sets)
            is_literal = len(atom) == 1 and atom != "."
            self.sets.append(unicode.set_of(atom) if is_literal else unicode.matches_of(atom))
        return self.atoms[atom]

    def _skip_class(self) -> None:
        self._skip("^")
        self._skip("]")
        while not self._skip("]"):
            if self.at >= len(self.pattern):
                self.refuse("no closing ']'")
            if self._skip("["):
                self._skip_class()
            else:
                self.at += 2 if self.pattern[self.at] == "\\" else 1


def _classes_of(sets: list[CharacterSet]) -> tuple[dict[int, int], list[tuple[bool, ...]]]:
    """The class of each range by its last character, and for each class, the sets that hold it."""
    members = np.stack(sets)
    lasts = [*np.flatnonzero((members[:, 1:] != members[:, :-1]).any(0)), unicode.CODE_POINTS - 1]
    numbers: dict[tuple[bool, ...], int] = {}
    ranges = {
        int(last): numbers.setdefault(tuple(members[:, last].tolist()), len(numbers) + 1)
        for last in lasts
    }
    return ranges, [(False,) * len(sets), *numbers]


def _move(state: tuple[_Node, ...], is_in: tuple[bool, ...]) -> tuple[tuple[_Node, ...], bool]:
    """The state after a character, and whether a match ends before it."""
    following: dict[_Node, None] = {}
    seen, to_try = set(), list(reversed(state))
    while to_try:
        node = to_try.pop()
        if node in seen:
            continue
        seen.add(node)
        if not node.successors:
            # What is left to try could only give a match that ranks below this one.
            return tuple(following), True
        if node.takes is not None:
            if is_in[node.takes]:
                following[node.successors[0]] = None
        elif node.peeks is None or is_in[node.peeks] == node.wants:
            to_try += reversed(node.successors)
    return tuple(following), False


def _split_table(start: _Node, sets: list[CharacterSet], drops_gaps: bool) -> Any:
    ranges, classes = _classes_of(sets)
    states: list[tuple[_Node, ...]] = [(), (start,)]
    numbers = {state: number for number, state in enumerate(states)}
    transitions = []
    for state in states:
        for is_in in classes:
            following, matches = _move(state, is_in)
            if matches and state == (start,):
                raise Error("one of its patterns can match no characters")
            if numbers.setdefault(following, len(states)) == len(states):
                states.append(following)
            transitions.append(2 * numbers[following] + matches)
        if len(states) > _MAX_STATES:
            raise Error(f"one of its patterns needs over {_MAX_STATES} states")
    return table(
        "Split",
        classes=as_map(ranges),
        classCount=len(classes),
        transitions=np.array(transitions, np.uint16),
        dropsGaps=drops_gaps,
    )


def split_by_pattern(pattern: str, drops_gaps: bool = False) -> Any:
    parser = _Parser(pattern)
    start = parser.parse()
    return _split_table(_Node([start]), parser.sets or [unicode.set_of("")], drops_gaps)


def split_by_set(characters: CharacterSet, in_runs: bool) -> Any:
    part = _repeat(lambda end: _Node([end], takes=0), 1, None if in_runs else 1)
    return _split_table(part(_Node()), [characters], drops_gaps=False)
