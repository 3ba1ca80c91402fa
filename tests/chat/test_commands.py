"""The commands and the example programs chat from the bundle alone."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers

import vkc
from chat import kinds
from chat.models import CONTEXT, replies_of
from vkc.__main__ import main
from vkc._native import library_path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
QUESTIONS = ["the quick brown fox", "привет 世界"]


def run(*command, lines=b"", **environment):
    done = subprocess.run(
        [*map(str, command)],
        input=lines,
        capture_output=True,
        timeout=900,
        env=os.environ | environment,
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def as_lines(texts):
    return "".join(text + "\n" for text in texts)


@pytest.fixture(scope="module")
def replies(module):
    return replies_of(module, kinds.original("llama3"), QUESTIONS, 6)


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_each_line_gets_a_reply(program, bundle, replies):
    """A message that is too long, or is not UTF-8, leaves the conversation as it was."""
    lines = (
        f"\ufeff{QUESTIONS[0]}\r\n\n{'1 ' * CONTEXT}\n".encode() + b"\xff\n" + QUESTIONS[1].encode()
    )
    status, output, errors = run(program, "chat", bundle, "--max-tokens", 6, lines=lines)
    assert (status, output) == (1, as_lines(replies))
    assert re.search("no room in a context of 128.*not UTF-8.*2 of the messages", errors, re.DOTALL)


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
def test_the_flags_are_the_librarys_options(program, bundle, loaded):
    options = {"max_tokens": 9, "temperature": 2.5, "top_k": 50, "top_p": 0.9, "min_p": 0.01}
    options |= {"repetition_penalty": 1.5, "seed": 0, "stop": "absent"}
    chat = vkc.Chat(loaded, vkc.Tokenizer(bundle))
    chat.messages = [{"role": "system", "content": "be brief"}]
    expected = "".join(chat.send("-a fox", **options))
    flags = [x for name, value in options.items() for x in ("--" + name.replace("_", "-"), value)]
    flags += ["--system", "be brief", "--prompt", "-a fox", "--no-speculation", "--stats"]
    status, output, errors = run(program, "chat", bundle, *flags)
    assert (status, output) == (0, expected + "\n")
    assert f"prompt: {chat.counts.prompt_tokens} tokens, 0 reused" in errors


def test_the_oldest_turns_make_room(bundle):
    status, _, errors = run("vkc", "chat", bundle, "--max-tokens=2", lines=b"the quick fox\n" * 9)
    assert status == 0
    assert "forgot the oldest 2 messages" in errors


@pytest.mark.parametrize("program", ["vkc", "vkc-run"])
@pytest.mark.parametrize("flag", ["--max-tokens 0", "--temperature -1", "--top-p x", "--min-p 2"])
def test_wrong_usage(program, flag):
    assert run(program, "chat", "model.vkb", *flag.split())[0] == 2


def test_a_bundle_with_no_tokenizer(tmp_path):
    vkc.compile(EXAMPLES.parent / "tests/package/double.vkir", tmp_path / "double.vkb")
    status, _, errors = run("vkc", "chat", tmp_path / "double.vkb", "--prompt", "a")
    assert status == 1
    assert "double.vkb: the bundle has no tokenizer" in errors


def test_the_c_example(bundle, replies):
    assert len((EXAMPLES / "chat.c").read_text().splitlines()) < 60
    lines = as_lines(QUESTIONS).encode()
    assert run("chat-example", bundle, 6, lines=lines)[:2] == (0, as_lines(replies))


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    api = EXAMPLES.parent / "runtime-lite/java/vkc"
    sources = *api.glob("*.java"), EXAMPLES / "JavaChat.java", *Path(__file__).parent.glob("*.java")
    compiled = run(
        "javac", "--release", 8, "-Xlint:all,-options", "-Werror", "-d", folder, *sources
    )
    assert compiled == (0, "", "")
    command = "java", "-Xcheck:jni", f"-Djava.library.path={library_path('vkc-jni').parent}"
    # The JVM has loaded the system's C++ runtime before a driver can ask for its own.
    libraries = str(Path(sys.prefix) / "lib")
    return lambda *words, **options: run(
        *command, "-cp", folder, *words, LD_LIBRARY_PATH=libraries, **options
    )


def test_the_java_example(java, bundle, replies):
    lines = as_lines(QUESTIONS).encode()
    assert java("JavaChat", bundle, 6, lines=lines) == (0, as_lines(replies), "")


def test_each_call_from_java(java, bundle, loaded):
    chat = vkc.Chat(loaded, vkc.Tokenizer(bundle))
    chat.messages = [{"role": "system", "content": "be brief"}]
    options = {"temperature": 2.5, "top_k": 50, "top_p": 0.9, "min_p": 0.01, "seed": 3}
    reply = "".join(
        chat.send("a fox", max_tokens=9, repetition_penalty=1.5, stop=["no", "such"], **options)
    )
    assert java("EachChatCall", bundle) == (0, f"{[*map(ord, reply)]}\n", "")


@pytest.mark.full
def test_a_folder_is_exported(module, replies, tmp_path):
    module.save_pretrained(tmp_path)
    kinds.original("llama3").save_pretrained(tmp_path)
    flags = ["--chat", "--length", "96", "--template-option", "unused=false"]
    assert main(["export", str(tmp_path), *flags, "-o", str(tmp_path / "model.fb")]) == 0
    vkc.compile(tmp_path / "model.fb", tmp_path / "model.vkb", subgroup_size=0)
    assert vkc.Tokenizer(tmp_path / "model.vkb").context_length == 96
    example = sys.executable, EXAMPLES / "chat.py", "--bundle", tmp_path / "model.vkb"
    done = run(*example, "--max-tokens=6", lines=as_lines(QUESTIONS).encode())
    assert done[:2] == (0, as_lines(replies))


@pytest.mark.full
def test_smollm2(java, tmp_path):
    graph, bundle = tmp_path / "model.fb", tmp_path / "model.vkb"
    assert main(["export", kinds.SMOLLM, "--chat", "--length", "256", "-o", str(graph)]) == 0
    vkc.compile(graph, bundle, target="native")
    text = "The keeper climbed the stairs at dusk, lit the lamp, and watched the boats come home."
    questions = ["What is the capital of France?", f'Repeat this sentence exactly: "{text}"']
    module = transformers.AutoModelForCausalLM.from_pretrained(kinds.SMOLLM, dtype="float32")
    expected = as_lines(replies_of(module, kinds.original("smollm2"), questions, 24))
    assert text in expected

    lines = as_lines(questions).encode()
    assert run("chat-example", bundle, 24, lines=lines)[:2] == (0, expected)
    assert java("JavaChat", bundle, 24, lines=lines)[:2] == (0, expected)
    tokens_a_step = []
    for flags in [], ["--no-speculation"]:
        command = "vkc", "chat", bundle, "--max-tokens=24", "--stats", *flags
        status, output, errors = run(*command, lines=lines)
        assert (status, output) == (0, expected)
        tokens, steps = re.findall(r"reply: (\d+) tokens, (\d+) steps", errors)[-1]
        tokens_a_step.append(int(tokens) / int(steps))
    assert tokens_a_step[0] >= 2.5 > 1.1 > tokens_a_step[1]
