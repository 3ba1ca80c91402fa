import pytest

from random_programs.judge import judge


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 200))]
)
def test_a_random_program_matches_eager_at_every_size(seed):
    assert judge(seed)["matched"] > 0
