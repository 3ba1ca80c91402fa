"""Facts of Unicode, as the `tokenizers` package sees them.

Its regular expressions, its digits and its normal forms each follow a version of Unicode of their
own, and none need be Python's. So they are found by asking the package about every character.
"""

import functools
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from vkc._schemas import table
from vkc.recipes._chat.maps import as_map, pair

CODE_POINTS = 0x110000
# A flag for each code point.
CharacterSet = NDArray[np.bool_]

# No later plane has a digit, a mark with a combining class, or anything that decomposes.
_END_OF_PLANE_2 = 0x30000
# U+0334 has the lowest combining class, and U+0345 the highest.
_FIRST_MARK, _LAST_MARK = "\u0334", "\u0345"


@functools.cache
def _all_characters(end: int = CODE_POINTS) -> str:
    codes = np.r_[:0xD800, 0xE000:end].astype("<u4")
    return codes.tobytes().decode("utf-32-le")


def set_of(characters: str) -> CharacterSet:
    members = np.zeros(CODE_POINTS, np.bool_)
    members[np.frombuffer(characters.encode("utf-32-le"), "<u4")] = True
    return members


@functools.cache
def matches_of(atom: str) -> CharacterSet:
    """`atom` is a regular expression for one character."""
    keep_matches = normalizers.Replace(Regex(f"(?:(?!{atom})(?m:.))+"), "")
    return set_of(keep_matches.normalize_str(_all_characters()))


@functools.cache
def digits() -> CharacterSet:
    runs = pre_tokenizers.Digits(False).pre_tokenize_str(_all_characters(_END_OF_PLANE_2))
    return set_of("".join(run for run, _ in runs[1::2]))


@functools.cache
def white_space() -> str:
    return "".join(x for x in _all_characters(0x10000) if x.isspace())


@functools.cache
def long_case_folds() -> set[str]:
    """Such as "ss", which one character matches when case is ignored."""
    return {x.casefold() for x in _all_characters(0x10000) if len(x.casefold()) > 1}


def normal_form(name: str) -> Any:
    """The table for "NFC" or "NFKC"."""
    compose = normalizers.NFC().normalize_str
    decompose = {"NFC": normalizers.NFD, "NFKC": normalizers.NFKD}[name]().normalize_str
    decompositions: dict[int, int] = {}
    classes, compositions = {}, {}
    for x in _all_characters(_END_OF_PLANE_2):
        if direct := unicodedata.decomposition(x):
            if (parts := decompose(x)) != x:
                decompositions |= {pair(ord(x), i): ord(part) for i, part in enumerate(parts)}
            codes = [] if direct.startswith("<") else [int(code, 16) for code in direct.split()]
            if len(codes) == 2 and compose("".join(map(chr, codes))) == x:
                compositions[pair(*codes)] = ord(x)
        elif unicodedata.combining(x):
            misordered = _LAST_MARK + x, x + _FIRST_MARK
            if any(decompose(text) != text for text in misordered):
                classes[ord(x)] = unicodedata.combining(x)
    return table(
        "Normalize",
        decompositions=as_map(decompositions),
        combiningClasses=as_map(classes),
        compositions=as_map(compositions),
    )
