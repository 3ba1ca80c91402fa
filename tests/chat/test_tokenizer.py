"""The library's tokens are those of the `tokenizers` package."""

import ctypes
import random

import pytest
from tokenizers import Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as splitters

import vkc
from chat import kinds
from chat.texts import seeded_texts
from vkc._chat_library import chat_library

QUICK = ["smollm2", "llama3", "qwen2", "gemma", "llama2", "tinyllama"]


def oracle(kind):
    tokenizer = Tokenizer.from_str(kinds.original(kind).backend_tokenizer.to_str())
    tokenizer.encode_special_tokens = True
    return tokenizer


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        *((kind, 1000) for kind in QUICK),
        *(pytest.param(kind, 100_000, marks=pytest.mark.full) for kind in kinds.KINDS),
    ],
)
def test_tokens_equal_the_packages(kind, count):
    ours, theirs = kinds.reproduced(kind), oracle(kind)
    texts = seeded_texts(2, count, [*kinds.ADDED, *kinds.CONTROLS, "<|endoftext|>"])
    expected = [x.ids for x in theirs.encode_batch_fast(texts, add_special_tokens=False)]
    assert [x for x, tokens in zip(texts, expected, strict=True) if ours.encode(x) != tokens] == []
    assert [ours.decode(x) for x in expected[:1000]] == theirs.decode_batch(expected[:1000])


@pytest.mark.parametrize("size", [20_000, pytest.param(1 << 20, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", ["qwen2", "gemma"])
def test_long_texts_with_no_spaces(kind, size):
    letters = "".join(random.Random(0).choices("thequickbrownfox", k=size))
    for text in letters, "=" * size, "a" + "\u0301\u0323" * (size // 4):
        assert kinds.reproduced(kind).encode(text) == oracle(kind).encode(text).ids


def test_bytes_that_are_not_utf8_decode_as_the_package_has_them():
    choices, theirs = random.Random(0), oracle("llama3")
    for _ in range(500):
        tokens = choices.choices(range(256), k=6)
        assert kinds.reproduced("llama3").decode(tokens) == theirs.decode(tokens)
    assert kinds.reproduced("llama3").decode([-1, 1 << 30]) == ""


@pytest.mark.parametrize(
    "bad",
    [
        b"\x80",
        b"\xc0\xaf",
        b"\xe0\x9f\xbf",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xe4\xb8",
        b"\xff",
    ],
)
def test_invalid_utf8_gets_a_status(bad):
    text, handle = b"ok " + bad, kinds.reproduced("llama3")._handle
    with pytest.raises(vkc.Error, match="not UTF-8, at byte 3"):
        chat_library().vkc_tokenizer_encode(handle, text, len(text), None, 0, ctypes.c_size_t())


def with_parts(**parts):
    tokenizer = Tokenizer.from_str(kinds.original("llama3").backend_tokenizer.to_str())
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Tokenizer(models.WordPiece({"a": 0}, unk_token="a")), "it is WordPiece"),
        (lambda: with_parts(normalizer=normalizers.Lowercase()), "the normalizer Lowercase"),
        (lambda: with_parts(pre_tokenizer=splitters.Whitespace()), "neither byte-level"),
        (lambda: with_parts(decoder=None), "its decoder is missing"),
        (lambda: kinds.byte_level("(?<=a)b", size=256), "'\\?<' at index 1"),
        (lambda: kinds.byte_level("a+?b", size=256), "'\\?b' at index 2"),
        (lambda: kinds.byte_level("a(?!bc)", size=256), "a lookahead of more than one"),
        (lambda: kinds.byte_level("a*", size=256), "can match no characters"),
        (lambda: kinds.byte_level("(?i:ss)", size=256), "when case is ignored"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(make, reason):
    with pytest.raises(vkc.Error, match=f"the tokenizer cannot be reproduced exactly: .*{reason}"):
        kinds.tables(kinds.wrap(make()))
