"""Which estimators have the lowest RMSE in one scenario, which a higher one, and which is unclear.

Each pair is compared on the replicates that both have, by a one-sided confidence bound for the
log of the ratio of their mean squared errors. An estimator is

    best    if every rival's RMSE is shown to be at least its own over 1.05,
    worse   if its RMSE is shown to be over 1.05 times some rival's, and otherwise
    unclear.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from simstudy.data import BoolArray, FloatArray
from simstudy.interfaces import Rows
from simstudy.interfaces.metric import mean_of

Standing = Literal["best", "worse", "unclear"]

#: An RMSE within this factor of another is practically as low.
MARGIN = 1.05
#: An estimator whose fits fail more often than this is never best. Its successes may be the easy
#: replicates, so it is no rival to those that fail less.
MOST_FAILURE_RATE = 0.05
#: The chance that one estimator gets `best` wrongly, and likewise `worse`.
_ALPHA = 0.025
#: Fewer shared replicates than this say too little about the spread of squared errors.
_FEWEST_REPLICATES = 10
#: The share of an estimator's largest squared errors that is capped, for a bound in heavy tails.
_CAPPED_SHARE = 0.02
#: Errors within this fraction of the truth, or of 0.1 if it is nearer to 0, are rounding.
_ROUNDING = 1e-12
#: Larger errors are cut to this, so that their fourth powers have a finite sum.
_LARGEST_ERROR = 1e70


class Errors(NamedTuple):
    """One estimator's errors in one scenario, for one estimand.

    Attributes:
        error: The estimate minus the truth, `(replicates,)`, with NaN where there is none.
        failed: How many fits failed.
        truth_size: The largest absolute truth.
        truth_se: The error of a computed truth, which is common to the replicates.
    """

    error: FloatArray
    failed: int
    truth_size: float
    truth_se: float

    @classmethod
    def of(cls, rows: Rows, error: FloatArray) -> Errors:
        """From the successful rows, and their errors in the order of the replicates."""
        truth_size = np.fmax.reduce(np.abs(rows.truth), initial=0)
        truth_se = np.fmax.reduce(rows.truth_se, initial=0)
        return cls(error, rows.failed, float(truth_size), float(truth_se))


class Rank(NamedTuple):
    """A row of `ranking.csv`.

    Attributes:
        estimator: Its label.
        standing: `best`, `worse` or `unclear`.
        rmse: Over the `used` replicates on which it succeeded.
        mcse: The Monte Carlo error of that RMSE.
        rmse_ratio: Its RMSE over the leader's, on the replicates that both have. The leader has
            the lowest RMSE of those that seldom fail, or of all if none does.
        used: How many replicates have an error.
        failed: How many fits failed.
    """

    estimator: str
    standing: Standing
    rmse: float
    mcse: float
    rmse_ratio: float
    used: int
    failed: int


def fails_often(used: int, failed: int) -> bool:
    """Whether so many failed fits, beside so many successes, keep an estimator from being best."""
    return failed > MOST_FAILURE_RATE * (used + failed)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def ranking(by_estimator: Mapping[str, Errors], simulators: int = 1) -> list[Rank]:
    """A rank for each estimator that has errors or only failures, if any has errors.

    Args:
        by_estimator: The errors on the same replicates, by label.
        simulators: How many refits take turns at the replicates.
    """
    used = {label: np.count_nonzero(~np.isnan(x.error)) for label, x in by_estimator.items()}
    if not any(used.values()):
        return []
    labels = [label for label, x in by_estimator.items() if used[label] or _only_failed(x)]
    entrants = [by_estimator[label] for label in labels]
    if len(entrants) == 1:
        return [_without_rival(labels[0], entrants[0], int(used[labels[0]]))]
    counts = np.array([used[label] for label in labels])
    failed = np.array([x.failed for x in entrants])
    is_reliable = np.logical_not(list(map(fails_often, counts, failed)))

    losses = _Losses.of(entrants)
    plain = _log_mse_ratios(losses, losses.squares, simulators)
    capped = _log_mse_ratios(losses, losses.capped_squares(), simulators)
    standings = _standings(plain, capped, losses.degrees_of_freedom(), is_reliable, failed)

    rmse, mcse = np.array([_rmse(x.error) for x in entrants]).T
    may_lead = is_reliable if is_reliable.any() else counts > 0
    leader = np.argmin(np.where(may_lead, rmse, np.inf))
    ratios = np.exp(plain.value[:, leader] / 2)
    numbers = (column.tolist() for column in (rmse, mcse, ratios, counts, failed))
    return list(map(Rank._make, zip(labels, standings, *numbers)))


def _without_rival(label: str, errors: Errors, used: int) -> Rank:
    standing: Standing = "unclear" if fails_often(used, errors.failed) else "best"
    rmse, mcse = _rmse(errors.error)
    return Rank(label, standing, rmse, float(mcse), 1.0, used, errors.failed)


def _only_failed(errors: Errors) -> bool:
    return errors.failed == len(errors.error)


def _rmse(error: FloatArray) -> tuple[float, float]:
    """With its Monte Carlo error, by the delta method."""
    known = error[~np.isnan(error)]
    if len(known) == 0:
        return math.nan, math.nan
    mse, its_mcse = mean_of(known**2)
    rmse = math.sqrt(mse)
    return rmse, its_mcse / (2 * rmse) if rmse else 0.0


class _Losses(NamedTuple):
    """Arrays are `(estimators, replicates)`, and are 0 where an estimator has no error.

    Attributes:
        is_known: 1 where there is an error.
        error: The estimate minus the truth.
        squares: The squared error plus a floor, under which errors cannot be told apart: the
            rounding of the truth, and the error with which it was computed.
        truth_se: That error.
    """

    is_known: FloatArray
    error: FloatArray
    squares: FloatArray
    truth_se: float

    @classmethod
    def of(cls, entrants: list[Errors]) -> _Losses:
        error = np.array([x.error for x in entrants])
        is_missing = np.isnan(error)
        error[is_missing] = 0
        np.clip(error, -_LARGEST_ERROR, _LARGEST_ERROR, out=error)

        truth_se = max(x.truth_se for x in entrants)
        rounding = _ROUNDING * max(0.1, *(x.truth_size for x in entrants))
        squares = np.square(error)
        squares += rounding**2 + truth_se**2
        squares[is_missing] = 0
        return cls((~is_missing).astype(float), error, squares, truth_se)

    def capped_squares(self) -> FloatArray:
        """Each estimator's squares, with its few largest lowered to the next."""
        capped = np.empty_like(self.squares)
        for row, squares in zip(capped, self.squares):
            lowered = math.ceil(_CAPPED_SHARE * (np.count_nonzero(squares) - 1))
            position = len(squares) - 1 - max(lowered, 0)
            np.minimum(squares, np.partition(squares, position)[position], out=row)
        return capped

    def degrees_of_freedom(self) -> FloatArray:
        """Satterthwaite's for the variance of each estimator's squares, `(estimators,)`.

        They fall to 2 where one error outweighs the rest. Such an estimator's MSE may be far
        higher than it looks, so it is hard to show that it is the lower of a pair.
        """
        count = self.is_known.sum(axis=1, keepdims=True)
        relative = self.squares / self.squares.sum(axis=1, keepdims=True)
        deviations = np.square(relative - self.is_known / count)
        satterthwaite = 2 * deviations.sum(axis=1) ** 2 / np.vecdot(deviations, deviations)
        df: FloatArray = np.fmin(satterthwaite, count[:, 0] - 1)
        return df


class _LogRatios(NamedTuple):
    """log(MSE_j / MSE_k) at `[j, k]`, its variance, and the number of replicates that both have."""

    value: FloatArray
    variance: FloatArray
    shared: FloatArray

    def lower_bound(self, alpha: float, df: FloatArray) -> FloatArray:
        """The one-sided confidence bound, with `df[k]` degrees of freedom. NaN if it has none."""
        bound = self.value - _student_quantile(1 - alpha, df) * np.sqrt(self.variance)
        return np.where(self.shared >= _FEWEST_REPLICATES, bound, np.nan)


def _student_quantile(probability: float, df: FloatArray) -> FloatArray:
    """Gleason's (2000) approximation, for 2 or more `df`. It spares a run the import of SciPy."""
    z = NormalDist().inv_cdf(probability)
    g = (df - 1.5 - 0.1 / df + 0.5825 / df**2) / (df - 1) ** 2
    quantile: FloatArray = np.sqrt(df * np.expm1(g * z**2))
    return quantile


def _log_mse_ratios(losses: _Losses, numerators: FloatArray, simulators: int) -> _LogRatios:
    """Each estimator's mean of `numerators` over each one's MSE, with every source of error."""
    ratios = _paired_log_ratios(numerators, losses.squares, losses.is_known)
    variance = ratios.variance

    if losses.truth_se:
        # The derivative of log MSE in the truth is -2 bias / MSE.
        slope = 2 * (losses.error @ losses.is_known.T) / (losses.squares @ losses.is_known.T)
        variance = variance + ((slope - slope.T) * losses.truth_se) ** 2

    if simulators > 1:
        arrays = (numerators, losses.squares, losses.is_known)
        by_simulator = [
            _paired_log_ratios(*(array[:, simulator::simulators] for array in arrays))
            for simulator in range(simulators)
        ]
        # The square of `refit_sd`: the spread over simulators, net of Monte Carlo error.
        spread = np.var([x.value for x in by_simulator], axis=0, ddof=1)
        noise = np.mean([x.variance for x in by_simulator], axis=0)
        variance = variance + np.fmax(spread - noise, 0)
    return ratios._replace(variance=variance)


def _paired_log_ratios(x: FloatArray, y: FloatArray, is_known: FloatArray) -> _LogRatios:
    """log(mean(x_j) / mean(y_k)). Its influence function is x_j / mean(x_j) - y_k / mean(y_k)."""
    count = is_known @ is_known.T
    sum_x, sum_y = x @ is_known.T, is_known @ y.T
    sum_xx, sum_yy, sum_xy = x**2 @ is_known.T, is_known @ (y**2).T, x @ y.T
    variance = sum_xx / sum_x**2 + sum_yy / sum_y**2 - 2 * sum_xy / (sum_x * sum_y)
    return _LogRatios(np.log(sum_x / sum_y), np.maximum(variance, 0) * count / (count - 1), count)


def _standings(
    plain: _LogRatios,
    capped: _LogRatios,
    df: FloatArray,
    is_reliable: BoolArray,
    failed: FloatArray,
) -> list[Standing]:
    """One wild error makes a mean too uncertain to bound. Capping it can only lower the MSE, so a
    lower bound for the capped ratio is one for the plain ratio too, and the higher one is taken.
    """

    def lower_bounds(alpha: float) -> FloatArray:
        return np.fmax(plain.lower_bound(alpha, df), capped.lower_bound(alpha, df))

    log_margin = 2 * math.log(MARGIN)
    estimators = len(failed)

    # Any one rival can make it worse, so Bonferroni's rule shares alpha among them.
    is_rival = is_reliable[None, :] | (failed[None, :] <= failed[:, None])
    is_higher = lower_bounds(_ALPHA / max(estimators - 1, 1)) > log_margin
    is_worse = (is_higher & is_rival).any(axis=1)

    # To be best it must pass every test, so each may take the whole of alpha (Berger, 1982).
    is_as_low = (-log_margin <= lower_bounds(_ALPHA).T) | np.eye(estimators, dtype=np.bool_)
    is_best = is_reliable & is_as_low[:, is_reliable].all(axis=1)

    standings: list[Standing] = ["unclear"] * estimators
    for position in np.flatnonzero(is_best):
        standings[position] = "best"
    for position in np.flatnonzero(is_worse):
        standings[position] = "worse"
    return standings
