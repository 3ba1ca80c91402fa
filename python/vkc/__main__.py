"""python -m vkc export: writes model.fb without a script."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from vkc._error import Error
from vkc._export import export, require_torch


def _bounds(text: str) -> tuple[int, int]:
    low, _, high = text.partition(":")
    if not (low + high).isdecimal() or not low or not 1 <= int(low) <= int(high or low):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 128, or a range as 1:512")
    return int(low), int(high or low)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m vkc")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "export",
        help="write a model for `vkc compile`",
        description="Write a model for `vkc compile`. A size is N, or MIN:MAX to make it dynamic.",
    )
    command.add_argument(
        "model",
        help="a .pt2 file, timm/NAME, or a transformers model's Hugging Face name or folder",
    )
    command.add_argument("-o", "--output", required=True, metavar="FILE.fb")
    command.add_argument("--batch", type=_bounds, help="default: 1")
    command.add_argument(
        "--length", type=_bounds, help="tokens (default: 128) or audio samples (default: 16000)"
    )
    command.add_argument(
        "--size", type=_bounds, help="an image's height and width (default: the model's own)"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    sizes = {name: getattr(arguments, name) for name in ("batch", "length", "size")}
    sizes = {name: bounds for name, bounds in sizes.items() if bounds}
    try:
        if arguments.model.endswith(".pt2"):
            if sizes:
                parser.error("a .pt2 file has its shapes already")
            export(arguments.model, None, arguments.output)
            print(f"wrote {arguments.output}")
            return 0
        require_torch()
        from vkc._exporter.hub import fetch

        model = fetch(arguments.model, sizes)
        export(model.module, model.examples(), arguments.output, model.dynamic_shapes())
        print(f"wrote {arguments.output}, which takes {model.describe_inputs()}")
    except Error as error:
        print(f"vkc: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
