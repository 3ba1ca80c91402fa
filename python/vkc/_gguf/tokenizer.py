"""Builds a file's tokenizer, with its chat template, in the tokenizers package."""

from __future__ import annotations

from typing import Any

import transformers
from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as splitters
from tokenizers.models import BPE

from vkc._error import Error
from vkc._gguf.file import File

_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _words(digits: str) -> str:
    return rf"{_ENDINGS}|{_LEAD}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


def _cased_words(ending: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


# A file only names the way in which its text is split into words.
_LLAMA_3 = ("llama3", "llama-v3", "llama-bpe", "lfm2")
_PATTERNS = {
    **dict.fromkeys((*_LLAMA_3, "smaug-bpe", "dbrx"), _words(r"\p{N}{1,3}")),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), _words(r"\p{N}")),
    "gpt-4o": _cased_words(f"{_ENDINGS}?", r"\p{N}{1,3}"),
    "tekken": _cased_words("", r"\p{N}"),
}
_SINGLE_DIGITS = ("smollm", "starcoder", "refact")
# These take a word that is in the vocabulary whole, whatever the merges would make of it.
_WHOLE_WORDS = (*_LLAMA_3, "tekken")
# Files name one token that ends a text, but a model may end its turn with another.
_ENDS_OF_TURNS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>")
_ENDS_OF_TEXTS = ("<|endoftext|>", "<|end_of_text|>", "<eos>")


def stop_tokens(file: File) -> list[int]:
    named = [file.get(f"tokenizer.ggml.{end}_token_id", None) for end in ("eos", "eot", "eom")]
    tokens = file.get("tokenizer.ggml.tokens", [])
    known = [tokens.index(end) for end in _ENDS_OF_TURNS + _ENDS_OF_TEXTS if end in tokens]
    return list(dict.fromkeys(token for token in named + known if token is not None))


def tokenizer_of(file: File) -> Any:
    kind = file.get("tokenizer.ggml.model", "none")
    if kind in ("none", "no_vocab"):
        return None
    if kind not in ("gpt2", "llama"):
        raise file.error(f"its tokenizer is of the kind '{kind}', and vkc knows only BPE")
    try:
        return _tokenizer(file, is_byte_level=kind == "gpt2")
    except Error:
        raise
    except Exception as error:
        raise file.error(f"its vocabulary is damaged: {error}") from error


def _tokenizer(file: File, is_byte_level: bool) -> Any:
    tokens = file.get("tokenizer.ggml.tokens")
    types = file.get("tokenizer.ggml.token_type", [TokenType.NORMAL] * len(tokens))
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = _byte_level(file, vocabulary) if is_byte_level else _sentencepiece(file, vocabulary)
    tokenizer.add_tokens(
        [
            AddedToken(token, normalized=False, special=kind != TokenType.USER_DEFINED)
            for token, kind in zip(tokens, types, strict=True)
            if kind in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED)
        ]
    )
    named = {
        f"{role}_token": tokens[number]
        for role, key in {"bos": "bos", "eos": "eos", "pad": "padding"}.items()
        if (number := file.get(f"tokenizer.ggml.{key}_token_id", None)) is not None
    }
    usually_starts = not is_byte_level or file.get("tokenizer.ggml.pre") in _WHOLE_WORDS
    start = named.get("bos_token")
    if start and file.get("tokenizer.ggml.add_bos_token", usually_starts):
        tokenizer.post_processor = processors.TemplateProcessing(
            single=["start", "$A"],
            special_tokens=[{"id": "start", "ids": [vocabulary[start]], "tokens": [start]}],
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=file.get("tokenizer.chat_template", None), **named
    )


def _byte_level(file: File, vocabulary: dict[str, int]) -> Any:
    name = file.get("tokenizer.ggml.pre")
    if name in _PATTERNS:
        first = [splitters.Split(Regex(_PATTERNS[name]), "isolated")]
    elif name in _SINGLE_DIGITS:
        first = [splitters.Digits(individual_digits=True)]
    elif name == "gpt-2":
        first = []
    else:
        known = ", ".join(sorted([*_PATTERNS, *_SINGLE_DIGITS, "gpt-2"]))
        raise file.error(f"its tokenizer splits text as '{name}', which is not one of {known}")
    merges = [tuple(merge.split(" ", 1)) for merge in file.get("tokenizer.ggml.merges")]
    tokenizer = Tokenizer(BPE(vocabulary, merges, ignore_merges=name in _WHOLE_WORDS))
    to_bytes = splitters.ByteLevel(add_prefix_space=False, use_regex=name not in _PATTERNS)
    tokenizer.pre_tokenizer = splitters.Sequence([*first, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentencepiece(file: File, vocabulary: dict[str, int]) -> Any:
    """It has no list of merges: any two pieces join into one that exists, the best score first."""
    scores = file.get("tokenizer.ggml.scores")
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(vocabulary, key=lambda piece: -scores[vocabulary[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    tokenizer = Tokenizer(BPE(vocabulary, merges, byte_fallback=True))
    has_prefix = file.get("tokenizer.ggml.add_space_prefix", True)
    prefix = [normalizers.Prepend(_SPACE)] if has_prefix else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", _SPACE)])
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + ([decoders.Strip(" ", 1)] if has_prefix else []))
    return tokenizer
