"""Fixed points for integrals against a standard normal, so that every fit is deterministic."""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.sobol import scrambled_sobol

#: The number of Gauss-Hermite nodes along each axis, by dimension.
HERMITE_NODES = {1: 40, 2: 20, 3: 10}
#: With fewer draws for each coordinate, their covariance is too near singular to whiten.
_DRAWS_PER_COORDINATE = 4
_NORMAL_KURTOSIS = 3


def draw_count(least: int, dimension: int) -> int:
    """At least `least` draws: a power of two, as Sobol's points need, and enough to whiten."""
    return int(2 ** np.ceil(np.log2(max(least, _DRAWS_PER_COORDINATE * dimension))))


def normal_scores(count: int) -> FloatArray:
    """The standard normal's quantiles at the middles of `count` equal slices, `(count,)`."""
    scores: FloatArray = normal_quantile((np.arange(count) + 0.5) / count)
    return scores


@lru_cache(maxsize=16)
def normal_points(count: int, dimension: int) -> FloatArray:
    """Normal scores in the order of Sobol's points, `(count, dimension)`.

    The second half mirrors the first, so odd moments are 0.
    """
    half = scrambled_sobol(dimension, count // 2, seed=0).T - 0.5
    ranks = np.vstack([half, -half]).argsort(axis=0).argsort(axis=0)
    return normal_scores(count)[ranks]


@lru_cache(maxsize=16)
def whitened_points(count: int, dimension: int) -> FloatArray:
    """`normal_points`, with the identity as their covariance and each kurtosis near 3.

    So a quadratic log density is integrated exactly, and a smooth one closely.
    """
    from scipy.optimize import brentq

    def stretched(z: FloatArray, stretch: float) -> FloatArray:
        return z * (1 + stretch * z**4)

    def excess_kurtosis(stretch: float) -> float:
        squares = stretched(normal_scores(count), stretch) ** 2
        return float((squares**2).mean() / squares.mean() ** 2 - _NORMAL_KURTOSIS)

    points = stretched(normal_points(count, dimension), brentq(excess_kurtosis, 0, 1))
    eigenvalues, eigenvectors = np.linalg.eigh(points.T @ points / count)
    whitened: FloatArray = points @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    return whitened


def product_rule(
    nodes: FloatArray, weights: FloatArray, dimension: int
) -> tuple[FloatArray, FloatArray]:
    """A rule of k nodes along every axis: points, `(k**dimension, dimension)`, and weights."""
    axes = np.meshgrid(*[nodes] * dimension, indexing="ij")
    points = np.stack(axes, axis=-1).reshape(-1, dimension)
    return points, reduce(np.outer, [weights] * dimension).ravel()


@lru_cache(maxsize=len(HERMITE_NODES))
def hermite_rule(dimension: int) -> tuple[FloatArray, FloatArray]:
    """Gauss-Hermite points, `(count, dimension)`, and their weights, which add up to 1."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODES[dimension])
    return product_rule(nodes, weights / weights.sum(), dimension)


def normalised(log_weights: FloatArray) -> FloatArray:
    """Weights that add up to 1 along the last axis, from their logarithms."""
    weights: FloatArray = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
