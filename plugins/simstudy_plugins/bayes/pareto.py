"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.bayes.points import normalised

#: Over this k-hat, no practical number of draws is enough.
MAX_K_HAT = 0.7
#: The paper's weak prior on the shape: its centre, and how many draws it is worth.
_PRIOR_SHAPE = 0.5
_PRIOR_DRAWS = 10
#: A tail whose weights are all this near the largest has no shape to fit.
_FLAT_TAIL = 1e-6
_TINY = 1e-300


def reliable_below(draws: int) -> float:
    """The k-hat under which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(draws), MAX_K_HAT)


def fit_tail(excess: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A generalised Pareto's shape k and scale, for sorted rows of `(replicates, size)`.

    Zhang and Stephens (2009) average theta = -k / scale over a grid, by its profile likelihood.
    """
    size = excess.shape[1]
    nodes = 30 + int(math.sqrt(size))
    first_quartile = np.maximum(excess[:, int(size / 4 + 0.5) - 1, None], _TINY)
    spacing = 1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))
    thetas = 1 / excess[:, -1:] + spacing / (3 * first_quartile)

    shapes = np.log1p(-thetas[:, :, None] * excess[:, None]).mean(axis=2)
    log_likelihoods = size * (np.log(-thetas / shapes) - shapes - 1)
    theta = np.vecdot(normalised(log_likelihoods), thetas)

    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    shrunk_shape = (size * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (size + _PRIOR_DRAWS)
    return shrunk_shape, -shape / theta


def smooth(log_weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Normalised weights, `(replicates, draws)`, and k-hat, which is 0 for equal weights.

    The largest weights are replaced by the quantiles of a generalised Pareto fitted to them.
    """
    draws = log_weights.shape[1]
    size = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    order = np.argsort(weights, axis=1)[:, -size - 1 :]
    largest = np.take_along_axis(weights, order, axis=1)
    cutoff, tail = largest[:, :1], largest[:, 1:]

    shape, scale = fit_tail(tail - cutoff)
    log_survival = np.log1p(-(np.arange(size) + 0.5) / size)
    quantiles = cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival)
    is_flat = cutoff > 1 - _FLAT_TAIL
    smoothed = np.where(is_flat | ~np.isfinite(quantiles), tail, np.minimum(quantiles, 1))
    np.put_along_axis(weights, order[:, 1:], smoothed, axis=1)

    k_hat = np.where(np.isnan(shape), np.inf, shape)
    k_hat[is_flat[:, 0]] = 0
    return weights / weights.sum(axis=1, keepdims=True), k_hat
