"""Gradient boosting (Friedman, 2001) and random forests (Breiman, 2001).

The features `x` are `(n, p)`, and the response `y`, `(n,)`, is binary or on the standard scale.
"""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import AnyArray, FloatArray
from simstudy_plugins.numerics.compiled.bins import Bins
from simstudy_plugins.numerics.compiled.families import inverse_link
from simstudy_plugins.numerics.compiled.jit import compiled
from simstudy_plugins.numerics.compiled.tree import NODE, Grower, grow, new_grower, sum_of_trees

#: The share of the rows that a bootstrap sample holds, 1 - 1/e.
_IN_BAG = 0.632


@attrs.frozen(eq=False)
class Ensemble:
    """A multiple of a sum of trees.

    Attributes:
        bins: Those that the trees split on.
        trees: Their nodes, `(trees, nodes)`.
        factor: What the sum is multiplied by.
    """

    bins: Bins
    trees: AnyArray
    factor: float

    def __call__(self, x: FloatArray) -> FloatArray:
        """The predictions, `(m,)`, for any rows, `(m, p)`."""
        return self.factor * sum_of_trees(self.trees, self.bins.of(x))


def boost(
    x: FloatArray,
    y: FloatArray,
    bins: Bins,
    *,
    start: FloatArray,
    is_binary: bool,
    trees: int,
    leaves: int,
    min_leaf: int,
    learning_rate: float,
) -> Ensemble:
    """What boosting adds to the linear predictor `start`, `(n,)`. Each tree is a Newton step."""
    grower = new_grower(x, bins, leaves, min_leaf, feature_share=1)
    nodes = _blank_trees(trees, grower)
    linear = np.array(start, dtype=np.float64)
    unused = np.random.default_rng(0)  # Every split tries every feature.
    _boost(grower, np.array(y, np.float64), linear, is_binary, float(learning_rate), nodes, unused)
    return Ensemble(bins, nodes, learning_rate)


def forest(
    x: FloatArray,
    y: FloatArray,
    bins: Bins,
    *,
    trees: int,
    leaves: int,
    min_leaf: int,
    feature_share: float,
    seed: int,
) -> Ensemble:
    """The mean of regression trees, each grown on a random 63% of the rows."""
    grower = new_grower(x, bins, leaves, min_leaf, feature_share)
    grower.residuals[:] = y
    nodes = _blank_trees(trees, grower)
    _bag(grower, nodes, np.random.default_rng(seed))
    return Ensemble(bins, nodes, 1 / trees)


def _blank_trees(count: int, grower: Grower) -> AnyArray:
    return np.zeros((count, 2 * len(grower.leaves) - 1), dtype=NODE)


@compiled
def _boost(
    grower: Grower,
    y: FloatArray,
    linear: FloatArray,
    is_binary: bool,
    learning_rate: float,
    trees: AnyArray,
    rng: np.random.Generator,
) -> None:
    residuals, weights, rows = grower.residuals, grower.weights, grower.rows
    for nodes in trees:
        for i in range(len(y)):
            mean = inverse_link(linear[i], is_binary)
            residuals[i] = y[i] - mean
            weights[i] = mean * (1 - mean) if is_binary else 1.0
            rows[i] = i
        leaf_count = grow(grower, len(y), nodes, rng)
        if leaf_count == 1:
            # With no split there is no step, and the next tree would find none either.
            nodes[0]["value"] = 0.0
            return
        for leaf in grower.leaves[:leaf_count]:
            step = learning_rate * nodes[leaf["node"]]["value"]
            for i in rows[leaf["start"] : leaf["stop"]]:
                linear[i] += step


@compiled
def _bag(grower: Grower, trees: AnyArray, rng: np.random.Generator) -> None:
    rows = grower.rows
    for nodes in trees:
        size = 0
        for i in range(len(rows)):
            rows[size] = i
            size += rng.random() < _IN_BAG
        grow(grower, size, nodes, rng)
