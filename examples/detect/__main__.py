"""Finds the objects in a camera's frame, with one bundle from the NV21 bytes to the final boxes.

    python examples/detect frame.nv21 --size 1920x1080 --detector yolo11n.pt2 --bundle detector.vkb

The detector is a file from torch.export.save. It takes RGB of [1, 3, height, width] from 0 to 1,
and gives [1, 4 + classes, candidates]: a centre, a width and a height, and each class's score.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import vkc


def parse_size(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "detect", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("frame", type=Path, help="a file of NV21 bytes")
    parser.add_argument("--size", type=parse_size, default=(1920, 1080), metavar="WIDTHxHEIGHT")
    parser.add_argument("--rotation", type=int, default=0, choices=[0, 90, 180, 270])
    parser.add_argument("--detector", type=Path, metavar="FILE.pt2")
    parser.add_argument(
        "--bundle",
        type=Path,
        metavar="FILE.vkb",
        help="keep the compiled model here; if the file exists, it is used as it is",
    )
    parser.add_argument("--target", default="native", help="as in `vkc compile`")
    parser.add_argument("--precision", choices=["fp32", "fp16"])
    parser.add_argument("--min-score", type=float, default=0.25)
    parser.add_argument("--iou", type=float, default=0.7, help="the overlap that suppresses a box")
    arguments = parser.parse_args()
    if not arguments.detector and not (arguments.bundle and arguments.bundle.exists()):
        parser.error("give --detector, or a --bundle that exists")
    return arguments


def read_frame(arguments: argparse.Namespace) -> vkc.Frame:
    width, height = arguments.size
    data = np.fromfile(arguments.frame, np.uint8)
    if min(width, height) < 2 or width % 2 or height % 2 or data.size != width * height * 3 // 2:
        raise vkc.Error(
            f"{arguments.frame} has {data.size} bytes, which is no NV21 frame of {width}x{height}"
        )
    return vkc.Frame("nv21", data.reshape(-1, width), rotation=arguments.rotation)


def build(arguments: argparse.Namespace, frame: vkc.Frame, graph: Path, bundle: Path) -> None:
    import torch
    from pipeline import Pipeline

    print(f"Exporting and compiling {arguments.detector}", file=sys.stderr)
    pipeline = Pipeline(arguments.detector, arguments.min_score, arguments.iou)
    vkc.export(pipeline, (torch.from_numpy(frame.pack()),), graph)
    vkc.compile(graph, bundle, target=arguments.target, precision=arguments.precision)


def main() -> None:
    arguments = parse_arguments()
    frame = read_frame(arguments)
    with tempfile.TemporaryDirectory() as folder:
        bundle = arguments.bundle or Path(folder, "detector.vkb")
        if not bundle.exists():
            build(arguments, frame, Path(folder, "detector.fb"), bundle)
        model = vkc.load(bundle)
    for box, score, label in zip(*model(frame), strict=True):
        print(label, f"{score:.4f}", *(f"{side:.2f}" for side in box))


if __name__ == "__main__":
    try:
        main()
    except (vkc.Error, OSError) as error:
        sys.exit(str(error))
