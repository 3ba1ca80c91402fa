"""ONNX's branches, loops, recurrent layers and sizes from data, against ONNX Runtime."""

import numpy as np
import pytest

import vkc
from e2e.onnx_harness import check, floats, ints, model_from, save


def test_a_size_from_data_is_bounded_by_the_name_in_the_error(tmp_path):
    model = model_from(
        """g (float[n] durations) => (float[?, 2] y) {
            whole = Cast<to = 7>(durations)
            total = ReduceSum<keepdims = 0>(whole)
            steps = Range(zero, total, one)
            real = Cast<to = 1>(steps)
            column = Unsqueeze(real, last)
            length = Unsqueeze(total, last)
            shape = Concat<axis = 0>(length, two)
            y = Expand(column, shape)
        }""",
        zero=np.int64(0),
        one=np.int64(1),
        last=ints(-1),
        two=ints(2),
    )
    path = save(model, tmp_path)
    with pytest.raises(
        vkc.Error, match=r"total: a size from data(.|\n)*--dim n=1:512 --dim total="
    ):
        vkc.compile(path, tmp_path / "model.vkb")
    runs = [{"durations": np.float32(each)} for each in ([3, 4], [0], [9, 9, 2])]
    check(path, *runs, dim=["n=1:4", "total=0:20"])
    with pytest.raises(vkc.Error, match="20"):
        vkc.load(tmp_path / "model.vkb")(np.float32([21]))


def test_bounds_that_follow_from_the_model_need_no_flag(tmp_path):
    model = model_from(
        """g (float[9] x, int64[1] start) => (float[?] y, float[?] z) {
            positive = Greater(x, zero)
            each = Cast<to = 7>(positive)
            count = ReduceSum(each)
            y = ConstantOfShape(count)
            z = Slice(x, start, count)
        }""",
        zero=np.float32(0),
    )
    runs = [
        {"x": floats(9, seed=seed), "start": ints(start)} for seed, start in enumerate([1, -8, 30])
    ]
    check(save(model, tmp_path), *runs)


def test_a_size_that_one_branch_reads_is_read_again_after_it(tmp_path):
    model = model_from(
        """g (float[6] x, bool c) => (float[?] y, float[?] z) {
            end = ArgMax(x)
            y = If(c) <then_branch = t () => (float[?] a) { a = Slice(x, zero, end) },
                       else_branch = e () => (float[?] b) { b = Neg(x) }>
            z = Slice(x, zero, end)
        }""",
        zero=ints(0),
    )
    check(save(model, tmp_path), *({"x": floats(6), "c": np.array(c)} for c in (True, False)))


LOOP = """g (float[3] x, int64 trips) => (float[3] last, float[?, 3] rows) {{
    last, rows = Loop({trips}, yes, x) <body = b (int64 i, bool go, float[3] v)
            => (bool again, float[3] next, float[3] row) {{
        step = Cast<to = 1>(i)
        next = Add(v, step)
        row = Mul(next, x)
        top = ReduceMax<keepdims = 0>(next)
        again = {again}
    }}>
}}"""


@pytest.mark.parametrize(
    ("trips", "again", "dim"),
    [
        ("trips", "Identity(go)", "trips=0:30"),
        ("trips", "Less(top, limit)", "trips=0:30"),
        ("few", "Less(top, limit)", None),
        ("endless", "Less(top, limit)", "rows=0:30"),
    ],
)
def test_loops(trips, again, dim, tmp_path):
    model = model_from(
        LOOP.format(trips=trips, again=again),
        yes=np.array(True),
        limit=np.float32(20),
        few=np.int64(5),
        endless=np.int64(2**63 - 1),
    )
    runs = [{"x": floats(3) + 8 * i, "trips": np.array(n)} for i, n in enumerate([12, 1, 3])]
    check(save(model, tmp_path), *runs, dim=dim)


def test_a_scan_of_a_dynamic_length(tmp_path):
    model = model_from(
        """g (float[2] first, float[2, n] x) => (float[2] last, float[2, n] y) {
            last, y = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1], scan_output_axes = [1],
                body = b (float[2] s, float[2] v) => (float[2] t, float[2] w) {
                    u = Add(s, v)
                    t = Tanh(u)
                    w = Mul(t, v)
                }>
        }"""
    )
    runs = [{"first": floats(2), "x": floats(2, n)} for n in (1, 11)]
    check(save(model, tmp_path), *runs, dim="n=1:12")


@pytest.mark.parametrize(
    ("layer", "gates"),
    [
        ('LSTM<hidden_size = 5, direction = "bidirectional">', 4),
        ('GRU<hidden_size = 5, direction = "reverse">', 3),
        ('GRU<hidden_size = 5, direction = "bidirectional", linear_before_reset = 1>', 3),
        ('RNN<hidden_size = 5, activations = ["Relu"]>', 1),
    ],
)
def test_recurrent_layers(layer, gates, tmp_path):
    directions = 2 if "bidirectional" in layer else 1
    model = model_from(
        f"""g (float[t, 2, 3] x, int32[2] lengths) => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {{
            y, h = {layer}(x, w, r, b, lengths, first)
        }}""",
        w=floats(directions, gates * 5, 3),
        r=floats(directions, gates * 5, 5, seed=1) / 2,
        b=floats(directions, gates * 10, seed=2),
        first=floats(directions, 2, 5, seed=3),
    )
    runs = [{"x": floats(t, 2, 3), "lengths": np.int32([t, t // 2 + 1])} for t in (1, 7)]
    check(save(model, tmp_path), *runs, dim="t=1:8", tolerance=1e-4)


def test_suppression_of_many_classes(tmp_path):
    model = model_from(
        """g (float[2, 30, 4] boxes, float[2, 6, 30] scores) => (int64[?, 3] kept) {
            kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        most=ints(4),
        overlap=np.float32([0.2]),
        least=np.float32([1]),
    )
    runs = [{"boxes": floats(2, 30, 4), "scores": floats(2, 6, 30) - low} for low in (0, 9)]
    check(save(model, tmp_path), *runs)


def test_nonzero_of_ones_needs_no_count(tmp_path):
    model = model_from(
        """g (float[n, 2] x) => (int64[2, ?] y) {
            shape = Shape(x)
            ones = ConstantOfShape<value = float[1] {1}>(shape)
            y = NonZero(ones)
        }"""
    )
    program = check(save(model, tmp_path), {"x": floats(3, 2)}, dim="n=1:5")
    assert len(program["dispatches"]) == 1


def test_random_operators_have_their_distributions(tmp_path):
    model = model_from(
        """g (float[4000] p) => (float[4000] a, float[4000] b, float[4000] c, int32[1, 4000] d) {
            a = RandomNormalLike<mean = 3.0, scale = 2.0>(p)
            b = RandomUniform<low = -1.0, high = 5.0, shape = [4000]>()
            c = Bernoulli(p)
            d = Multinomial<sample_size = 4000>(logits)
        }""",
        logits=np.log(np.float32([[1, 3]])),
    )
    vkc.compile(save(model, tmp_path), tmp_path / "model.vkb", subgroup_size=0)
    a, b, c, d = vkc.load(tmp_path / "model.vkb")(np.full(4000, 0.2, np.float32))
    np.testing.assert_allclose(
        [a.mean(), a.std(), b.mean(), b.min(), b.max()], [3, 2, 2, -1, 5], atol=0.15
    )
    np.testing.assert_allclose([c.mean(), d.mean()], [0.2, 0.75], atol=0.03)
