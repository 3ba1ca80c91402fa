"""Chats with a language model, one message to a line. A model with no chat template continues the
text instead."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import transformers
from common import fetch, load_model, make_parser, run
from numpy.typing import NDArray

import vkc
from vkc.recipes import causal_lm

CONTEXT = 1024
# A longer prompt goes in by pieces, which keeps the activations small.
MAX_PROMPT = 256


def sampler(temperature: float) -> Callable[[NDArray[Any]], int]:
    random = np.random.default_rng()
    return lambda logits: int(np.argmax(logits + temperature * random.gumbel(size=logits.shape)))


class Conversation:
    def __init__(self, model: vkc.Model, tokenizer: Any, stops: set[int], context: int) -> None:
        self.model, self.tokenizer, self.stops, self.context = model, tokenizer, stops, context
        self.messages: list[dict[str, str]] = []
        # The tokens whose keys and values are on the GPU.
        self.cached: list[int] = []

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        if not self.tokenizer.chat_template:
            return list(self.tokenizer(messages[-1]["content"]).input_ids)
        encoded = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        return list(encoded["input_ids"])

    def reply(self, message: str, most_tokens: int, temperature: float) -> None:
        """Prints the reply as it comes. The oldest turns are forgotten to make room for it."""
        messages = [*self.messages, {"role": "user", "content": message}]
        while len(prompt := self.encode(messages)) + most_tokens > self.context and messages[2:]:
            del messages[:2]
        if len(prompt) >= self.context:
            print(f"That is {len(prompt)} tokens; the context is {self.context}", file=sys.stderr)
            return
        known = len(os.path.commonprefix([self.cached, prompt[:-1]]))
        tokens = causal_lm.generate(
            self.model,
            prompt[known:],
            position=known,
            max_prompt=min(MAX_PROMPT, self.context),
            sample=sampler(temperature),
        )
        streamer = transformers.TextStreamer(self.tokenizer, skip_special_tokens=True)
        reply = []
        for token in itertools.islice(tokens, min(most_tokens, self.context - len(prompt))):
            if token in self.stops:
                break
            reply.append(token)
            streamer.put(np.array([token]))
        streamer.end()
        self.cached = prompt + reply[:-1]
        self.messages = [*messages, {"role": "assistant", "content": self.tokenizer.decode(reply)}]


def read_messages() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line.strip()


def main() -> None:
    parser = make_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=256, help="of one reply (default: 256)")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, the likeliest")
    arguments = parser.parse_args()
    if arguments.max_tokens < 1 or not arguments.temperature >= 0:
        parser.error("--max-tokens must be positive, and --temperature must not be negative")

    tokenizer = fetch(transformers.AutoTokenizer, arguments.model)
    config = fetch(transformers.AutoConfig, arguments.model)
    context = min(CONTEXT, getattr(config, "max_position_embeddings", CONTEXT))
    model = load_model(
        arguments,
        transformers.AutoModelForCausalLM,
        lambda module, path: causal_lm.export(
            module, path, max_length=context, max_prompt=min(MAX_PROMPT, context)
        ),
    )
    stops = {tokenizer.eos_token_id, *np.atleast_1d(config.eos_token_id).tolist()}
    conversation = Conversation(model, tokenizer, stops, context)
    for message in read_messages():
        conversation.reply(message, arguments.max_tokens, arguments.temperature)


if __name__ == "__main__":
    run(main)
