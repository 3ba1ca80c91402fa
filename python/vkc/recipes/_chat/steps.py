"""What a tokenizer does to text before byte-pair encoding, as the steps of schema/chat.fbs."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from vkc._error import Error
from vkc._schemas import schemas, table
from vkc.recipes._chat import unicode
from vkc.recipes._chat.pattern import split_by_pattern, split_by_set

# The pattern that is built into the pre-tokenizer ByteLevel, which is GPT-2's.
_BYTE_LEVEL = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def parts_of(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normalizer, a pre-tokenizer or a decoder of tokenizer.json, with sequences flattened."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    [members] = (value for value in component.values() if isinstance(value, list))
    return [part for member in members for part in parts_of(member)]


def steps_of(backend: Any, description: dict[str, Any], controls: Collection[int]) -> list[Any]:
    normalizers = [_normalizer(part) for part in parts_of(description["normalizer"])]
    raw, normalized = [], []
    for token in description["added_tokens"]:
        # Only before the text is normalised is it known which of it is the template's.
        if token["id"] in controls or not token["normalized"]:
            raw.append(token)
        else:
            normalize = backend.normalizer.normalize_str if backend.normalizer else str
            normalized.append(token | {"content": normalize(token["content"])})
    actions = [*_finder(raw, controls), *normalizers, *_finder(normalized, controls)]
    for part in parts_of(description["pre_tokenizer"]):
        has_spaces = not any(_kind_of(action) == "ReplaceSpaces" for action in actions)
        # Gemma splits at spaces when it has replaced them all.
        if has_spaces or part.get("pattern") != {"String": " "} or part.get("invert"):
            actions += _pre_tokenizer(part)
    kinds = schemas().Action
    return [table("Step", actionType=getattr(kinds, _kind_of(x)), action=x) for x in actions]


def _kind_of(action: Any) -> str:
    return type(action).__name__.removesuffix("T")


def _finder(tokens: list[dict[str, Any]], controls: Collection[int]) -> Iterator[Any]:
    def added(token: dict[str, Any]) -> Any:
        if token["single_word"]:
            raise Error(f"its token {token['content']!r} counts only as a whole word")
        # Python alone takes the separators U+001C to U+001F for white space.
        spaces = re.sub("[\x1c-\x1f]", "", unicode.white_space())
        return table(
            "AddedToken",
            text=token["content"],
            token=token["id"],
            isControl=token["id"] in controls,
            eatsBefore=spaces if token["lstrip"] else None,
            eatsAfter=spaces if token["rstrip"] else None,
        )

    if tokens:
        ordered = sorted(tokens, key=lambda token: token["content"])
        yield table("FindTokens", tokens=[added(token) for token in ordered])


def _normalizer(part: dict[str, Any]) -> Any:
    if part["type"] in ("NFC", "NFKC"):
        return unicode.normal_form(part["type"])
    if part["type"] == "Prepend":
        return table("Prepend", text=part["prepend"])
    if part["type"] == "Replace" and part["pattern"] == {"String": " "}:
        return table("ReplaceSpaces", text=part["content"])
    raise Error(f"it has the normalizer {part['type']}")


def _pre_tokenizer(part: dict[str, Any]) -> Iterator[Any]:
    if part["type"] == "ByteLevel":
        if part["add_prefix_space"]:
            yield table("Prepend", text=" ", unlessPresent=True)
        if part["use_regex"]:
            yield split_by_pattern(_BYTE_LEVEL)
    elif part["type"] == "Digits":
        yield split_by_set(unicode.digits(), in_runs=not part["individual_digits"])
    elif part["type"] == "Metaspace":
        space, scheme = part["replacement"], part["prepend_scheme"]
        yield table("ReplaceSpaces", text=space)
        if scheme != "never":
            yield table("Prepend", text=space, unlessPresent=True, onlyAtStart=scheme == "first")
        if part["split"]:
            yield split_by_pattern(f"{re.escape(space)}[^{re.escape(space)}]*")
    elif part["type"] == "Split":
        drops_gaps = part["behavior"] == "Removed" and part["invert"]
        if part["behavior"] != "Isolated" and not drops_gaps:
            raise Error(f"it has a Split whose behaviour is {part['behavior']}")
        [(kind, text)] = part["pattern"].items()
        yield split_by_pattern(text if kind == "Regex" else re.escape(text), drops_gaps)
    else:
        raise Error(f"it has the pre-tokenizer {part['type']}")
