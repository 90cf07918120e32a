"""Sobol's points, against SciPy's."""

import numpy as np
import pytest
from scipy.stats import qmc

from simstudy_plugins.numerics.sobol import scrambled_sobol


@pytest.mark.parametrize(
    ("dimensions", "points"), [(1, 1), (1, 2), (7, 1000), (40, 2**15), (1111, 256)]
)
def test_the_points_are_those_of_scipy_moved_off_zero(dimensions, points):
    for seed in (0, 5):
        sobol = qmc.Sobol(dimensions, rng=np.random.default_rng(seed))
        expected = sobol.random_base2((points - 1).bit_length())[:points].T + 2.0**-31
        np.testing.assert_array_equal(scrambled_sobol(dimensions, points, seed), expected)


def test_dimensions_beyond_the_table_are_stratified_and_independent_of_the_others():
    points = scrambled_sobol(2300, 1024, seed=1)
    assert (np.sort((points * 1024).astype(int)) == np.arange(1024)).all()
    correlations = np.corrcoef(points[:50], points[1111:1161])[:50, 50:]
    assert np.abs(correlations).max() < 5 / np.sqrt(1024)
