"""Chats with a language model, one message to a line."""

import sys
from pathlib import Path

import transformers
from common import bundle_of, fetch, make_parser, run

import vkc
from vkc.recipes import chat


def main() -> None:
    parser = make_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=256, help="of one reply (default: 256)")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, the likeliest")
    arguments = parser.parse_args()

    def export(module: object, path: Path) -> None:
        chat.export(module, fetch(transformers.AutoTokenizer, arguments.model), path)

    with bundle_of(arguments, transformers.AutoModelForCausalLM, export) as bundle:
        conversation = vkc.Chat(vkc.load(bundle), vkc.Tokenizer(bundle))
        options = {"max_tokens": arguments.max_tokens, "temperature": arguments.temperature}
        for line in filter(None, map(str.strip, sys.stdin)):
            try:
                for piece in conversation.send(line, **options):
                    print(piece, end="", flush=True)
                print()
            except vkc.ContextFullError as error:
                print(f"\n{error}; starting a new conversation", file=sys.stderr)
                conversation.messages = []


if __name__ == "__main__":
    run(main)
