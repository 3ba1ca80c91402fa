"""The Java API, as it is compiled and after ProGuard has shrunk it."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch import nn

import vkc
from processes import call
from vkc._native import library_path

HERE = Path(__file__).resolve().parent
API = HERE.parents[1] / "runtime-lite/java"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    sources = [*API.glob("vkc/*.java"), *HERE.glob("java/*.java")]
    call("javac", "--release", "8", "-Xlint:all,-options", "-Werror", "-d", folder, *sources)
    return folder


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """Its state starts from bytes of the file, which a reset reads again."""
    source = tmp_path_factory.mktemp("counter") / "counter.vkir"
    source.write_text("""
        state @total f32[3] = [1.0, 2.0, 3.0]
        method @forward {
          %old = state f32[3] @total
          %new = map f32[3] %old + 1.0
          update @total = %new
          output %new
        }
    """)
    vkc.compile(source, source.with_suffix(".vkb"), target="portable")
    return source.with_suffix(".vkb")


def java(class_path, *arguments):
    # The JVM has loaded the system's C++ runtime before a driver can ask for its own.
    return call(
        "java", "-Xcheck:jni", f"-Djava.library.path={library_path('vkc-jni').parent}",
        "-cp", class_path, *arguments, timeout=300, LD_LIBRARY_PATH=str(Path(sys.prefix) / "lib"),
    )  # fmt: skip


def test_java_classifies_a_photograph(classes, tmp_path):
    torch.manual_seed(0)
    layers = (nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    classifier = nn.Sequential(*layers, nn.Linear(8, 5), nn.Softmax(1)).eval()
    pixels = data.astronaut()[::16, ::16].copy()
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    image = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    vkc.export(classifier, (image,), tmp_path / "model.fb")
    vkc.compile(tmp_path / "model.fb", tmp_path / "model.vkb")

    scores = java(classes, "Classify", tmp_path / "model.vkb", tmp_path / "picture.png")
    expected = classifier(image)[0].detach().numpy()
    np.testing.assert_allclose([float(line) for line in scores.split()], expected, rtol=1e-4)


def shrink(classes, jar, *mains):
    jdk = Path(shutil.which("javac")).resolve().parents[1]
    call(
        "proguard", "-injars", f"{classes}(!Classify*)", "-outjars", jar,
        "-libraryjars", f"{jdk}/jmods/java.base.jmod(classes/java/**;!module-info.class)",
        "-include", API / "proguard-rules.pro",
        *(f"-keep class {main} {{ public static void main(...); }}" for main in mains),
    )  # fmt: skip
    return jar


def test_a_model_keeps_its_mapped_bundle_under_proguard(classes, counter, tmp_path):
    jar = shrink(classes, tmp_path / "app.jar", "KeepsItsBundle")
    assert java(jar, "KeepsItsBundle", counter).split() == ["2.0", "3.0", "4.0"]
