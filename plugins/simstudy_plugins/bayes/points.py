"""Fixed points for integrals against a standard normal, so that every fit is deterministic."""

from __future__ import annotations

import math
from functools import lru_cache, reduce

import numpy as np
from numpy.polynomial import Polynomial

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
    z = normal_points(count, dimension)
    points = z * (1 + _stretch(normal_scores(count)) * z**4)
    eigenvalues, eigenvectors = np.linalg.eigh(points.T @ points / count)
    whitened: FloatArray = points @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    return whitened


def _stretch(z: FloatArray) -> float:
    """The least s > 0 at which x = z (1 + s z^4) has the normal's kurtosis: a quartic's root."""

    def moment(power: int) -> Polynomial:
        """E[x^power] as a polynomial in s, by the binomial theorem."""
        terms = range(power + 1)
        return Polynomial([math.comb(power, k) * np.mean(z ** (power + 4 * k)) for k in terms])

    roots = (moment(4) - _NORMAL_KURTOSIS * moment(2) ** 2).roots()
    return float(roots.real[(roots.imag == 0) & (roots.real > 0)].min())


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
