"""Turns the file of `--calibration` into samples of tokens."""

from __future__ import annotations

from typing import Any

from vkc._error import Error

_MOST_CHARACTERS = 1 << 20
# More tokens take longer, and teach little more.
_MOST_TOKENS = 8192
# The exporter keeps no importance from fewer.
_LEAST_TOKENS = 64


class CalibrationText:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with open(path, encoding="utf-8-sig") as file:
                self.text = file.read(_MOST_CHARACTERS)
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise Error(f"{path} is not UTF-8 text; save it as that") from error

    def windows(self, tokenizer: Any, shortest: int, longest: int) -> list[list[int]]:
        """Pieces from all over the text, each with the special tokens that the model expects."""
        pieces = tokenizer(
            self.text, truncation=True, max_length=longest, return_overflowing_tokens=True
        ).input_ids
        pieces = [piece for piece in pieces if len(piece) >= shortest]
        if sum(map(len, pieces)) < _LEAST_TOKENS:
            least = max(shortest, _LEAST_TOKENS)
            raise Error(f"{self.path} is too short; give a text of at least {least} tokens")
        count = min(len(pieces), max(_MOST_TOKENS // longest, 1))
        return [pieces[i * len(pieces) // count] for i in range(count)]
