"""The barrier verifier catches races, and so the compiler's barriers are all needed."""

import pytest
import torch

from barrier_verifier import RaceError, verify_barriers, verify_program
from bundle_reader import Binding, read_programs
from e2e.harness import compile_bundle, exported


@pytest.mark.parametrize("storage", ["buffer", "texture"])
def test_deleting_any_barrier_is_caught(sample, tmp_path, storage):
    bundle = compile_bundle(sample.graph, target="portable", storage=storage)
    (dispatches,) = read_programs(bundle)[0].schedules.values()
    positions = [
        dispatch.barrier_position for dispatch in dispatches[1:] if dispatch.barrier_before
    ]
    assert len(positions) > 8
    for position in positions:
        data = bytearray(bundle.read_bytes())
        data[position] = 0
        (tmp_path / "racy.vkb").write_bytes(data)
        with pytest.raises(RaceError, match="no barrier separates"):
            verify_barriers(tmp_path / "racy.vkb")


def test_an_image_that_is_used_out_of_its_turn_is_caught(sample):
    bundle = compile_bundle(sample.graph, target="portable", storage="texture")
    (program,) = read_programs(bundle)
    (dispatches,) = program.schedules.values()
    first = next(dispatch for dispatch in dispatches if dispatch.discards)
    image = first.discards.pop(0)
    with pytest.raises(RaceError, match=f"image {image} out of its turn"):
        verify_program(program)
    first.discards.append(image)
    verify_program(program)

    reader = next(each for each in dispatches if Binding("image", image, 0, 0) in each.bindings[1:])
    reader.discards.append(image)
    reader.barrier_before = True
    with pytest.raises(RaceError, match=f"image {image}, which was discarded"):
        verify_program(program)
    reader.discards.pop()

    program.arena = dict.fromkeys(program.arena, range(16))
    with pytest.raises(RaceError, match="out of its turn"):
        verify_program(program)


class Accumulate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x):
        self.total += x
        return self.total.sum()


def test_a_race_from_one_run_to_the_next_is_caught():
    with exported(Accumulate().eval(), (torch.ones(8),)) as graph:
        (program,) = read_programs(compile_bundle(graph, target="portable"))
    program.schedules["forward"][0].barrier_before = False
    with pytest.raises(RaceError, match="in the next run"):
        verify_program(program)


def test_a_race_from_one_trip_to_the_next_is_caught():
    with exported(torch.nn.RNN(4, 4).eval(), (torch.ones(5, 1, 4),)) as graph:
        (program,) = read_programs(compile_bundle(graph, target="portable", subgroup_size=0))
    steps = program.steps["forward"]
    _, first, _ = steps[[kind for kind, *_ in steps].index("enter") + 1]
    # What comes before the loop cannot be the cause.
    for dispatch in program.schedules["forward"][:first]:
        dispatch.bindings = []
    program.schedules["forward"][first].barrier_before = False
    with pytest.raises(RaceError, match="no barrier separates"):
        verify_program(program)
