"""ResNet-18, MiniLM and MobileNetV2 at full size; the first two are pretrained."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch.export import Dim

from e2e.harness import RELATIVE_L2, dispatches, eager, exported, load, relative_l2
from e2e.zoo import errors_of, settle_batch_norms, within_bounds

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFY = Path(__file__).parents[2] / "examples" / "classify.py"
# A dispatch that computes none of these only adds, activates, normalises a batch or copies.
REAL_WORK = re.compile("conv|linear|addmm|pool|mean|attention|layer_norm|embedding")


def photograph(module):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return transform(Image.fromarray(skimage.data.chelsea()))[None]


def assert_close(model, module, inputs, precision):
    actual = model(**inputs) if isinstance(inputs, dict) else model(*inputs)
    for got, wanted in zip(actual, eager(module, inputs), strict=True):
        assert relative_l2(got, wanted) <= RELATIVE_L2[precision]


def check_model(module, inputs):
    """Gives the dispatches in each precision."""
    with exported(module, inputs) as graph:
        for precision in RELATIVE_L2:
            assert_close(load(graph, precision=precision), module, inputs, precision)
            yield dispatches(graph)


def idle(work):
    return [each["operators"] for each in work if not REAL_WORK.search(str(each["operators"]))]


@pytest.fixture(scope="module")
def minilm():
    return transformers.AutoModel.from_pretrained(MINILM)


def test_resnet18():
    module = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    for work in check_model(module, (photograph(module),)):
        # A layer by Winograd's algorithm has two dispatches more, whose results are 4 x 4 tiles.
        assert sum("[4, 4, " not in each["notes"]["result"] for each in work) <= 30
        # The picture is repacked, so that the first layer fetches a pixel's channels at once.
        assert idle([each for each in work if "[1, 3, " not in each["notes"]["result"]]) == []


def test_minilm_with_a_padded_batch(minilm):
    texts = ["A cat sleeps on the warm windowsill all afternoon.", "It rains."]
    inputs = transformers.AutoTokenizer.from_pretrained(MINILM)(
        texts, padding=True, return_tensors="pt"
    )
    assert not inputs["attention_mask"].all()
    for work in check_model(minilm, dict(inputs)):
        assert idle(work) == []


def test_mobilenet_v2():
    module, inputs = torchvision.models.mobilenet_v2().eval(), (torch.randn(1, 3, 224, 224),)
    settle_batch_norms(module, inputs)
    errors = errors_of(module, inputs)
    assert within_bounds(errors), errors


@pytest.mark.parametrize(
    "sizes",
    [
        [(3, 37), (1, 1), (8, 5), (3, 37)],
        pytest.param([(8, 512), (1, 1), (1, 512), (8, 512)], marks=pytest.mark.full),
    ],
    ids=["short", "bounds"],
)
def test_one_minilm_bundle_serves_every_batch_and_length(minilm, sizes):
    def batch(rows, length):
        mask = torch.arange(length) < torch.randint(1, length + 1, (rows, 1))
        return {"input_ids": torch.randint(1000, 20000, mask.shape), "attention_mask": mask.long()}

    shape = {0: Dim("batch", min=1, max=8), 1: Dim("length", min=1, max=512)}
    with exported(minilm, batch(2, 9), {"input_ids": shape, "attention_mask": shape}) as graph:
        model = load(graph)
    for size in sizes:
        assert_close(model, minilm, batch(*size), "fp32")


def classify(*arguments):
    return subprocess.run([sys.executable, CLASSIFY, *arguments], capture_output=True, text=True)


def test_the_demo_classifies_a_picture_as_a_phone_saves_it(tmp_path):
    exif = Image.Exif()
    exif[Image.ExifTags.Base.Orientation] = 3
    Image.fromarray(skimage.data.coffee()).rotate(180).save(tmp_path / "my cup.jpg", exif=exif)
    done = classify(tmp_path / "my cup.jpg")
    assert done.returncode == 0, done.stderr
    assert "espresso" in re.findall(r"%  (.*)", done.stdout)[0]
    assert float(re.search(r"L2 error\): (\S+)", done.stdout)[1]) <= 1e-4


def test_the_demo_says_what_it_cannot_read_or_fetch(tmp_path, monkeypatch):
    done = classify(tmp_path / "missing.jpg")
    assert (done.returncode, "missing.jpg" in done.stderr) == (1, True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    done = classify()
    assert done.returncode == 1
    assert "could not fetch timm/resnet18.a1_in1k" in done.stderr
    assert "Traceback" not in done.stderr
