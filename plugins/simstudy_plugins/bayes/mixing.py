"""Whether Markov chains have mixed: rank-normalised split R-hat, and the effective sample size.

Both follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Draws are
`(..., chains, draws)`, and each result is `(...)`. Draws that never vary give NaN.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from simstudy.expressions import normal_quantile
from simstudy.interfaces import FloatArray

_TAIL_PROBABILITIES = (0.05, 0.95)


class Mixing(NamedTuple):
    """The larger of the bulk's and the tails' R-hat, and the lesser of their effective sizes."""

    r_hat: FloatArray
    effective_size: FloatArray


def mixing(draws: FloatArray) -> Mixing:
    """Each chain is split in two, so that a drift within it counts as a failure to mix."""
    half = draws.shape[-1] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=-2)
    ordered = np.sort(halves.reshape(*draws.shape[:-2], -1), axis=-1)

    bulk = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - _quantile(ordered, 0.5)))
    effective_size = _effective_size(bulk)
    for probability in _TAIL_PROBABILITIES:
        is_below = halves <= _quantile(ordered, probability)
        effective_size = np.minimum(effective_size, _effective_size(is_below.astype(float)))
    return Mixing(np.maximum(_r_hat(bulk), _r_hat(folded)), effective_size)


def _quantile(ordered: FloatArray, probability: float) -> FloatArray:
    """Of sorted values, by linear interpolation: from `(..., count)` to `(..., 1, 1)`."""
    rank, fraction = divmod(probability * (ordered.shape[-1] - 1), 1)
    below, above = ordered[..., int(rank)], ordered[..., int(rank) + 1]
    quantile: FloatArray = below + fraction * (above - below)
    return quantile[..., None, None]


def _normal_scores(draws: FloatArray) -> FloatArray:
    """Each draw's normal score among all chains'. A rejection makes a tie, which shares a rank."""
    pooled = draws.reshape(-1, draws.shape[-2] * draws.shape[-1])
    count = pooled.shape[1]
    order = (pooled.argsort(axis=1) + count * np.arange(len(pooled))[:, None]).ravel()
    ordered = pooled.ravel()[order].reshape(pooled.shape)
    is_new = np.ones(pooled.shape, dtype=bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]

    firsts = np.flatnonzero(is_new)
    ties = np.diff(firsts, append=pooled.size)
    twice_mean_rank = 2 * (firsts % count) + ties - 1
    scores = np.empty(pooled.size)
    scores[order] = np.repeat(_blom_scores(count)[twice_mean_rank], ties)
    return scores.reshape(draws.shape)


@lru_cache(maxsize=4)
def _blom_scores(count: int) -> FloatArray:
    """For the ranks 1, 1.5, 2, ..., `count`."""
    ranks = np.arange(2, 2 * count + 1) / 2
    return normal_quantile((ranks - 3 / 8) / (count + 1 / 4))


def _variances(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """W, the variance within chains, and var+ = (N - 1) / N W + B / N, which adds that between."""
    length = draws.shape[-1]
    within = draws.var(axis=-1, ddof=1).mean(axis=-1)
    between = draws.mean(axis=-1).var(axis=-1, ddof=1)
    return within, (length - 1) / length * within + between


def _r_hat(draws: FloatArray) -> FloatArray:
    within, total = _variances(draws)
    r_hat: FloatArray = np.sqrt(total / within)
    return r_hat


def _effective_size(draws: FloatArray) -> FloatArray:
    """The number of draws over tau = -1 + 2 sum P_t, for Geyer's (1992) monotone sequence P."""
    chains, length = draws.shape[-2:]
    size = fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(draws - draws.mean(axis=-1, keepdims=True), size)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=-2)
    autocovariance = fft.irfft(power, size)[..., : length - length % 2] / length

    within, total = _variances(draws)
    autocorrelation = 1 - (within[..., None] - autocovariance) / total[..., None]
    autocorrelation[..., 0] = 1
    pairs = autocorrelation[..., ::2] + autocorrelation[..., 1::2]
    tau = 2 * np.minimum.accumulate(pairs, axis=-1).clip(min=0).sum(axis=-1) - 1
    # Antithetic chains can give any small tau, which is then mostly noise.
    count = chains * length
    effective_size: FloatArray = count / np.maximum(tau, 1 / np.log10(count))
    return effective_size
