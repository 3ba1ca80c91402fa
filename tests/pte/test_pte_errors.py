"""What cannot be compiled gets a message with the cause and the way out."""

import pytest
from pte_files import data_files, pte

import vkc


def refusal(model, tmp_path, **flags):
    with pytest.raises(vkc.Error) as caught:
        vkc.compile(model, tmp_path / "out.vkb", **flags)
    assert not (tmp_path / "out.vkb").exists()
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "dynamic", "cause", "remedy"),
    [
        ("refused-xnnpack", None, "delegated to XnnpackBackend", "no partitioner"),
        ("refused-loop", None, "has a loop", "vkc.export"),
        ("refused-training", None, "linear_dW.default is a training operator", "eval()"),
        pytest.param("refused-scales", None, "lost its scales", "Vulkan", marks=pytest.mark.full),
        ("accumulator-vulkan", None, "updates a buffer", "alias_buffer_mutations"),
        ("external-vulkan", None, "stored outside", "--data FILE"),
        ("external-portable", None, "'0.weight' is stored outside", "--data FILE"),
        ("cnn-vulkan", "0:2", "no dimension that can vary", "exported with a static shape"),
        ("cnn_dynamic-vulkan", "1:0", "no dimension that can vary", "input0 [1, 3, 20, 20]"),
        ("cnn_dynamic-vulkan", "other.0:2", "no dimension that can vary", "forward.input0"),
        ("cnn_dynamic-vulkan", "0:4", "no dimension that can vary", "input0 [1, 3, 20, 20]"),
        ("cnn_dynamic-vulkan", "0:0", "at most 1", "[1, 3, 20, 20]"),
        ("cnn_dynamic-vulkan", ["0:3", "0:-1"], "dimension 3 of input0", "twice"),
        ("cnn_dynamic-vulkan", ["0:1=n", "0:2=n"], "3 and 20", "always equal"),
        ("cnn_dynamic-vulkan", "image:2", "'image:2'", "INPUT:DIM[=NAME]"),
    ],
)
def test_refusals(name, dynamic, cause, remedy, tmp_path):
    message = refusal(pte(name), tmp_path, dynamic=dynamic)
    assert cause in message
    assert remedy in message


def test_the_wrong_data_files(tmp_path):
    model, (other,) = pte("external-vulkan"), data_files("external-portable")
    assert "in none of the files given" in refusal(model, tmp_path, data=other)
    assert "not a .ptd file" in refusal(model, tmp_path, data=model)
    assert "absent.ptd: cannot read" in refusal(model, tmp_path, data=tmp_path / "absent.ptd")
    assert "give the .pte file" in refusal(other, tmp_path)


@pytest.mark.parametrize("name", ["cnn-vulkan", "cnn-portable"])
def test_a_file_that_is_cut_short(name, tmp_path):
    whole, cut = pte(name).read_bytes(), tmp_path / "cut.pte"
    for size in (8, 30, len(whole) // 2, len(whole) - 1):
        cut.write_bytes(whole[:size])
        assert f"{cut}: the file is damaged" in refusal(cut, tmp_path)
