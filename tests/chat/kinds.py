"""A tokenizer of each kind. Those that cannot be had are trained here, with their own splitting."""

import functools
import json

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as splitters

import vkc
from chat.texts import seeded_texts
from vkc.recipes._chat.tables import tables_of

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTROLS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
ADDED = ["<think>", "</think>", "<th", "\n\n", "[left]", "[right]", "café"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD, _UPPER, _LOWER = (
    r"[^\r\n\p{L}\p{N}]?",
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
    r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
)
PATTERNS = {
    "llama3": [_SUFFIX, _LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", _SPACES],
    "qwen2": [_SUFFIX, _LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", _SPACES],
    "qwen3.5": [
        _SUFFIX,
        _LEAD + r"[\p{L}\p{M}]+",
        r"\p{N}",
        r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
        _SPACES,
    ],
    "phi4": [
        f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}?",
        f"{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}?",
        *(r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n/]*", _SPACES),
    ],
}


def _train(tokenizer, size, **options):
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
    tokenizer.train_from_iterator(seeded_texts(1, 1000), trainer)
    return json.loads(tokenizer.to_str())


def byte_level(pattern, normalizer=None, behavior="isolated", whole_words=(), size=1200):
    tokenizer = Tokenizer(models.BPE(ignore_merges=bool(whole_words)))
    split = splitters.Split(Regex(pattern), behavior, invert=behavior == "removed")
    bytes_ = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = splitters.Sequence([split, bytes_])
    tokenizer.normalizer, tokenizer.decoder = normalizer, decoders.ByteLevel()
    description = _train(tokenizer, size, initial_alphabet=bytes_.alphabet())
    vocabulary = description["model"]["vocab"]
    for word in whole_words:
        vocabulary.setdefault(word, len(vocabulary))
    return Tokenizer.from_str(json.dumps(description))


def byte_fallback(normalizer, splitter, strips=False):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True, fuse_unk=True, unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    parts = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(parts + [decoders.Strip(" ", 1, 0)] * strips)
    # Of characters that are equally common, the trainer would keep any.
    alphabet = sorted({*map(chr, range(32, 127)), *"▁\n\té世界жи🙂"})
    description = _train(
        tokenizer,
        1000,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        special_tokens=["<unk>"],
    )
    vocabulary = description["model"]["vocab"]
    for byte in range(256):
        vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    return Tokenizer.from_str(json.dumps(description))


def wrap(backend, template=CHATML):
    backend.add_special_tokens(CONTROLS)
    backend.add_tokens(
        [
            AddedToken(x, normalized=x == "café", lstrip=x == "[left]", rstrip=x == "[right]")
            for x in ADDED
        ]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template
    )


_UNDERLINE = normalizers.Replace(" ", "▁")
_TRAINED = {
    "llama3": lambda: byte_level(
        "|".join(PATTERNS["llama3"]), whole_words=["Ġquickquick", "foxfox"]
    ),
    "qwen2": lambda: byte_level("|".join(PATTERNS["qwen2"]), normalizers.NFC()),
    "qwen3.5": lambda: byte_level("|".join(PATTERNS["qwen3.5"]), normalizers.NFC()),
    "phi4": lambda: byte_level("|".join(PATTERNS["phi4"]), behavior="removed"),
    "nfkc": lambda: byte_level(r"\d{2,3}|[a-c]+(?=d)|.\n", normalizers.NFKC()),
    "gemma": lambda: byte_fallback(_UNDERLINE, splitters.Split(" ", "merged_with_previous")),
    "llama2": lambda: byte_fallback(None, splitters.Metaspace("▁", "first", split=False), True),
    "metaspace": lambda: byte_fallback(None, splitters.Metaspace("▁", "always", split=True), True),
    "tinyllama": lambda: byte_fallback(
        normalizers.Sequence([normalizers.Prepend("▁"), _UNDERLINE]), None, True
    ),
}
_PUBLISHED = {"smollm2": SMOLLM, "gpt2": "openai-community/gpt2"}
KINDS = [*_PUBLISHED, *_TRAINED]


@functools.cache
def original(kind):
    if kind in _PUBLISHED:
        return transformers.AutoTokenizer.from_pretrained(_PUBLISHED[kind])
    return wrap(_TRAINED[kind]())


def tables(tokenizer, **options):
    return tables_of(tokenizer, [], 64, options)


@functools.cache
def reproduced(kind):
    return vkc.Tokenizer(tables(original(kind)))
