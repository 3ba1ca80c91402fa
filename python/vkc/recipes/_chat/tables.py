"""Writes a tokenizer and its template as schema/chat.fbs, and checks the result against them."""

import contextlib
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import flatbuffers
import tokenizers

from vkc._error import Error
from vkc._schemas import table
from vkc._tokenizer import Tokenizer
from vkc.recipes._chat.steps import steps_of
from vkc.recipes._chat.template import Template, render
from vkc.recipes._chat.vocabulary import vocabulary_of

MAX_TOP_K = 128
_VERSION = 1
_IDENTIFIER = b"VKCT"
# Texts for the check are made of these, and of the tokenizer's added tokens.
_FRAGMENTS = (
    *("Hello", " world", "it's", "WE'LL", "camelCase", "2024", "3.14159", "²Ⅷ٣", "x_1 += f(y);"),
    *(
        " ",
        "  ",
        "\t",
        "\n",
        "\n\n",
        "\r\n",
        "\u00a0",
        "\u3000",
        "\u2028",
        "\x1c",
        "...",
        "/*",
        "▁",
    ),
    *(
        "é",
        "e\u0301\u0323",
        "ß",
        "ﬁ",
        "Привет",
        "世界",
        "한글",
        "\u1112\u1161\u11ab",
        "नमस्ते",
        "مرحبا",
    ),
    *("🙂", "👩\u200d💻", "\U000e0041", "\U0010ffff"),
)
_CHECKED_TEXTS = 1000
_TRIES_OF_A_CONVERSATION = 12


@contextlib.contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"the {what} cannot be reproduced exactly: {error}") from error


def tables_of(
    tokenizer: Any, stop_tokens: Iterable[int], context_length: int, options: Mapping[str, Any]
) -> bytes:
    """`tokenizer` is one of transformers', and `options` are variables for its template."""
    with _refusing("tokenizer"):
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise Error("it is not built on the `tokenizers` package")
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    with _refusing("chat template"):
        template = Template(tokenizer, options)

    stops = {*stop_tokens, *_end_of_turn(template, description)}
    added = description["added_tokens"]
    controls = {x["id"]: x["content"] for x in added if x["special"] or x["id"] in stops}
    with _refusing("tokenizer"):
        vocabulary = vocabulary_of(tokenizer.backend_tokenizer, description, controls)
        steps = steps_of(tokenizer.backend_tokenizer, description, controls)
    with _refusing("chat template"):
        chat_template = template.as_table(controls.values())
    root = table(
        "Tables",
        version=_VERSION,
        steps=steps,
        vocabulary=vocabulary,
        chatTemplate=chat_template,
        stopTokens=sorted(stops),
        contextLength=context_length,
        maxTopK=MAX_TOP_K,
    )
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), file_identifier=_IDENTIFIER)
    data = bytes(builder.Output())

    # The user's own may be set to pad or to truncate.
    original = tokenizers.Tokenizer.from_str(
        json.dumps(description | {"padding": None, "truncation": None})
    )
    words = [x["content"] for x in added if x["id"] not in controls]
    with _refusing("tokenizer"):
        copy = Tokenizer(data)
        _check_texts(copy, original, words)
    with _refusing("chat template"):
        _check_prompts(copy, original, tokenizer, template, options)
    return data


def _end_of_turn(template: Template, description: dict[str, Any]) -> list[int]:
    """A model's configuration may lack the token with which its template ends a reply."""
    joint = template.joints.get(("assistant", "user"), "").lstrip()
    added = description["added_tokens"]
    return [x["id"] for x in added if x["special"] and joint.startswith(x["content"])]


def _check_texts(copy: Tokenizer, original: Any, words: list[str]) -> None:
    choices = random.Random(0)
    for _ in range(_CHECKED_TEXTS):
        fragments = [*_FRAGMENTS, *choices.sample(words, min(len(words), 4))]
        text = "".join(choices.choices(fragments, k=choices.randint(1, 8)))
        tokens = original.encode(text, add_special_tokens=False).ids
        if copy.encode(text) != tokens:
            raise Error(f"{text!r} would be {copy.encode(text)} instead of {tokens}")
        if copy.decode(tokens) != original.decode(tokens):
            raise Error(
                f"{tokens} would be {copy.decode(tokens)!r}, not {original.decode(tokens)!r}"
            )


def _check_prompts(
    copy: Tokenizer, original: Any, tokenizer: Any, template: Template, options: Mapping[str, Any]
) -> None:
    choices = random.Random(0)

    def some_text(role: str) -> str:
        start, end = ("".join(choices.choices(_FRAGMENTS, k=choices.randrange(3))) for _ in "ab")
        # A reply is empty if it was stopped at once.
        return "" if role == "assistant" and choices.random() < 0.2 else f"{start}a{end}"

    for roles in template.conversations * _TRIES_OF_A_CONVERSATION:
        texts = [some_text(role) for role in roles]
        messages = [{"role": x, "content": y} for x, y in zip(roles, texts, strict=True)]
        prompt = render(tokenizer, roles, texts, options)
        if copy.encode_messages(messages) != original.encode(prompt, add_special_tokens=False).ids:
            raise Error(f"it turns the messages {texts} into {prompt!r}, and the tables do not")
