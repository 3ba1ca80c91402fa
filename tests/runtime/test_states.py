"""Forks share weights and not state, and a state can be saved, restored and copied."""

import numpy as np
import pytest

import vkc

# The first state takes two pieces to move.
SOURCE = """
    state @large f32[768, 3072]
    state @small f32[3] = [1.0, 2.0, {last}]
    method @forward {{
      %x = input f32[1] {{name="x"}}
      %large = state f32[768, 3072] @large
      %small = state f32[3] @small
      %grown = map f32[768, 3072] %large + %x[0] * to_float(index(d0 + d1))
      %doubled = map f32[3] %small * 2.0
      %corners = map f32[3] %grown[383 * d0 + 1, 1535 * d0] + %doubled
      update @large = %grown
      update @small = %doubled
      output %corners
    }}
"""


def compiled(folder, name, last=3.0, **flags):
    (folder / "model.vkir").write_text(SOURCE.format(last=last))
    vkc.compile(folder / "model.vkir", folder / name, subgroup_size=0, **flags)
    return folder / name


@pytest.fixture(scope="module", params=["buffer", "texture"])
def bundle(request, tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("states"), "model.vkb", storage=request.param)


def assert_next(model, *inputs):
    """Runs the last of the inputs, and expects the state to have had the others."""
    expected = sum(inputs) * (1918 * np.arange(3) + 1) + 2 ** len(inputs) * np.arange(1, 4)
    np.testing.assert_array_equal(model(np.float32(inputs[-1:]))[0], expected)


def test_forks_have_their_own_states_and_outlive_their_model(bundle):
    model = vkc.load(bundle)
    assert_next(model, 1)
    fork = model.fork()
    assert_next(fork, 5)
    assert_next(model, 1, 2)
    fork.copy_state(model)
    model.close()
    assert_next(fork, 1, 2, 3)
    assert_next(fork.fork(), 7)
    fork.reset()
    assert_next(fork, 4)


def test_a_saved_state_is_checked_and_restored(bundle, tmp_path):
    first, second = vkc.load(bundle), vkc.load(bundle)
    assert_next(first, 3)
    saved = first.save_state()
    assert_next(second, 1)
    for bad, reason in (
        (saved[:-1], "truncated or damaged"),
        (saved[:-1] + bytes([saved[-1] ^ 1]), "truncated or damaged"),
        (saved[1:], "not a saved state"),
        (b"", "not a saved state"),
        (vkc.load(compiled(tmp_path, "other.vkb", 4.0)).save_state(), "is that of bundle"),
    ):
        with pytest.raises(vkc.Error, match=reason):
            second.restore_state(bad)
    assert_next(second, 1, 1)
    second.restore_state(saved)
    assert_next(second, 3, 2)
