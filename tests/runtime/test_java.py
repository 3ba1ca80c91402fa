"""The Java API, as it is compiled and after ProGuard has shrunk it."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch import nn

import vkc
from e2e.harness import Case
from processes import call
from vkc._native import library_path
from vkc.vision import ImageInput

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


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    source = tmp_path_factory.mktemp("mixed") / "mixed.vkir"
    source.write_text("""
        method @forward {
          %x = input f32[2, 3] {name="x", alias="X"}
          %b = input i32[3] {name="b", as=u8}
          %s = reduce f32[2] over [3] sum(%x[d0, d1] * to_float(%b[d1]))
          %y = map f32[2, 3] %s[d0] + %x
          %c = map i32[3] %b + 1
          output %s
          output %c {as=u8}
          output %c {name="wide", as=i64}
          output %y
        }
        method @other {
          %y = map f32[1] 1.0
          output %y
        }
    """)
    vkc.compile(source, source.with_suffix(".vkb"), target="portable")
    return source.with_suffix(".vkb")


def test_each_call_of_the_api(classes, mixed):
    assert java(classes, "EachCall", mixed) == "done\n"


def write_java_8_library(jar):
    """ProGuard 6 cannot read a newer JDK's classes, but javac keeps older ones' signatures."""
    signatures = Path(shutil.which("javac")).resolve().parents[1] / "lib/ct.sym"
    with zipfile.ZipFile(signatures) as source, zipfile.ZipFile(jar, "w") as library:
        for name in source.namelist():
            if found := re.fullmatch(r"\w*8\w*/java\.base/(java/.*)\.sig", name):
                # They are stamped with the JDK's own version, and Java 8's is 52.
                code = source.read(name)
                library.writestr(f"{found[1]}.class", code[:6] + bytes([0, 52]) + code[8:])
    return jar


def shrink(classes, jar, *mains):
    call(
        "proguard", "-injars", f"{classes}(!Classify*)", "-outjars", jar,
        "-libraryjars", write_java_8_library(jar.with_name("java8.jar")),
        "-include", API / "proguard-rules.pro",
        *(f"-keep class {main} {{ public static void main(...); }}" for main in mains),
    )  # fmt: skip
    return jar


@pytest.fixture(scope="module")
def jar(classes, tmp_path_factory):
    return shrink(
        classes, tmp_path_factory.mktemp("jar") / "app.jar", "KeepsItsBundle", "EachCall", "Frames"
    )


def test_each_call_works_under_proguard(jar, mixed):
    assert java(jar, "EachCall", mixed) == "done\n"


def test_a_model_keeps_its_mapped_bundle_under_proguard(jar, counter):
    assert java(jar, "KeepsItsBundle", counter).split() == ["2.0", "3.0", "4.0"]


def test_frames_and_narrow_rows_work_under_proguard(jar, tmp_path):
    framed = Case(
        lambda front, x, b: ((front(x)[0, 0] * 255).round().byte(), b + 1),
        layers=[ImageInput((2, 2))],
    )
    frame = torch.from_numpy(vkc.Frame("rgba", np.zeros((2, 2, 4), np.uint8)).pack())
    vkc.export(framed, (frame, torch.zeros(2, 3, dtype=torch.uint8)), tmp_path / "m.fb")
    vkc.compile(tmp_path / "m.fb", tmp_path / "m.vkb", narrow_io=True, target="portable")
    assert java(jar, "Frames", tmp_path / "m.vkb").splitlines() == [
        "true 1",
        "[30, 10, 40, 20]",
        "[60, 50, 60, 50]",
        "203040000050607 6",
        "plane 0 of a 2x2 image ends at byte 5, but there are 4",
    ]
