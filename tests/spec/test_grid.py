import numpy as np
import pytest

from simstudy import InputError
from simstudy.spec.grid import points
from simstudy.spec.study import Study

ONE = 1.0 * (np.arange(2000) == 700)
OTHER = 1.0 * (np.arange(2000) == 701)


def shown(levels):
    grid = points(Study({"law": "parametric"}, factors={"beta": levels}))
    return [point.shown["beta"] for point in grid]


@pytest.mark.parametrize(
    "levels",
    [[ONE, OTHER], [(ONE, 1), (OTHER, 1)], [{"b": ONE}, {"b": OTHER}], [lambda: 1, lambda: 2]],
)
def test_different_levels_are_never_shown_as_one(levels):
    assert len(set(shown(levels))) == 2


@pytest.mark.parametrize("levels", [[1, 1.0], [ONE, ONE.copy()], [(ONE, 1), (ONE.copy(), 1)]])
def test_the_same_level_twice_is_refused(levels):
    with pytest.raises(InputError, match="same level twice"):
        shown(levels)


def test_levels_share_one_type():
    assert repr(shown([1, 2])) == "[1, 2]"
    assert repr(shown([1, 2.5])) == "[1.0, 2.5]"
    assert shown([1, "many", True]) == ["1", "many", "True"]
