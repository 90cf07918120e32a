"""Nearest neighbours, against a plain comparison of every pair."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from simstudy_plugins.numerics.neighbors import Neighbors

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "tied": lambda rng, shape: rng.integers(2, size=shape) / 3,
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    # So far out, the expansion of a squared distance has no right digit.
    "far from 0": lambda rng, shape: 1e8 + rng.integers(3, size=shape),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    ("n", "p", "wanted"), [(40, 2, 1), (900, 5, 2), (900, 20, 1), (700, 12, 150)]
)
def test_the_matches_are_the_nearest_rows_with_all_their_ties(draw, n, p, wanted):
    x = DRAWS[draw](np.random.default_rng(p), (n + 200, p))
    group, queries = Neighbors.of(x, np.arange(n)), x[n:]
    is_matched = np.zeros((len(queries), len(group.points)), dtype=bool)
    is_matched[group.nearest(queries, wanted)] = True

    distances = cdist(queries, x[:n])
    radius = np.sort(distances)[:, wanted - 1, None]
    np.testing.assert_array_equal(is_matched[:, group.point_of], distances <= radius * (1 + 1e-9))


def test_many_queries_keep_their_own_order():
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(50, 2)), rng.normal(size=(6000, 2))
    group = Neighbors.of(x, np.arange(50))
    matches = group.nearest(queries, 1)
    np.testing.assert_array_equal(matches.point, cdist(queries, group.points).argmin(axis=1))
