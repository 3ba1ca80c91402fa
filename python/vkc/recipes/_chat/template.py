"""Resolves a Jinja chat template into the fixed text between messages, so the phone needs no Jinja.

The template is rendered for conversations whose messages are markers. What lies between two markers
is the joint between their roles. More renderings show what it strips or cuts from a message.
"""

import itertools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2

from vkc._error import Error
from vkc._schemas import schemas, table
from vkc.recipes._chat import unicode

Roles = tuple[str, ...]
Pair = tuple[str, str]

_TURNS = ("user", "assistant", "user", "assistant", "user", "assistant", "user")
_REQUIRED = [_TURNS[:count] for count in (1, 3, 5, 7)]
_WITH_SYSTEM = [("system", *roles) for roles in _REQUIRED]
_WITH_REPEATS = [("user", "user"), ("user", "assistant", "user", "user", "assistant", "user")]
# Stands on both sides of a format for strftime.
_DATE = "\ue000"
_MARKER = re.compile(r"Message\d+Of[a-z]+End")


def _markers(roles: Roles) -> list[str]:
    return [f"Message{index}Of{role}End" for index, role in enumerate(roles)]


def _pairs(roles: Roles) -> list[Pair]:
    return list(itertools.pairwise(("start", *roles, "reply")))


def _role(name: str) -> int:
    return getattr(schemas().Role, name.capitalize())


def _joint(pair: Pair, text: str, **eaten: str) -> Any:
    before, after = map(_role, pair)
    return table("Joint", before=before, after=after, parts=text.split(_DATE), **eaten)


def render(tokenizer: Any, roles: Roles, texts: Sequence[str], options: Mapping[str, Any]) -> str:
    if not tokenizer.chat_template:
        return _start_of_text(tokenizer) + texts[-1]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    try:
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, **options
        )
    except Exception as error:
        raise Error(f"it fails on messages of the {', '.join(roles)}: {error}") from error


def _start_of_text(tokenizer: Any) -> str:
    """What the tokenizer puts before any text, such as "<s>"."""
    tokens, own = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
    return "".join(tokenizer.convert_ids_to_tokens(tokens[: tokens.index(own[0])] if own else []))


class Template:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._options = {"strftime_now": lambda form: _DATE + form + _DATE, **options}
        self.joints: dict[Pair, str] = {}
        # The shapes of conversation that the joints are known to reproduce.
        self.conversations: list[Roles] = []
        self._learn(_REQUIRED if tokenizer.chat_template else _REQUIRED[:1])
        if not tokenizer.chat_template:
            return
        try:
            self._learn(_WITH_SYSTEM)
        except Error as error:
            warnings.warn(f"the chat will refuse system messages: {error}", stacklevel=2)
        try:
            self._learn(_WITH_REPEATS)
        except Error:
            # Many templates insist that the roles take turns.
            return

    def as_table(self, controls: Iterable[str]) -> Any:
        """`controls` are the texts of the control tokens, which a message cannot hold."""
        cuts, switches = self._find_special_phrases(controls)
        return table(
            "Template",
            joints=[
                _joint(pair, text, **self._eaten_by(pair)) for pair, text in self.joints.items()
            ],
            cuts=cuts,
            systemSwitches=switches,
            continuesText=not self._tokenizer.chat_template,
        )

    def _learn(self, conversations: list[Roles]) -> None:
        """Adds the joints of them all, or fails and adds none."""
        joints = dict(self.joints)
        for roles in conversations:
            text = render(self._tokenizer, roles, _markers(roles), self._options)
            if _MARKER.findall(text) != _markers(roles):
                raise Error("the template drops, repeats, reorders or rewrites messages")
            for pair, joint in zip(_pairs(roles), _MARKER.split(text), strict=True):
                if joints.setdefault(pair, joint) != joint:
                    raise Error(
                        f"between the {pair[0]} and the {pair[1]} the template writes "
                        f"{joints[pair]!r} in one place and {joint!r} in another"
                    )
        self.joints = joints
        self.conversations += conversations

    def _kept(self, roles: Roles, index: int, text: str) -> str | None:
        """What the template makes of one message's text. None if it changes anything else."""
        texts = _markers(roles)
        joints = [self.joints[pair] for pair in _pairs(roles)]
        plain = "".join(joint + x for joint, x in zip(joints, [*texts, ""], strict=True))
        before, after = plain.split(texts[index])
        texts[index] = text
        whole = render(self._tokenizer, roles, texts, self._options)
        kept = whole[len(before) : len(whole) - len(after)]
        return kept if whole == before + kept + after else None

    def _stripped(self, roles: Roles, index: int, form: str) -> str:
        """The white space that vanishes where `form` has "{}"."""
        spaces = unicode.white_space()
        return "".join(x for x in spaces if self._kept(roles, index, form.replace("{}", x)) == "x")

    def _eaten_by(self, pair: Pair) -> dict[str, str]:
        roles = next(roles for roles in self.conversations if pair in _pairs(roles))
        index = _pairs(roles).index(pair)
        return {
            "eatsBefore": "" if pair[0] == "start" else self._stripped(roles, index - 1, "x{}"),
            "eatsAfter": "" if pair[1] == "reply" else self._stripped(roles, index, "{}x"),
        }

    def _find_special_phrases(self, controls: Iterable[str]) -> tuple[list[Any], list[str]]:
        """A template can only look in a message for text that it spells out somewhere."""
        if not self._tokenizer.chat_template:
            return [], []
        source = self._tokenizer.get_chat_template()
        tokens = jinja2.Environment().lex(source)
        literals = {_string_of(text) for _, kind, text in tokens if kind == "string"}
        texts = [text for text in controls if text in source]
        possible = (x for x in literals if x and not any(text in x for text in texts))
        # The short ones come first, since each explains the longer ones that hold it.
        phrases = sorted(possible, key=lambda phrase: (len(phrase), phrase))
        roles = max(self.conversations, key=lambda roles: len(set(roles)))
        cuts: list[Any] = []
        switches: list[str] = []
        for index, role in enumerate(roles):
            found: list[str] = []
            for phrase in phrases:
                text = f"y{phrase}x"
                if any(part in phrase for part in found) or self._kept(roles, index, text) == text:
                    continue
                found.append(phrase)
                if role == "system":
                    switches.append(phrase)
                else:
                    cuts.append(self._cut(roles, index, phrase))
        return cuts, switches

    def _cut(self, roles: Roles, index: int, phrase: str) -> Any:
        """Earlier reasoning is often cut from a reply, up to the phrase that ends it."""
        if roles[index] != "assistant" or self._kept(roles, index, f"z{phrase}y{phrase}x") != "x":
            raise Error(f"it acts on {phrase!r} in a message of the {roles[index]}'s")
        return table(
            "Cut",
            role=_role(roles[index]),
            marker=phrase,
            stripsStart=self._stripped(roles, index, f"y{phrase}{{}}x"),
            stripsEnd=self._stripped(roles, index, f"y{phrase}x{{}}"),
        )


def _string_of(literal: str) -> str:
    return jinja2.Environment().compile_expression(literal)()
