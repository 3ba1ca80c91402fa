"""python -m vkc export: writes model.fb without a script."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any

from vkc._error import Error
from vkc._export import export, is_same_file, require_torch

_CALIBRATION_WINDOW = 512


def _bounds(text: str) -> tuple[int, int]:
    low, _, high = text.partition(":")
    if not (low + high).isdecimal() or not low or not 1 <= int(low) <= int(high or low):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 128, or a range as 1:512")
    return int(low), int(high or low)


def _variable(text: str) -> tuple[str, Any]:
    name, is_given, value = text.partition("=")
    if not is_given or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"'{text}' is not a setting such as enable_thinking=false")
    try:
        # Python's spelling would otherwise be a string, and "False" would count as true.
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m vkc")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "export",
        help="write a model for `vkc compile`",
        description="Write a model for `vkc compile`. A size is N, or MIN:MAX to make it dynamic.",
    )
    command.add_argument(
        "model",
        help="a .pt2 or .gguf file, timm/NAME, or a transformers model's name or folder",
    )
    command.add_argument("-o", "--output", required=True, metavar="FILE.fb")
    command.add_argument("--batch", type=_bounds, help="default: 1")
    command.add_argument(
        "--length",
        type=_bounds,
        help="tokens (default: 128), audio samples (default: 16000), "
        "or a chat's context (default: 2048)",
    )
    command.add_argument(
        "--size", type=_bounds, help="an image's height and width (default: the model's own)"
    )
    chat = command.add_argument_group("language models")
    chat.add_argument(
        "--chat", action="store_true", help="add the tokenizer, the template and a sampler"
    )
    chat.add_argument(
        "--calibration",
        metavar="TEXT_FILE",
        help="a text from which --bits and --precision fp16 learn what matters",
    )
    chat.add_argument("--max-prompt", type=int, metavar="N", help="tokens to a step (default: 128)")
    chat.add_argument(
        "--draft-tokens", type=int, metavar="N", help="guesses that a step checks (default: 3)"
    )
    chat.add_argument(
        "--decode-steps", type=int, metavar="N", help="greedy tokens to a submission (default: 1)"
    )
    chat.add_argument("--cache", choices=["float", "int8"], help="the KV cache (default: float)")
    chat.add_argument(
        "--template-option",
        type=_variable,
        action="append",
        metavar="NAME=VALUE",
        help="a variable for the chat template, such as enable_thinking=false",
    )
    return parser


def _export_chat(name: str, output: str, text_file: str | None, options: dict[str, Any]) -> None:
    require_torch()
    from vkc._exporter.calibration_text import CalibrationText
    from vkc._exporter.hub import fetch_language_model
    from vkc.recipes import chat

    text = None if text_file is None else CalibrationText(text_file)
    model, tokenizer = fetch_language_model(name)
    if text:
        options["calibration"] = text.windows(tokenizer, 1, _CALIBRATION_WINDOW)
    variables = dict(options.pop("template_option", ()))
    chat.export(model, tokenizer, output, template_options=variables, **options)
    if not tokenizer.chat_template:
        print(f"vkc: note: {name} has no chat template, so it will continue text", file=sys.stderr)
    print(f"wrote {output}; compile it, and run `vkc chat` on the bundle")


def _export_named(
    name: str, output: str, text_file: str | None, sizes: dict[str, tuple[int, int]]
) -> None:
    require_torch()
    from vkc._exporter.calibration_text import CalibrationText
    from vkc._exporter.hub import fetch

    text = None if text_file is None else CalibrationText(text_file)
    model = fetch(name, sizes)
    samples = model.samples(name, text) if text else None
    export(model.module, model.examples(), output, model.dynamic_shapes(), calibration=samples)
    print(f"wrote {output}, which takes {model.describe_inputs()}")


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    sizes = _given(arguments, "batch", "length", "size")
    for_chat = _given(
        arguments, "max_prompt", "draft_tokens", "decode_steps", "cache", "template_option"
    )
    if for_chat and not arguments.chat:
        parser.error(f"--{next(iter(for_chat)).replace('_', '-')} needs --chat")
    try:
        for source in filter(None, (arguments.model, arguments.calibration)):
            if is_same_file(source, arguments.output):
                raise Error(f"{source} is a file that is being read; write to a new .fb file")
        if arguments.model.endswith(".pt2"):
            if sizes or arguments.chat or arguments.calibration is not None:
                parser.error(
                    "a .pt2 file has its shapes already"
                    if sizes
                    else "a .pt2 file has no tokenizer"
                )
            export(arguments.model, None, arguments.output)
            print(f"wrote {arguments.output}")
        elif arguments.chat:
            if sizes.keys() - {"length"}:
                parser.error("--chat takes neither --batch nor --size")
            context = {"max_length": sizes["length"][1]} if sizes else {}
            _export_chat(
                arguments.model, arguments.output, arguments.calibration, for_chat | context
            )
        else:
            _export_named(arguments.model, arguments.output, arguments.calibration, sizes)
    except Error as error:
        print(f"vkc: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
