"""What phone compilers make of the models in the phone table."""

import json

import phone_table
import pytest
from meter import bundles, metal
from meter.gpus import GPUS
from phone_table import CASES, LEAST_OCCUPANCY, TABLED_GPUS

import vkc

pytestmark = pytest.mark.full

RECORDED = json.loads(phone_table.COUNTS.read_text())
# One case for each bundle.
BUNDLES = list(
    {(case.model, case.quantize): name for name, case in reversed(CASES.items())}.values()
)

# On the Adreno 750, some kernels of these trade occupancy for fewer fetches; see docs/phones.md.
CROWDED = {"resnet18", "efficientnet_b0", "yolo11n"}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phones")
    return phone_table.Builder(folder, folder)


@pytest.mark.parametrize("gpu", LEAST_OCCUPANCY)
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.attention is None])
def test_nothing_spills_and_main_kernels_keep_threads_resident(builder, name, gpu):
    rows = builder.count(CASES[name], gpu, GPUS[gpu].target)
    assert phone_table.spills(rows) == set()
    crowded = phone_table.low_occupancy(rows, gpu)
    if crowded and gpu == "a750" and name in CROWDED:
        pytest.xfail("; ".join(sorted(crowded)))
    assert crowded == set()


def test_few_pipelines_leaves_yolo_at_most_45(builder, tmp_path):
    graph = builder.graph(CASES["yolo11n"])
    vkc.compile(graph, tmp_path / "few.vkb", precision="fp16", target="mali", few_pipelines=True)
    _, dispatches = bundles.dispatches(tmp_path / "few.vkb", GPUS["g610"])
    assert len({dispatch.pipeline for dispatch in dispatches}) <= 45


@pytest.mark.parametrize("is_default", [False, True], ids=["own", "default"])
@pytest.mark.parametrize("gpu", TABLED_GPUS)
@pytest.mark.parametrize("name", CASES)
def test_slots_have_not_grown_by_a_tenth(builder, name, gpu, is_default):
    rows = builder.count(CASES[name], gpu, "default" if is_default else GPUS[gpu].target)
    recorded = RECORDED["slots"][name][f"{gpu} default" if is_default else gpu]
    assert phone_table.total_slots(rows) < 1.1 * recorded, (
        f"recorded with Mesa {RECORDED['mesa']}; `bench/phone_table.py --update` records them again"
    )


# The tests above compile the default bundle with the other two compilers.
@pytest.mark.parametrize(
    ("gpu", "target"),
    [(name, gpu.target) for name, gpu in GPUS.items() if name not in LEAST_OCCUPANCY]
    + [(name, "default") for name in ("rdna2", "m1", "bxs")],
)
@pytest.mark.parametrize("name", BUNDLES)
def test_every_pipeline_compiles(builder, name, gpu, target):
    case = CASES[name]
    _, dispatches = bundles.dispatches(builder.bundle(case, target), GPUS[gpu], case.method)
    assert dispatches
    assert all(dispatch.pipeline.stat().st_size for dispatch in dispatches)


@pytest.mark.parametrize("name", BUNDLES)
def test_metal_has_no_unoptimised_call_in_a_loop(builder, name):
    assert metal.unoptimised_calls(builder.bundle(CASES[name], "apple")) == {}


def test_unoptimised_calls_are_found_where_arithmetic_is_marked(builder):
    assert metal.unoptimised_calls(builder.bundle(CASES["bert_layer"], "portable"))
