"""All that can be checked of runtime-lite/android without the NDK, Gradle or a phone."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from processes import call
from vkc._native import library_path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROJECT = ROOT / "runtime-lite/android"
ANDROID = "{http://schemas.android.com/apk/res/android}"


def test_the_project_names_what_exists():
    library = (PROJECT / "library/build.gradle.kts").read_text()
    paths = re.findall(r'"(\.\./[^"]+)"', library)
    assert len(paths) == 3
    assert all((PROJECT / "library" / path).exists() for path in paths)
    ElementTree.parse(PROJECT / "library/src/main/AndroidManifest.xml")
    activity = ElementTree.parse(PROJECT / "sample/src/main/AndroidManifest.xml").find(
        ".//activity"
    )
    name = activity.get(f"{ANDROID}name").removeprefix(".")
    assert (PROJECT / f"sample/src/main/java/vkc/sample/{name}.java").exists()


@pytest.fixture(scope="module")
def android_jar():
    """Only Debian's unstable suite has it. apt works in a folder of its own."""
    folder = ROOT / ".dev/android"
    jar = folder / "usr/share/java/com.android.android-23.jar"
    if jar.exists():
        return jar
    for name in ("lists/partial", "empty"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    mirror = call("apt-get", "indextargets", "--format=$(SITE)", "Label: Debian").split()[0]
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {mirror} sid main\n")
    apt = [
        "apt-get",
        f"-oDir::Cache={folder}",
        f"-oDir::Etc::SourceList={folder / 'sources.list'}",
        f"-oDir::Etc::SourceParts={folder / 'empty'}",
        f"-oDir::State::Lists={folder / 'lists'}",
    ]
    call(*apt, "update")
    call(*apt, "download", "libandroid-23-java", cwd=folder)
    call("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)
    return jar


@pytest.fixture(scope="module")
def classes(android_jar, tmp_path_factory):
    """Of the library and the sample, with Android's own java.* in place of the JDK's."""
    folder = tmp_path_factory.mktemp("android")
    sources = [
        *(ROOT / "runtime-lite/java/vkc").glob("*.java"),
        *PROJECT.rglob("*.java"),
        *(HERE / "android/java").rglob("*.java"),
    ]
    options = ["-source", "8", "-target", "8", "-Xlint:all,-options,-classfile", "-Werror"]
    call("javac", *options, "-bootclasspath", android_jar, "-d", folder, *sources)
    return folder


@pytest.mark.full
def test_the_shrunk_sample_keeps_what_the_native_code_finds_by_name(classes, android_jar, tmp_path):
    call(
        "proguard", "-injars", f"{classes}(vkc/**)", "-outjars", tmp_path / "app.jar",
        "-libraryjars", android_jar, "-libraryjars", f"{classes}(!vkc/**)", "-dontpreverify",
        "-include", ROOT / "runtime-lite/java/proguard-rules.pro",
        "-keep class vkc.sample.DetectActivity", "-keep class vkc.Android { public *; }",
    )  # fmt: skip
    names = ["vkc.Native", "vkc.TensorInfo", "vkc.VkcException"]
    kept = call("javap", "-p", "-s", "-cp", tmp_path / "app.jar", *names)
    jni = (ROOT / "runtime-lite/java/jni.cpp").read_text()
    for signature in re.findall(r'"(\(\S*\)[VZ])"', jni):
        assert f"descriptor: {signature}" in kept
    assert set(re.findall(r"native \S+ (\w+)\(", kept)) == native_functions()


def native_functions():
    jni = (ROOT / "runtime-lite/java/jni.cpp").read_text()
    return set(re.findall(r"^VKC_JNI\(\w+, (\w+)", jni, re.MULTILINE))


@pytest.mark.full
@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm-linux-gnueabihf"])
def test_the_native_library_links_for_arm_as_gradle_would_build_it(triple, tmp_path):
    build = library_path("vkc-runtime-lite").parents[1]
    call("cmake", "--build", build, "--target", "vkc-runtime-source")
    archive = next((build / "source-archive").iterdir())
    jdk = Path(shutil.which("javac")).resolve().parents[1] / "include"
    (tmp_path / "android.c").write_text(
        "void AHardwareBuffer_describe() {} void AHardwareBuffer_fromHardwareBuffer() {}"
    )
    call(f"{triple}-gcc", "-shared", "-fPIC", "android.c", "-o", "libandroid.so", cwd=tmp_path)
    includes = " ".join(
        f"-isystem {each}" for each in (HERE / "android/include", jdk, jdk / "linux")
    )
    call(
        "cmake", "-S", archive, "-B", tmp_path, "-G", "Ninja", "-DANDROID=ON", "-DVKC_BUILD_JNI=ON",
        "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_CXX_COMPILER={triple}-g++",
        f"-DCMAKE_CXX_FLAGS=-D__ANDROID__ {includes}",
        f"-DCMAKE_SHARED_LINKER_FLAGS=-L{tmp_path} -Wl,--no-undefined",
    )  # fmt: skip
    call("ninja", "-C", tmp_path, "-j", "2", "vkc-jni")

    library = tmp_path / "runtime-lite/java/libvkc-jni.so"
    exported = call(f"{triple}-nm", "-D", "--defined-only", library)
    assert set(re.findall(r"Java_vkc_Native_(\w+)", exported)) == native_functions()
    headers = call(f"{triple}-objdump", "-p", library)
    assert set(re.findall(r"LOAD .* align (\S+)", headers)) == {"2**14"}
