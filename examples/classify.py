"""Classifies a photograph with a pretrained ResNet-18: export, compile, and run on Vulkan."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps

import vkc

MODEL = "timm/resnet18.a1_in1k"


def open_picture(path: Path | None) -> Image.Image:
    if path is None:
        import skimage.data

        print("Picture: a cat, from scikit-image's samples")
        return Image.fromarray(skimage.data.chelsea())
    try:
        with Image.open(path) as picture:
            # Phones store a photograph as the sensor saw it, with a tag that says which way is up.
            return ImageOps.exif_transpose(picture).convert("RGB")
    except OSError as error:
        sys.exit(f"cannot read the picture {path}: {error.strerror or error}")


def fetch_model() -> torch.nn.Module:
    try:
        return timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    except Exception as error:  # The hub's client raises several unrelated types.
        sys.exit(f"could not fetch {MODEL} from huggingface.co; is there a network?\n{error}")


def classify(picture: Image.Image, folder: Path) -> None:
    module = fetch_model()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    pixels = transform(picture).unsqueeze(0)

    graph, bundle = folder / "resnet18.fb", folder / "resnet18.vkb"
    vkc.export(module, (pixels,), graph)
    start = time.perf_counter()
    vkc.compile(graph, bundle)
    print(f"Compiled {MODEL} in {time.perf_counter() - start:.1f} s: {bundle}")
    (logits,) = vkc.load(bundle)(pixels)

    labels = timm.data.ImageNetInfo()
    top = torch.from_numpy(logits[0]).softmax(0).topk(5)
    for probability, index in zip(top.values.tolist(), top.indices.tolist(), strict=True):
        print(f"  {probability:6.1%}  {labels.index_to_description(index)}")
    with torch.no_grad():
        expected = module(pixels).numpy()
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    print(f"Difference from PyTorch (relative L2 error): {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="default: a sample photograph")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the model's files in DIR")
    arguments = parser.parse_args()
    picture = open_picture(arguments.picture)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            classify(picture, folder)
        except vkc.Error as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
