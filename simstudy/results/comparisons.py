"""Comparisons across estimators and across sample sizes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.data import Array
from simstudy.interfaces import Rows

PAIRED = ("bias", "mse", "coverage")


def losses(rows: Rows, replicates: int) -> tuple[Array, Array] | None:
    """Each replicate's error and whether it was covered, with NaN where there is none."""
    if "truth" not in rows.columns:
        return None
    errors, covered = np.full(replicates, np.nan), np.full(replicates, np.nan, dtype=np.float16)
    truth, positions = rows.truth, rows.replicate - 1
    errors[positions] = rows.estimate - truth
    covered[positions] = (rows.lower <= truth) & (truth <= rows.upper)
    covered[positions[np.isnan(rows.lower) | np.isnan(rows.upper) | np.isnan(truth)]] = np.nan
    return errors, covered


def paired_differences(by_estimator: Mapping[str, Array]) -> Iterator[tuple[Any, ...]]:
    """`(estimator, versus, metric, difference, mcse, used)` for each pair, by replicate."""
    labels, arrays = list(by_estimator), list(by_estimator.values())
    first, second = map(list, zip(*itertools.combinations(range(len(labels)), 2)))
    count, total, squares = np.zeros((3, len(first), len(PAIRED)))
    step = max(1, 100_000 // len(first))
    for start in range(0, len(arrays[0][0]), step):
        loss = np.array(
            [
                [x[start : start + step] for x in (error, error, covered)]
                for error, covered in arrays
            ]
        )
        loss[:, 1] **= 2
        differences = loss[first] - loss[second]
        unknown = np.isnan(differences)
        differences[unknown] = 0
        count += differences.shape[2] - unknown.sum(axis=2)
        total += differences.sum(axis=2)
        squares += np.vecdot(differences, differences)
    mean = total / count
    mcse = np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1) / count)
    for i, j, *columns in zip(first, second, mean.tolist(), mcse.tolist(), count.tolist()):
        for metric, value, error, used in zip(PAIRED, *columns):
            if used:
                yield labels[i], labels[j], metric, value, error, int(used)


def log_rmse(errors: Array) -> tuple[float, float] | None:
    """The logarithm of the root mean squared error, and its Monte Carlo variance."""
    squares = errors[~np.isnan(errors)] ** 2
    if len(squares) < 2 or not (mse := float(squares.sum()) / len(squares)) > 0:
        return None
    squares = squares / mse - 1
    return 0.5 * float(np.log(mse)), float(squares @ squares) / (
        4 * len(squares) * (len(squares) - 1)
    )


def convergence_rate(points: Sequence[tuple[int, float, float]]) -> tuple[float, float]:
    """The least-squares slope of log RMSE on log n, and its Monte Carlo error."""
    sizes, values, variances = np.array(points).T
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred / (centred @ centred)
    return float(weights @ values), float(np.sqrt(weights**2 @ variances))
