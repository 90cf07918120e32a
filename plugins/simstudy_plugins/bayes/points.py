"""Fixed standard normal points, so that every approximation is deterministic."""

from __future__ import annotations

from functools import lru_cache, reduce

import attrs
import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import Array


@attrs.define
class Gaussian:
    """`mean` is `(replicates, dimension)`, and the covariance is `factor @ factor.T`."""

    mean: Array
    factor: Array

    def at(self, normal: Array) -> Array:
        return self.mean[:, None] + normal @ self.factor.mT

    def take(self, which: Array) -> Gaussian:
        return Gaussian(self.mean[which], self.factor[which])

    @property
    def sd(self) -> Array:
        return np.sqrt(np.vecdot(self.factor, self.factor))


def draw_count(least: int, dimension: int) -> int:
    """A power of two, and enough to whiten."""
    return int(2 ** np.ceil(np.log2(max(least, 4 * dimension))))


@lru_cache(maxsize=16)
def normal_points(count: int, dimension: int, whitened: bool = True) -> Array:
    """Sobol's points with their mirror images, `(count, dimension)`.

    Odd moments are 0. If whitened, the covariance is the identity and each margin's kurtosis is
    near 3, so that a quadratic log density is integrated exactly and a smooth one closely.
    """
    from scipy.optimize import brentq
    from scipy.stats import qmc

    half = qmc.Sobol(dimension, rng=0).random(count // 2) - 0.5
    ranks = np.vstack([half, -half]).argsort(axis=0).argsort(axis=0)
    scores = normal_quantile((np.arange(count) + 0.5) / count)
    if not whitened:
        return scores[ranks]

    def excess(stretch: float) -> float:
        squares = (scores * (1 + stretch * scores**4)) ** 2
        return float((squares**2).mean() / squares.mean() ** 2 - 3)

    points = (scores * (1 + brentq(excess, 0, 1) * scores**4))[ranks]
    values, vectors = np.linalg.eigh(points.T @ points / count)
    return points @ (vectors / np.sqrt(values)) @ vectors.T


def product_rule(nodes: Array, weights: Array, dimension: int) -> tuple[Array, Array]:
    grids = np.meshgrid(*[nodes] * dimension, indexing="ij")
    return np.stack(grids, axis=-1).reshape(-1, dimension), reduce(
        np.outer, [weights] * dimension
    ).ravel()


@lru_cache(maxsize=3)
def hermite_rule(dimension: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss((40, 20, 10)[dimension - 1])
    return product_rule(nodes, weights / weights.sum(), dimension)


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
