"""The tokens and merges of a tokenizer.json, as the table Vocabulary of schema/chat.fbs."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from vkc._error import Error
from vkc._schemas import table
from vkc.recipes._chat.maps import BITS, as_map, pair
from vkc.recipes._chat.steps import parts_of

# A byte-level vocabulary writes each byte as a character: itself if that is visible, or else the
# next from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTE_OF = {chr(x): x for x in _VISIBLE} | {chr(256 + i): x for i, x in enumerate(_HIDDEN)}
_FALLBACK_BYTE_OF = {f"<0x{byte:02X}>": byte for byte in range(256)}
_UTF8_BYTES = {*range(0xC0), *range(0xC2, 0xF5)}


def vocabulary_of(backend: Any, description: dict[str, Any], controls: Collection[int]) -> Any:
    model, splitters = description["model"], parts_of(description["pre_tokenizer"])
    _check_model(model)
    is_byte_level = bool(splitters) and splitters[-1]["type"] == "ByteLevel"
    if is_byte_level == model["byte_fallback"] or any(
        x["type"] == "ByteLevel" for x in splitters[:-1]
    ):
        raise Error("it is neither byte-level BPE nor BPE with byte fallback")
    if model["ignore_merges"] and not is_byte_level:
        raise Error("it has ignore_merges with byte fallback")

    # No text can come to a control token by way of its characters.
    ids = {text: token for text, token in model["vocab"].items() if token not in controls}
    texts = {token: text for text, token in ids.items()}
    # An added token may be spelt as the normaliser leaves it, and not as it was given.
    added = {x["id"] for x in description["added_tokens"]} - set(controls)
    texts |= {token: backend.id_to_token(token) for token in added}
    if max(max(texts), len(model["merges"])) >> BITS:
        raise Error(f"it has over 2^{BITS} tokens or merges")
    spell, drops_first_space = _decoder_of(parts_of(description["decoder"]))
    spellings = [spell(texts.get(token, "")) for token in range(max(texts) + 1)]

    byte_of = _BYTE_OF if is_byte_level else _FALLBACK_BYTE_OF
    bytes_ = {byte: ids[text] for text, byte in byte_of.items() if text in ids}
    characters = {} if is_byte_level else {ord(x): ids[x] for x in ids if len(x) == 1}
    missing = _UTF8_BYTES - bytes_.keys() - {code for code in characters if code < 0x80}
    if missing and (model["unk_token"] is not None or not is_byte_level):
        raise Error(f"it has no token for the byte 0x{min(missing):02X}")

    merges = [(a, b) for a, b in model["merges"] if a in ids and b in ids and a + b in ids]
    whole = [ids[x] for x in ids if set(x) <= _BYTE_OF.keys()] if model["ignore_merges"] else []
    return table(
        "Vocabulary",
        spellings=np.frombuffer(b"".join(spellings), np.uint8),
        spellingStarts=np.cumsum([0, *map(len, spellings)], dtype=np.uint32),
        dropsFirstSpace=drops_first_space,
        wholePieces=np.array(sorted(whole, key=spellings.__getitem__), np.uint32),
        characters=as_map(characters),
        bytes=as_map(bytes_),
        merges=as_map({pair(ids[a], ids[b]): rank for rank, (a, b) in enumerate(merges)}),
        merged=np.array([ids[a + b] for a, b in merges], np.uint32),
    )


def _check_model(model: dict[str, Any]) -> None:
    if model["type"] != "BPE":
        raise Error(f"it is {model['type']}, not byte-pair encoding")
    for setting in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model[setting]:
            raise Error(f"its byte-pair encoding has a {setting}")


def _spell_byte_level(text: str) -> bytes:
    try:
        return bytes([_BYTE_OF[x] for x in text])
    except KeyError:
        return text.encode()


def _decoder_of(parts: list[dict[str, Any]]) -> tuple[Callable[[str], bytes], bool]:
    """The bytes for a token's text, and whether a space at the start is dropped."""
    kinds = [part["type"] for part in parts]
    if kinds == ["ByteLevel"]:
        return _spell_byte_level, False
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    if kinds[:3] != ["Replace", "ByteFallback", "Fuse"] or parts[3:] not in ([], [strip]):
        raise Error(f"its decoder is {' then '.join(kinds) or 'missing'}")
    if "String" not in parts[0]["pattern"]:
        raise Error("its decoder replaces a regular expression")

    def spell(text: str) -> bytes:
        if text in _FALLBACK_BYTE_OF:
            return bytes([_FALLBACK_BYTE_OF[text]])
        return text.replace(parts[0]["pattern"]["String"], parts[0]["content"]).encode()

    return spell, len(parts) == 4
