"""The meter's readers and its run of control flow, on made-up text and with no Mesa."""

import numpy as np
import pytest
from meter import alignment, ir3, lockstep, machine_code, metal, nir, nir_arithmetic, valhall
from meter.launch import Launch


def counting_loop(limit, body=""):
    """b1 tests the counter %4 against `limit`, and b4 is the rest of a trip."""
    return f"""
    block b0:
    32x3 %0 = @load_local_invocation_id
    32 %1 = load_const (0x00000000)
    32 %2 = load_const (0x00000001)
    32 %3 = {limit}
    loop {{
        block b1:
        32 %4 = phi b0: %1, b4: %6
        1 %5 = ige %4, %3
        if %5 {{
            block b2:
            break
        }} else {{
            block b3:
        }}
        block b4:
        32 %6 = iadd %4, %2
        {body}
        // succs: b1
    }}
    block b5:
    """


def shader_of(body, size=32):
    return nir.parse(f"workgroup_size: {size}, 1, 1\nmax_subgroup_size: 16\nimpl main {{{body}}}")


def profile(body, groups=1, size=32, **launch):
    return lockstep.profile(shader_of(body, size), 16, Launch((groups, 1, 1), **launch))


def test_a_subgroup_loops_as_long_as_its_slowest_lane():
    seen = profile(counting_loop("mov %0.x"))
    assert seen.issued["b4"] == 16 * 15 + 16 * 31
    assert seen.active["b4"] == sum(range(32))
    assert seen.issued["b5"] == 32
    assert not seen.assumptions


def test_lanes_beyond_the_workgroup_take_slots():
    seen = profile(counting_loop("load_const (0x00000003)"), size=20)
    assert (seen.issued["b4"], seen.active["b4"]) == pytest.approx((96, 60))


@pytest.mark.parametrize(
    "limit",
    [
        "@load_ubo (%2, %1) (align_mul=4)",
        "@load_const_ir3 (%1) (base=1)",
        "@load_push_constant (%1) (base=0, align_mul=256, align_offset=4)",
    ],
)
def test_a_trip_count_comes_from_the_launch(limit):
    seen = profile(counting_loop(limit), groups=5, uniforms=(7, 1), push_constants=(1, 7))
    assert seen.issued["b4"] == 5 * 32 * 7


def test_a_large_dispatch_is_sampled_fairly():
    body = counting_loop("umod %8.x, %9").replace(
        "32 %3", "32x3 %8 = @load_workgroup_id\n32 %9 = load_const (0x00000008)\n32 %3"
    )
    assert profile(body, groups=8192).issued["b4"] == pytest.approx(8192 * 32 * 3.5, rel=0.05)


def test_a_loop_that_depends_on_data_says_so():
    seen = profile(counting_loop("@load_ssbo (%1, %1)"))
    assert seen.issued["b4"] == 32
    assert seen.assumptions == {"a loop is counted once, as it depends on load_ssbo"}


def test_lanes_read_one_another():
    body = counting_loop("@read_invocation (%8, %2)").replace("32 %3", "32 %8 = mov %0.x\n32 %3")
    assert profile(body).issued["b4"] == 16 * 1 + 16 * 17


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("idiv", (-7, 2), -3),
        ("irem", (-7, 2), -1),
        ("ishr", (-8, 1), -4),
        ("ushr", (-8, 28), 15),
        ("umul_high", (-1, 16), 15),
        ("ilt_pan", (-1, 0), -1),
        ("ult", (-1, 0), 0),
    ],
)
def test_integers_wrap_at_their_own_width(name, operands, expected):
    function = nir_arithmetic.find(name, [32, 32], 32)
    assert function(*(np.array([x % 2**32], np.uint64) for x in operands)) == expected % 2**32


MALI_LOOP = """
    IADD_IMM.i32 r0, 0x0, #0x0
    ICMP_OR.s32.ge.m1 r1, r0, r2, 0x0
    BRANCHZ.reconverge r1^.h0, offset:4
    FMA.v2f16 r4, r5, r6, r4
    LOAD.i128.slot0 @r8:r9:r10:r11, r2, offset:0
    IMUL.i32 r0, r0, r3
    BRANCHZ.eq 0x0, offset:-6
    NOP.end
"""


def test_mali_code_is_matched_with_its_loop():
    blocks = machine_code.basic_blocks(valhall.read(MALI_LOOP, version=10).instructions)
    origins = alignment.align(blocks, shader_of(counting_loop("mov %2")).blocks)
    assert [origin.name for origin in origins] == ["b0", "b1", "b4", "b5"]
    assert blocks[2].slots == {"fma16": 1, "memory": 1, "integer": 2}
    product, load, multiply, _ = blocks[2].instructions
    assert (product.multiply_adds, load.units["memory"], multiply.units["sfu"]) == (2, 16, 1)


def test_adreno_counts_repeats_and_delays_but_not_the_preamble():
    text = """Native code
        shps #l1
        mul.f r0.x, c0.x, c0.y
        shpe
        l1:
        (ss)(rpt3)mad.f32 r0.x, (r)r1.x, r2.x, (r)r0.x
        (nop2) add.u r3.x, r3.x, 1
        ldp.u32 r4.x, p[r5.x], 1
        end
        nop"""
    [block] = machine_code.basic_blocks(ir3.read(text).instructions)
    assert block.slots == {"fma32": 4, "integer": 2, "nop": 2, "spill": 1}


def test_only_calls_inside_real_loops_are_found_in_metal():
    source = """
        [[clang::optnone]] T spvFMul(T l, T r)
        {
            return fma(l, r, T(0));
        }
        kernel void main0()
        {
            do
            {
                a = spvFMul(a, 1.0);
                for (int i = 0; i < 4; x = spvFMul(x, 2.0))
                {
                    if (b)
                    {
                        c = spvFMul(c, 3.0);
                    }
                    d = fma(d, d, d);
                }
            } while(false);
        }"""
    assert metal.calls_in_loops(source) == [
        "for (int i = 0; i < 4; x = spvFMul(x, 2.0))",
        "c = spvFMul(c, 3.0);",
    ]
