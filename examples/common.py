"""What the examples for language and speech share: their flags, and getting a model to the GPU."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import vkc


def make_parser(description: str | None, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help=f"a hub name or a folder (default: {model})")
    parser.add_argument("--precision", choices=["fp32", "fp16"])
    parser.add_argument("--quantize", choices=["q8", "q4", "dq8q4"])
    parser.add_argument(
        "--bundle",
        type=Path,
        metavar="FILE.vkb",
        help="keep the compiled model here; if the file exists, it is used as it is",
    )
    return parser


def fetch(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"cannot load {name}: {error}")


@contextlib.contextmanager
def bundle_of(
    arguments: argparse.Namespace, kind: Any, export: Callable[[Any, Path], None]
) -> Iterator[Path]:
    """Fetches the weights, exports them and compiles for this GPU, unless the bundle is there."""
    with tempfile.TemporaryDirectory() as folder:
        graph, bundle = Path(folder, "model.fb"), arguments.bundle or Path(folder, "model.vkb")
        if not bundle.exists():
            print(f"Exporting and compiling {arguments.model}", file=sys.stderr)
            export(fetch(kind, arguments.model, dtype="float32"), graph)
            flags = {"precision": arguments.precision, "quantize": arguments.quantize}
            vkc.compile(graph, bundle, target="native", **flags)
        yield bundle


def load_model(
    arguments: argparse.Namespace, kind: Any, export: Callable[[Any, Path], None]
) -> vkc.Model:
    with bundle_of(arguments, kind, export) as bundle:
        return vkc.load(bundle)


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except vkc.Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
