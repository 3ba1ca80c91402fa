"""Times opening a large vocabulary from a bundle, and encoding text with no spaces."""

import itertools
import json
import random
import string
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import vkc
from vkc.recipes._chat.tables import tables_of

TOKENS = 150_000
# Makes a token's mean length about that of a real vocabulary's, which is 6 to 7 bytes.
LONGEST_PART = 4


def seeded_tokenizer(tokens: int = TOKENS) -> transformers.PreTrainedTokenizerFast:
    """Byte-level BPE with NFC, whose merges join random earlier tokens."""
    choices, parts, merges = random.Random(0), list(string.ascii_lowercase), []
    vocabulary = {x: i for i, x in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    while len(vocabulary) < tokens:
        left, right = choices.choices(parts, k=2)
        if left + right not in vocabulary:
            vocabulary[left + right] = len(vocabulary)
            merges.append((left, right))
            parts += [left + right] * (len(left + right) <= LONGEST_PART)
    backend = Tokenizer(models.BPE(vocabulary, merges))
    backend.normalizer, backend.decoder = normalizers.NFC(), decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


def least_ms(work: Callable[..., object], argument: object, repeats: int) -> float:
    """Of the processor's time, which other work on the machine disturbs least."""
    marks = [time.process_time()]
    for _ in range(repeats):
        work(argument)
        marks.append(time.process_time())
    return round(1000 * min(b - a for a, b in itertools.pairwise(marks)), 1)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        tables, source, bundle = (Path(name, x) for x in ("tables", "model.vkir", "model.vkb"))
        tables.write_bytes(tables_of(seeded_tokenizer(), [], 2048, {}))
        source.write_text("%x = input f32[1]\n%y = map f32[1] %x + 1.0\noutput %y\n")
        vkc.compile(source, bundle, metadata_file=f"vkc.chat={tables}")
        figures = {
            "table_bytes": tables.stat().st_size,
            "open_ms": least_ms(vkc.Tokenizer, bundle, 9),
        }
        encode = vkc.Tokenizer(bundle).encode
    for kib in 64, 256, 1024:
        text = "".join(random.Random(1).choices(string.ascii_lowercase, k=kib << 10))
        figures[f"encode_{kib}_kib_ms"] = least_ms(encode, text, 2)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
