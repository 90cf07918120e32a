"""A quantity's approximate posterior, as its mean, its standard deviation and its quantiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.expressions import normal_cdf
from simstudy.interfaces import FloatArray

#: The probabilities at which a distribution is kept, so that a truth's rank can be read from it.
RANK_PROBABILITIES: FloatArray = normal_cdf(np.linspace(-4, 4, 129))
_NUMBERS_PER_PIECE = 2_000_000
#: Points of smaller weight are left out, since a quantity may overflow so far into a tail.
_LEAST_QUANTILE_WEIGHT = 1e-14
_LEAST_MOMENT_WEIGHT = 1e-100


class Summary(NamedTuple):
    """`mean` and `sd` are `(replicates,)`, and `quantiles` are `(replicates, probabilities)`."""

    mean: FloatArray
    sd: FloatArray
    quantiles: FloatArray


def joined(summaries: Sequence[Summary]) -> Summary:
    """One summary with the replicates of them all."""
    return Summary(*(np.concatenate(arrays) for arrays in zip(*summaries)))


def moments(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and standard deviation of `(replicates, draws)`, under weights that add up to 1."""
    values = np.where(weights > 0, values, 0)
    mean = (weights * values).sum(axis=1)
    variance = (weights * (values - mean[:, None]) ** 2).sum(axis=1)
    return mean, np.sqrt(variance)


def summary_of_draws(values: FloatArray, probabilities: FloatArray) -> Summary:
    """From equally weighted `(replicates, draws)`."""
    mean, sd = moments(values, np.array(1 / values.shape[1]))
    return Summary(mean, sd, np.quantile(values, probabilities, axis=1, method="hazen").T)


def weighted_summary(values: FloatArray, weights: FloatArray, probabilities: FloatArray) -> Summary:
    """From values and their normalised weights, both `(replicates, draws)`."""
    quantiles = np.full((len(values), len(probabilities)), np.nan)
    for replicate, (x, weight) in enumerate(zip(values, weights)):
        kept = np.flatnonzero(weight > _LEAST_QUANTILE_WEIGHT)
        if len(kept):
            order = kept[np.argsort(x[kept])]
            cumulative = weight[order].cumsum() - weight[order] / 2
            quantiles[replicate] = np.interp(probabilities, cumulative, x[order])
    mean, sd = moments(values, np.where(weights > _LEAST_MOMENT_WEIGHT, weights, 0))
    return Summary(mean, sd, quantiles)


def ranks(quantiles: FloatArray, truths: FloatArray) -> FloatArray:
    """Each distribution's probability under its truth. `quantiles` are at `RANK_PROBABILITIES`."""
    return np.array(
        [
            np.interp(truth, row, RANK_PROBABILITIES, left=0, right=1)
            for truth, row in zip(truths, quantiles)
        ]
    )


def in_pieces(
    compute: Callable[[slice], FloatArray], replicates: int, numbers_per_replicate: int
) -> FloatArray:
    """`compute` on slices of the replicates, joined, so that memory stays bounded."""
    step = max(1, _NUMBERS_PER_PIECE // numbers_per_replicate)
    return np.concatenate([compute(slice(i, i + step)) for i in range(0, replicates, step)])
