"""What phone compilers make of the models in the phone table."""

import json

import phone_table
import pytest
from meter import bundles, metal
from meter.gpus import GPUS
from phone_table import CASES, LEAST_OCCUPANCY, TABLED_GPUS

pytestmark = pytest.mark.full

RECORDED = json.loads(phone_table.COUNTS.read_text())
# One case for each bundle.
BUNDLES = list(
    {(case.model, case.quantize): name for name, case in reversed(CASES.items())}.values()
)

# As listed in docs/speed.md. These spill on Mali, and have low occupancy on Adreno.
SHORTFALLS = {
    "g610": {"resnet18_int8", "yolo11n"},
    "g720": {"resnet18", "resnet18_int8", "yolo11n"},
    "a750": {"resnet18", "efficientnet_b0", "yolo11n"},
}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phones")
    return phone_table.Builder(folder, folder)


@pytest.mark.parametrize("gpu", LEAST_OCCUPANCY)
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.without])
def test_nothing_spills_and_main_kernels_keep_threads_resident(builder, name, gpu):
    rows = builder.count(CASES[name], gpu, GPUS[gpu].target)
    spills, crowded = phone_table.spills(rows), phone_table.low_occupancy(rows, gpu)
    known, other = (spills, crowded) if GPUS[gpu].target == "mali" else (crowded, spills)
    assert other == set()
    if known and name in SHORTFALLS.get(gpu, ()):
        pytest.xfail("; ".join(sorted(known)))
    assert known == set()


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
