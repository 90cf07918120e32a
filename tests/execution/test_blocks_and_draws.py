import numpy as np
import pytest

import simstudy
from simstudy.execution.block_sizes import stretch
from simstudy.results.segment import Segment
from tests.studies import run, study


def test_a_generator_with_random_numbers_of_its_own_is_refused():
    its_own = np.random.default_rng(2024)

    def drawn(n, rng):
        return simstudy.Dataset({"Y": its_own.normal(size=n)}, outcome="Y", truth={"mean": 0})

    with pytest.raises(simstudy.InputError, match="random numbers of its own"):
        run(study(drawn, ["mean"]))


@pytest.mark.parametrize(
    ("estimands", "expected"), [(0, 1), (300, 1), (900, 3), (9000, 30), (100_000, 40)]
)
def test_blocks_with_many_estimands_may_take_longer(estimands, expected):
    assert stretch([Segment("cell", f"b{j}", {}) for j in range(estimands)]) == expected
