"""Replies are those of transformers, however they are cut into steps or cut short."""

import pytest
import transformers

import vkc
from chat import kinds
from chat.models import BRIEF, CONTEXT, build, replies_of, shrunken

QUESTIONS = ["the quick brown fox", "привет 世界", "it's 3.14"]


@pytest.fixture
def chat(bundle, loaded):
    loaded.reset()
    return vkc.Chat(loaded, vkc.Tokenizer(bundle))


def ask(chat, text, **options):
    return "".join(chat.send(text, **options))


def ask_afresh(chat, text=QUESTIONS[0], **options):
    chat.messages = []
    return ask(chat, text, **options)


@pytest.mark.parametrize("penalty", [1.0, 1.7, 0.1])
@pytest.mark.parametrize("speculate", [True, False])
def test_greedy_replies_equal_those_of_transformers(chat, module, speculate, penalty):
    expected = replies_of(
        module, kinds.original("llama3"), QUESTIONS, 8, repetition_penalty=penalty
    )
    options = {"max_tokens": 8, "speculate": speculate, "repetition_penalty": penalty}
    assert [ask(chat, question, **options) for question in QUESTIONS] == expected
    assert [x["content"] for x in chat.messages[1::2]] == expected
    assert chat.counts.reused_tokens > 0


@pytest.mark.parametrize(
    "sampling", [{}, *({"temperature": 1, "top_p": 0.9, "top_k": k, "seed": 5} for k in (0, 9))]
)
def test_speculation_takes_fewer_steps_to_the_same_reply(chat, sampling):
    # A penalty under 1 makes a random model repeat itself.
    options = {"max_tokens": 60, "repetition_penalty": 0.2, **sampling}
    plain = ask_afresh(chat, speculate=False, **options)
    assert chat.counts[2:] == (60, 59)
    assert ask_afresh(chat, **options) == plain
    assert chat.counts.steps < 59


def test_a_seed_decides_the_reply(chat):
    replies = [ask_afresh(chat, max_tokens=6, temperature=3, seed=x) for x in (0, 0, 1, None, None)]
    assert replies[0] == replies[1]
    assert len(set(replies)) == 4


def test_sampling_works_under_a_time_budget(chat, bundle):
    paced = vkc.Chat(vkc.load(bundle, submission_budget_ms=5), vkc.Tokenizer(bundle))
    options = {"max_tokens": 4, "temperature": 2, "seed": 1}
    assert ask(paced, QUESTIONS[0], **options) == ask(chat, QUESTIONS[0], **options)


def test_only_what_the_state_holds_is_reused(chat, loaded, bundle):
    first = ask(chat, QUESTIONS[0], max_tokens=4)
    assert chat.counts.reused_tokens == 0
    assert ask_afresh(chat, max_tokens=4) == first
    assert chat.counts.reused_tokens == chat.counts.prompt_tokens - 1
    ask(vkc.Chat(loaded, vkc.Tokenizer(bundle)), QUESTIONS[1], max_tokens=4)
    assert ask_afresh(chat, max_tokens=4) == first
    assert 0 < chat.counts.reused_tokens < chat.counts.prompt_tokens - 1
    loaded.reset()
    assert ask_afresh(chat, max_tokens=4) == first
    assert chat.counts.reused_tokens == 0


def test_a_stop_token_ends_the_reply(chat, module):
    assert [ask(chat, BRIEF)] == replies_of(module, kinds.original("llama3"), [BRIEF], 9)
    assert chat.counts.reply_tokens == 3


def test_a_stop_string_may_span_tokens(chat):
    pieces = list(chat.send(QUESTIONS[0], max_tokens=12))
    whole, cut = "".join(pieces), len("".join(pieces[:4])) - 1
    stop = whole[cut : cut + 3]
    assert ask_afresh(chat, max_tokens=12, stop=["absent", stop]) == whole[: whole.index(stop)]
    assert chat.messages[-1]["content"] == whole[: whole.index(stop)]
    # What only begins like one is given in the end.
    assert ask_afresh(chat, max_tokens=12, stop=whole[-2:] + "absent") == whole


def test_a_cancelled_reply_keeps_what_was_read(chat):
    pieces = chat.send(QUESTIONS[0])
    first = next(pieces)
    chat.cancel()
    with pytest.raises(vkc.CancelledError):
        next(pieces)
    assert chat.messages[-1] == {"role": "assistant", "content": first}
    assert ask(chat, QUESTIONS[1], max_tokens=2)


def test_a_conversation_survives_a_full_context(chat, module):
    expected = replies_of(module, kinds.original("llama3"), QUESTIONS[:2], 4)
    assert ask(chat, QUESTIONS[0], max_tokens=4) == expected[0]
    with pytest.raises(vkc.ContextFullError, match=f"no room in a context of {CONTEXT}"):
        chat.send("1 " * CONTEXT)
    assert ask(chat, QUESTIONS[1], max_tokens=4) == expected[1]

    pieces = []
    with pytest.raises(vkc.ContextFullError, match="has filled the context"):
        pieces.extend(chat.send(QUESTIONS[2], repetition_penalty=0.2))
    assert chat.counts.prompt_tokens + chat.counts.reply_tokens == CONTEXT
    assert chat.messages[-1]["content"] == "".join(pieces)
    assert ask_afresh(chat, max_tokens=4) == expected[0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"temperature": float("nan")}, "the temperature must be"),
        ({"top_k": 129}, "top-k must be from 0 to 128"),
        ({"top_p": 1.5}, "top-p must be"),
        ({"repetition_penalty": 0}, "the repetition penalty must be"),
        ({"max_tokens": -1}, "max_tokens must be"),
        ({"stop": ""}, "a stop string is empty"),
    ],
)
def test_wrong_options_add_no_message(chat, options, reason):
    with pytest.raises(vkc.Error, match=reason):
        chat.send("a", **options)
    assert chat.messages == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("config_type", "settings", "options"),
    [
        (transformers.LlamaConfig, {}, {"decode_steps": 3, "draft_tokens": 0}),
        (transformers.MistralConfig, {"sliding_window": 8}, {}),
        (
            transformers.Qwen3_5TextConfig,
            {
                "num_hidden_layers": 2,
                "layer_types": ["linear_attention", "full_attention"],
                **{f"linear_{x}_head_dim": 8 for x in ("key", "value")},
                **{f"linear_num_{x}_heads": 2 for x in ("key", "value")},
            },
            {},
        ),
    ],
    ids=["three steps", "a window", "a recurrent state"],
)
def test_other_states_and_steps(tmp_path, config_type, settings, options):
    module = shrunken(config_type, **settings)
    bundle = build(module, tmp_path, **options)
    chat = vkc.Chat(vkc.load(bundle), vkc.Tokenizer(bundle))
    for penalty in 1.0, 0.2:
        expected = replies_of(
            module, kinds.original("llama3"), QUESTIONS, 8, repetition_penalty=penalty
        )
        chat.messages = []
        assert [
            ask(chat, x, max_tokens=8, repetition_penalty=penalty) for x in QUESTIONS
        ] == expected
    with pytest.raises(vkc.ContextFullError):
        ask_afresh(chat, repetition_penalty=0.2)
    assert chat.counts.prompt_tokens + chat.counts.reply_tokens == CONTEXT


def test_a_second_conversation_costs_its_state_and_can_take_over_the_first(chat, loaded, bundle):
    ask(chat, QUESTIONS[0], max_tokens=4)
    saved, fork = loaded.save_state(), loaded.fork()
    # The rest is its methods' small inputs and outputs, each in 256 bytes or more.
    assert fork.memory_bytes - len(saved) < 30_000 < loaded.memory_bytes // 10
    fork.restore_state(saved)
    second = vkc.Chat(fork, vkc.Tokenizer(bundle))
    second.messages = chat.messages
    pieces = zip(*(x.send(QUESTIONS[1], max_tokens=6) for x in (chat, second)), strict=True)
    assert all(ours == theirs for ours, theirs in pieces)
    assert second.counts == chat.counts
    assert second.counts.reused_tokens > 0
