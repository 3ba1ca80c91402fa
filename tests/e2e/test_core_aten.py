"""Every overload of Core ATen, in every element type for which PyTorch defines it."""

import pytest
import torch

from e2e.core_aten_samples import SAMPLES, case_for, overload
from e2e.harness import Case, assert_matches, build, check, eager

# Random, of a shape that depends on data, or complex.
OUT_OF_SCOPE = {"rand", "randn", "randperm", "nonzero", "resize_", "_fft_c2r", "_fft_r2c"}
# They appear only with dynamic shapes, and have a test of their own.
SIZE_QUERIES = {
    "sym_size.int",
    "sym_numel",
    "sym_stride.int",
    "sym_storage_offset",
    "sym_is_contiguous",
}
SLOWER = [torch.uint8, torch.int8, torch.int16, torch.float16, torch.bfloat16, torch.float64]


def applies(name, case):
    if name == "upsample_bilinear2d.vec" and not case.inputs[0].is_floating_point():
        return False  # A stated limit.
    try:
        eager(case, case.inputs)
    except (RuntimeError, TypeError):
        return False
    return True


def test_the_samples_cover_core_aten():
    names = {
        name.removeprefix("aten::")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::") and "backward" not in name and not name.endswith(".out")
    }
    core = {name for name in names if torch.Tag.core in overload(name).tags}
    assert len(core) > 150
    assert core - OUT_OF_SCOPE - SIZE_QUERIES <= SAMPLES.keys()


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        torch.int32,
        torch.int64,
        torch.bool,
        *(pytest.param(dtype, marks=pytest.mark.full) for dtype in SLOWER),
    ],
    ids=str,
)
def test_every_overload(dtype):
    torch.manual_seed(0)
    cases = {name: case_for(name, dtype) for name in SAMPLES}
    cases = {name: case for name, case in cases.items() if applies(name, case)}
    if dtype == torch.float32:
        assert all(name.startswith("bitwise") for name in SAMPLES.keys() - cases.keys())
    assert len(cases) > 90
    check(cases)


def test_size_queries():
    aten = torch.ops.aten

    def queries(x):
        view = x[1:].transpose(0, 1)
        return (
            aten.sym_size.int(view, 1),
            aten.sym_numel(view),
            aten.sym_stride.int(view, 1),
            aten.sym_storage_offset(view),
            x * aten.sym_is_contiguous(view),
        )

    case = Case(queries)
    sizes = {0: torch.export.Dim("rows", min=3, max=9), 1: torch.export.Dim("columns", max=7)}
    model = build(case, (torch.ones(4, 5),), dynamic_shapes=((sizes,),))
    x = torch.ones(6, 3)
    assert_matches(model(x), eager(case, (x,)))
