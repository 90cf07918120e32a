"""Draws from standard noise, for the distributions that have no one-line formula."""

from __future__ import annotations

import numpy as np

from simstudy.data import Array
from simstudy.errors import InputError

_MOST_STEPS = 200


def _count(u: Array, at_zero: Array, a: Array, b: Array, name: str, *parameters: Array) -> Array:
    """The quantile of a count whose probabilities obey p(k) = p(k - 1) (a + b / k).

    Summing them is many times quicker than SciPy, which is left with the large counts.
    """
    shape = np.broadcast_shapes(u.shape, at_zero.shape)
    u, mass, a, b = (np.broadcast_to(x, shape).ravel() for x in (u, at_zero, a, b))
    counts = np.full(u.size, np.nan)
    open_ = np.flatnonzero(mass > 1e-60)
    left, mass, a, b = u[open_], mass[open_], a[open_], b[open_]
    for start in range(0, _MOST_STEPS, 8):
        steps = np.full(len(open_), float(start))
        for k in range(start + 1, start + 9):
            left = left - mass
            steps += left > 0
            mass = mass * np.maximum(a + b / k, 0)
        done = left <= 0
        counts[open_[done]] = steps[done]
        open_, left, mass, a, b = (x[~done] for x in (open_, left, mass, a, b))
        if not len(open_):
            break
    if (rest := np.isnan(counts)).any():
        import scipy.stats

        others = (np.broadcast_to(x, shape).ravel()[rest] for x in parameters)
        counts[rest] = np.maximum(getattr(scipy.stats, name).ppf(u[rest], *others), 0)
    return counts.reshape(shape)


def poisson(u: Array, mean: Array) -> Array:
    return _count(u, np.exp(-mean), np.zeros(()), mean, "poisson", mean)


def binomial(u: Array, trials: Array, p: Array) -> Array:
    odds = p / (1 - p)
    return _count(u, (1 - p) ** trials, -odds, (trials + 1) * odds, "binom", trials, p)


def negative_binomial(u: Array, mean: Array, shape: Array) -> Array:
    """The variance is mean + mean**2 / shape."""
    q = mean / (mean + shape)
    return _count(u, (1 - q) ** shape, q, (shape - 1) * q, "nbinom", shape, 1 - q)


def category_values(probabilities: Array, values: Array | None) -> Array:
    if probabilities.ndim != 3:
        raise InputError("categorical() needs a list of probabilities")
    if values is None:
        return np.arange(float(len(probabilities)))[:, None, None]
    if values.ndim != 3 or len(values) != len(probabilities):
        raise InputError("categorical() needs as many values as probabilities")
    return values


def categorical(u: Array, probabilities: Array, values: Array | None) -> Array:
    values = category_values(probabilities, values)
    cumulative = probabilities.cumsum(axis=0)
    if (gap := np.abs(cumulative[-1] - 1)).max() > 1e-6:
        total = cumulative[-1].flat[gap.argmax()]
        raise InputError(f"the probabilities of categorical() add up to {total:g}, not 1")
    drawn = np.broadcast_to(values[0], u.shape)
    for below, value in zip(cumulative[:-1], values[1:]):
        drawn = np.where(u >= below, value, drawn)
    return drawn


def mvnormal(
    z: Array, mean: Array, sd: Array, ar1: Array | None, exchangeable: Array | None
) -> Array:
    """Correlate independent normals along the first axis."""
    if ar1 is not None and exchangeable is not None:
        raise InputError("mvnormal() takes ar1= or exchangeable=, not both")
    if ar1 is not None:
        first, z = z[0], z * np.sqrt(1 - ar1**2)
        z[0] = first
        for j in range(1, len(z)):
            z[j] += ar1 * z[j - 1]
    if exchangeable is not None:
        common = 1 + (len(z) - 1) * exchangeable
        if np.any(common < 0):
            raise InputError(f"{len(z)} variables cannot all have so negative a correlation")
        centre = z.mean(axis=0)
        z = np.sqrt(1 - exchangeable) * (z - centre) + np.sqrt(common) * centre
    return mean + sd * z
