"""Seeded strings that are hard for a tokenizer."""

import random

_PHRASES = (
    "the quick brown fox doesn't I'LL we've it's She'D you're naïve Straße İstanbul \u017f '\u017f",
    "camelCase HTTPServer ǅungla 1234567 3.14 ٣٤٥ Ⅷ ½ x² привет Ελλάδα שלום مرحبا नमस्ते ไทย 世界",
    "こんにちは 안녕하세요 e\u0301\u0323 o\u0328\u0304 \u1112\u1161\u11ab \u212b ﬁ ㈱ 🙂 🇯🇵",
    "👩\u200d👩\u200d👧 1\ufe0f\u20e3 def f(x): return {'a':[1,2]}; //comment /*x*/ a->b",
    "<div> </div> #include ==== ... ▁ ▁▁x <0x41>",
)
WORDS = [word for phrase in _PHRASES for word in phrase.split(" ")]
SPACES = (
    *("", "", "  ", "    ", "\n\n", "\r\n", " \n "),
    *"   \t\n\r\x0b\x0c\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u3000\ufeff",
)
# Blocks of letters and of marks, and then all of Unicode, assigned or not.
BLOCKS = (
    *((0, 0x7F), (0x20, 0x7E), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x52F), (0x590, 0x8FF)),
    *((0x900, 0xFFF), (0x1100, 0x11FF), (0x1AB0, 0x1FFF), (0x2000, 0x2BFF), (0x3040, 0x33FF)),
    *((0x4E00, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFFFF), (0x1F300, 0x1FAFF)),
    *((0x10000, 0x1FFFF), (0xE000, 0x10FFFF)),
)


def seeded_texts(seed, count, extra_words=()):
    choices, words = random.Random(seed), [*WORDS, *extra_words]

    def part():
        if choices.random() < 0.6:
            return choices.choice(words) * choices.choice((1, 1, 1, 1, 2, 5))
        low, high = choices.choice(BLOCKS)
        return "".join(chr(choices.randint(low, high)) for _ in range(choices.randint(1, 6)))

    def text():
        parts = (choices.choice(SPACES) + part() for _ in range(choices.randrange(8)))
        return "".join(parts) + choices.choice(SPACES)

    return [text() for _ in range(count)]
