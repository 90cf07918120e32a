"""Draws from standard noise, for the distributions that need more than a line.

u is uniform from 0 to 1, and z is standard normal. Parameters broadcast against the noise, and a
draw has the noise's shape.
"""

from __future__ import annotations

import numpy as np

from simstudy.data import FloatArray
from simstudy.errors import InputError
from simstudy.expressions.functions import normal_cdf

#: Probabilities are summed up to this count. Larger counts are left to SciPy.
_LARGEST_SUMMED_COUNT = 200
#: How many are summed before the finished draws are set aside, which costs more than a term.
_TERMS_AT_ONCE = 8
#: With less probability than this at 0, a count is too large to sum up to.
_LEAST_MASS_AT_ZERO = 1e-60
#: How far from 1 the probabilities of categories may add up.
_TOTAL_TOLERANCE = 1e-6
#: How far from symmetric, or below semidefinite, rounding may leave a correlation matrix.
_MATRIX_ROUNDING = 1e-9


def normal(z: FloatArray, mean: FloatArray, sd: FloatArray) -> FloatArray:
    """mean + sd z, which for a standard normal is the noise itself."""
    is_standard = np.ndim(mean) == np.ndim(sd) == 0 and mean == 0 and sd == 1
    return z if is_standard else mean + sd * z


def bernoulli(u: FloatArray, p: FloatArray) -> FloatArray:
    """The Bernoulli quantile at u."""
    return (u >= 1 - p).astype(float)


def poisson(u: FloatArray, mean: FloatArray) -> FloatArray:
    """The Poisson quantile at u."""
    counts = _summed_quantile(u, mass_at_zero=np.exp(-mean), a=np.zeros(()), b=mean)
    return _finish_with_scipy(counts, u, "poisson", mean)


def binomial(u: FloatArray, trials: FloatArray, p: FloatArray) -> FloatArray:
    """The binomial quantile at u."""
    odds = p / (1 - p)
    counts = _summed_quantile(u, mass_at_zero=(1 - p) ** trials, a=-odds, b=(trials + 1) * odds)
    return _finish_with_scipy(counts, u, "binom", trials, p)


def negative_binomial(u: FloatArray, mean: FloatArray, shape: FloatArray) -> FloatArray:
    """The quantile at u of the negative binomial with the variance mean + mean**2 / shape."""
    q = mean / (mean + shape)
    counts = _summed_quantile(u, mass_at_zero=(1 - q) ** shape, a=q, b=(shape - 1) * q)
    return _finish_with_scipy(counts, u, "nbinom", shape, 1 - q)


def _summed_quantile(
    u: FloatArray, mass_at_zero: FloatArray, a: FloatArray, b: FloatArray
) -> FloatArray:
    """The quantile of a count with P(k) = P(k - 1) (a + b / k), which is Panjer's recursion.

    Summing the probabilities is many times quicker than SciPy. A count that is too large is NaN.
    """
    shape = np.broadcast_shapes(u.shape, mass_at_zero.shape)
    u, mass, a, b = (np.broadcast_to(x, shape).ravel() for x in (u, mass_at_zero, a, b))
    counts = np.full(u.size, np.nan)

    unfinished = np.flatnonzero(mass > _LEAST_MASS_AT_ZERO)
    remainder, mass, a, b = (x[unfinished] for x in (u, mass, a, b))
    for start in range(0, _LARGEST_SUMMED_COUNT, _TERMS_AT_ONCE):
        reached = np.full(len(unfinished), float(start))
        for k in range(start + 1, start + _TERMS_AT_ONCE + 1):
            remainder = remainder - mass  # u - P(count < k)
            reached += remainder > 0
            mass = mass * np.maximum(a + b / k, 0)
        is_done = remainder <= 0
        counts[unfinished[is_done]] = reached[is_done]
        unfinished = unfinished[~is_done]
        if len(unfinished) == 0:
            break
        remainder, mass, a, b = (x[~is_done] for x in (remainder, mass, a, b))
    return counts.reshape(shape)


def _finish_with_scipy(
    counts: FloatArray, u: FloatArray, distribution: str, *parameters: FloatArray
) -> FloatArray:
    """`counts`, with each NaN replaced by the quantile of a distribution of `scipy.stats`."""
    is_large = np.isnan(counts)
    if is_large.any():
        import scipy.stats

        arguments = [np.broadcast_to(x, counts.shape)[is_large] for x in (u, *parameters)]
        # SciPy's quantile at 0 is -1.
        counts[is_large] = np.maximum(getattr(scipy.stats, distribution).ppf(*arguments), 0)
    return counts


def category_values(probabilities: FloatArray, values: FloatArray | None) -> FloatArray:
    """The value of each category, by default 0, 1, 2 and so on.

    Both arguments and the result broadcast to (categories, replicates, n).
    """
    if probabilities.ndim != 3:
        raise InputError("categorical() needs a list of probabilities")
    if values is None:
        return np.arange(len(probabilities), dtype=np.float64)[:, None, None]
    if values.ndim != 3 or len(values) != len(probabilities):
        raise InputError("categorical() needs as many values as probabilities")
    return values


def categorical(u: FloatArray, probabilities: FloatArray, values: FloatArray | None) -> FloatArray:
    """The value of the category in whose part of the interval from 0 to 1 each u falls."""
    values = category_values(probabilities, values)
    cumulative = probabilities.cumsum(axis=0)
    totals = cumulative[-1]
    worst_total = totals.flat[np.abs(totals - 1).argmax()]
    if abs(worst_total - 1) > _TOTAL_TOLERANCE:
        raise InputError(f"the probabilities of categorical() add up to {worst_total:g}, not 1")

    drawn = np.broadcast_to(values[0], u.shape)
    for threshold, value in zip(cumulative[:-1], values[1:]):
        drawn = np.where(u >= threshold, value, drawn)
    return drawn


def categorical_mean(probabilities: FloatArray, values: FloatArray | None) -> FloatArray:
    """The mean of the categories' values."""
    mean: FloatArray = np.sum(probabilities * category_values(probabilities, values), axis=0)
    return mean


def arm_probabilities(p: FloatArray) -> FloatArray:
    """Each arm's chance, (arms, replicates, n), from all of them or from the second of two."""
    if p.ndim == 3:
        return p
    return np.stack([np.atleast_2d(1 - p), np.atleast_2d(p)])


def randomize(u: FloatArray, p: FloatArray, values: FloatArray | None) -> FloatArray:
    """The value of one unit's arm."""
    if p.ndim < 3 and values is None:
        return bernoulli(u, p)
    return categorical(u, arm_probabilities(p), values)


def randomize_mean(p: FloatArray, values: FloatArray | None) -> FloatArray:
    """The mean of the arms' values."""
    if p.ndim < 3 and values is None:
        return p
    return categorical_mean(arm_probabilities(p), values)


def gompertz(u: FloatArray, shape: FloatArray, scale: FloatArray) -> FloatArray:
    """A time whose hazard is exp(shape t) / scale. With a negative shape, some are infinite."""
    exponential = -scale * np.log1p(-u)
    return np.where(shape == 0, exponential, np.log1p(np.maximum(shape * exponential, -1)) / shape)


def gompertz_survival(t: float, shape: FloatArray, scale: FloatArray) -> FloatArray:
    """The chance that such a time is above t."""
    cumulative_hazard = np.where(shape == 0, t, np.expm1(shape * t) / shape) / scale
    chance: FloatArray = np.exp(-cumulative_hazard)
    return chance


def lognormal_survival(t: float, meanlog: FloatArray, sdlog: FloatArray) -> FloatArray:
    """The chance that a lognormal time is above t. With an `sdlog` of 0, the time is fixed."""
    chance = normal_cdf((meanlog - np.log(t)) / sdlog)
    return np.where(sdlog == 0, np.exp(meanlog) > t, chance)


def mvnormal(
    z: FloatArray,
    mean: FloatArray,
    sd: FloatArray,
    ar1: FloatArray | None,
    exchangeable: FloatArray | None,
    cov: FloatArray | None,
) -> FloatArray:
    """Normal vectors, from independent z of shape (p, replicates, n)."""
    if cov is not None:
        z = _with_covariance(z, cov)
    if ar1 is not None and exchangeable is not None:
        raise InputError("mvnormal() takes ar1= or exchangeable=, not both")
    if ar1 is not None:
        z = _autoregressive(z, ar1)
    if exchangeable is not None:
        z = _exchangeable(z, exchangeable)
    return mean + sd * z


def _with_covariance(z: FloatArray, cov: FloatArray) -> FloatArray:
    """Normals with a covariance matrix of shape (p, p, replicates, n), which may be singular."""
    if cov.ndim != 4 or cov.shape[0] != cov.shape[1]:
        raise InputError('"cov" of mvnormal() must be a square matrix, such as [[1, .5], [.5, 2]]')
    matrices = np.moveaxis(cov, (0, 1), (-2, -1))
    # Working on correlations keeps a small variance accurate beside a large one.
    sd = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    divisor = np.where(sd > 0, sd, 1)
    correlations = matrices / divisor[..., None] / divisor[..., None, :]
    if np.abs(correlations - correlations.mT).max() > _MATRIX_ROUNDING:
        raise InputError('"cov" of mvnormal() must be symmetric')
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    if eigenvalues.min() < -_MATRIX_ROUNDING:
        raise InputError('"cov" of mvnormal() is no covariance: it has a negative eigenvalue')
    # The symmetric root does not depend on the signs that the eigenvectors happen to have.
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :]) @ eigenvectors.mT
    x: FloatArray = np.einsum("...jk,k...->j...", sd[..., None] * root, z)
    return x


def _autoregressive(z: FloatArray, rho: FloatArray) -> FloatArray:
    """Standard normals whose correlation is rho ** |j - k|."""
    x: FloatArray = z * np.sqrt(1 - rho**2)
    x[0] = z[0]
    for j in range(1, len(x)):
        x[j] += rho * x[j - 1]
    return x


def _exchangeable(z: FloatArray, rho: FloatArray) -> FloatArray:
    """Standard normals of which each pair has the correlation rho."""
    # The correlation matrix has this eigenvalue along the mean, and 1 - rho across it.
    eigenvalue = 1 + (len(z) - 1) * rho
    if np.any(eigenvalue < 0):
        raise InputError(f"{len(z)} variables cannot all have so negative a correlation")
    centre = z.mean(axis=0)
    x: FloatArray = np.sqrt(1 - rho) * (z - centre) + np.sqrt(eigenvalue) * centre
    return x
