"""One bundle serves unlike drivers, each by its best program."""

import json
import os
from pathlib import Path

import pytest

from e2e.harness import RELATIVE_L2, compile_bundle
from e2e.sample import command, inspect

SWIFTSHADER = Path(
    os.environ.get("VKC_SWIFTSHADER_ICD", "/usr/lib/chromium/vk_swiftshader_icd.json")
)
TARGETS = ["portable", "adreno", "mali", "powervr", "apple", "nvidia"]


def lavapipe(width):
    return {"LP_NATIVE_VECTOR_WIDTH": str(32 * width)}


def program_on(bundle, driver):
    report = command("bench", bundle, "--json", "--runs", 1, environment=driver)
    return json.loads(report.stdout)["program"]


@pytest.fixture(scope="module", params=["fp32", "fp16"])
def default_bundle(request, sample, tmp_path_factory):
    bundle = compile_bundle(sample.graph, precision=request.param)
    return bundle.rename(tmp_path_factory.mktemp("default") / "sample.vkb"), request.param


@pytest.mark.parametrize("width", [4, 8, 16])
def test_default_bundle_on_lavapipe(sample, default_bundle, width):
    bundle, precision = default_bundle
    best = next(
        p for p in inspect(bundle)["programs"] if p["requirements"]["subgroup_size"] == width
    )
    assert {pipeline["required_subgroup_size"] for pipeline in best["pipelines"]} == {0, width}
    assert program_on(bundle, lavapipe(width)) == best["name"]
    assert sample.error_on(bundle, lavapipe(width)) <= RELATIVE_L2[precision]


def test_default_bundle_on_swiftshader(sample, default_bundle):
    if not SWIFTSHADER.exists() and "CI" not in os.environ:
        pytest.skip("SwiftShader is not installed; set VKC_SWIFTSHADER_ICD")
    bundle, precision = default_bundle
    driver = {"VK_DRIVER_FILES": str(SWIFTSHADER)}
    assert program_on(bundle, driver) == "default/subgroup4"
    assert sample.error_on(bundle, driver) <= RELATIVE_L2[precision]


def test_default_bundle_stores_its_weights_once_and_ends_in_a_baseline(default_bundle):
    bundle, _ = default_bundle
    programs = inspect(bundle)["programs"]
    assert {p["requirements"]["subgroup_size"] for p in programs} == {0, 4, 8, 16, 32, 64}
    assert programs[-1]["requirements"]["features"] == []
    assert programs[-1]["requirements"]["subgroup_operations"] == []
    shaders = {p["shader"]: p["spirv_bytes"] for each in programs for p in each["pipelines"]}
    assert bundle.stat().st_size - sum(shaders.values()) < 1.5 * programs[0]["weight_bytes"]


def test_a_size_that_the_device_lacks_is_refused(sample, tmp_path):
    bundle = compile_bundle(sample.graph, subgroup_size=64)
    assert len(inspect(bundle)["programs"]) == 1
    refusal = command(
        "run", bundle, "-i", sample.input, "-o", tmp_path, status=1, environment=lavapipe(8)
    )
    assert "64" in refusal.stderr
    assert "8 to 8" in refusal.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_each_builtin_target_runs_here_by_some_program(sample, target):
    bundle = compile_bundle(sample.graph, target=target, precision="fp16")
    assert inspect(bundle)["programs"][-1]["name"] == f"{target}/baseline"
    assert sample.error_on(bundle) <= RELATIVE_L2["fp16"]


def test_several_targets_keep_their_order(sample):
    bundle = compile_bundle(sample.graph, target=["powervr", "portable"])
    names = [program["name"] for program in inspect(bundle)["programs"]]
    assert names == ["powervr/no-subgroups", "powervr/baseline", "portable/baseline"]
    assert sample.error_on(bundle) <= RELATIVE_L2["fp32"]


def test_native_is_the_target_file_of_this_device(sample, tmp_path):
    (tmp_path / "gpu.json").write_text(command("device", "--json").stdout)
    native = compile_bundle(sample.graph, target="native").read_bytes()
    bundle = compile_bundle(sample.graph, target=tmp_path / "gpu.json")
    assert bundle.read_bytes() == native
    assert sample.error_on(bundle) <= RELATIVE_L2["fp32"]


def test_portable_stays_within_the_android_baseline_and_fp16_halves_its_weights(sample):
    baseline_2022 = {
        "workgroup_invocations": 128,
        "shared_memory_bytes": 16 << 10,
        "storage_buffer_bytes": 128 << 20,
        "storage_buffers": 4,
        "storage_images": 4,
        "sampled_images": 16,
        "image_extent": 4096,
        "subgroup_size": 0,
    }
    weight_bytes = {}
    for precision in ("fp32", "fp16"):
        (program,) = inspect(compile_bundle(sample.graph, target="portable", precision=precision))[
            "programs"
        ]
        assert program["requirements"]["features"] == []
        for name, limit in baseline_2022.items():
            assert program["requirements"][name] <= limit, name
        weight_bytes[precision] = program["weight_bytes"]
    assert weight_bytes["fp16"] <= 0.52 * weight_bytes["fp32"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("target", ["portable", "adreno"])
def test_the_arena_is_near_the_peak_of_live_bytes(sample, target, precision):
    bundle = compile_bundle(sample.graph, target=target, precision=precision)
    program = inspect(bundle)["programs"][0]
    assert bool(program["images"]) == (target == "adreno")
    assert 0.9 <= program["arena_bytes"] / program["notes"]["peak_live_bytes"] <= 1.1
