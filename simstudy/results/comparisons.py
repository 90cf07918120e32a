"""Comparisons across estimators and across sample sizes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simstudy.data import FloatArray
from simstudy.interfaces import Measure, Rows

#: The metrics that are means over replicates, and so have paired differences.
PAIRED_METRICS = ("bias", "mse", "coverage")
#: How many differences of one metric are held in memory at once.
_DIFFERENCES_AT_ONCE = 100_000


class Losses(NamedTuple):
    """How one estimator did in each replicate. Each is (replicates,), with NaN where unknown.

    Attributes:
        error: The estimate minus the truth.
        covered: 1 if the interval holds the truth, and 0 if not. Half precision spares memory.
    """

    error: FloatArray
    covered: NDArray[np.float16]


class PairedDifference(NamedTuple):
    """`estimator` minus `versus` in a metric, over the `used` replicates that both have."""

    estimator: str
    versus: str
    metric: str
    value: float
    mcse: float
    used: int


class LogRmse(NamedTuple):
    """The log of the root mean squared error at one sample size, and its Monte Carlo variance."""

    n: int
    value: float
    variance: float


def replicate_losses(rows: Rows, replicates: int) -> Losses:
    """The losses of replicates 1 to `replicates`, from the rows of those that succeeded."""
    positions = rows.replicate - 1

    error = np.full(replicates, np.nan)
    error[positions] = rows.estimate - rows.truth

    covered = np.full(replicates, np.nan, dtype=np.float16)
    covered[positions] = rows.is_covered
    return Losses(error, covered)


def paired_differences(by_estimator: Mapping[str, Losses]) -> Iterator[PairedDifference]:
    """The mean difference in each metric for each pair of estimators, paired by replicate."""
    labels = list(by_estimator)
    pairs = list(itertools.combinations(range(len(labels)), 2))
    count, total, sum_of_squares = _sums_of_differences(list(by_estimator.values()), pairs)

    mean = total / count
    variance = np.maximum(sum_of_squares - total * mean, 0) / (count - 1)
    mcse = np.sqrt(variance / count)

    by_pair = zip(pairs, mean.tolist(), mcse.tolist(), count.tolist())
    for (first, second), means, mcses, counts in by_pair:
        for metric, value, its_mcse, used in zip(PAIRED_METRICS, means, mcses, counts):
            if used:
                estimator, versus = labels[first], labels[second]
                yield PairedDifference(estimator, versus, metric, value, its_mcse, int(used))


def _sums_of_differences(
    losses: Sequence[Losses], pairs: Sequence[tuple[int, int]]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The count, sum and sum of squares of the known differences. Each is (pairs, metrics)."""
    firsts = [first for first, _ in pairs]
    seconds = [second for _, second in pairs]
    count, total, sum_of_squares = np.zeros((3, len(pairs), len(PAIRED_METRICS)))
    replicates = len(losses[0].error)
    step = max(1, _DIFFERENCES_AT_ONCE // len(pairs))
    for start in range(0, replicates, step):
        some = slice(start, start + step)
        # (estimators, metrics, replicates): each metric is the mean of its row.
        terms = np.array([[x.error[some], x.error[some] ** 2, x.covered[some]] for x in losses])
        differences = terms[firsts] - terms[seconds]
        is_unknown = np.isnan(differences)
        differences[is_unknown] = 0
        count += differences.shape[2] - is_unknown.sum(axis=2)
        total += differences.sum(axis=2)
        sum_of_squares += np.vecdot(differences, differences)
    return count, total, sum_of_squares


def log_rmse(n: int, errors: FloatArray) -> LogRmse | None:
    """From each replicate's error at sample size `n`. None without two errors, or if all are 0."""
    squares = errors[~np.isnan(errors)] ** 2
    count = len(squares)
    if count < 2:
        return None
    mse = float(squares.sum()) / count
    if mse == 0:
        return None
    # By the delta method, Var(log(MSE) / 2) = Var(squares / MSE) / (4 count).
    centred = squares / mse - 1
    variance = float(centred @ centred) / (4 * count * (count - 1))
    return LogRmse(n, 0.5 * math.log(mse), variance)


def convergence_rate(points: Sequence[LogRmse]) -> Measure:
    """The least-squares slope of log RMSE on log n, and its Monte Carlo error."""
    sizes, values, variances = np.array(points).T
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred / (centred @ centred)
    return Measure(float(weights @ values), float(np.sqrt(weights**2 @ variances)))
