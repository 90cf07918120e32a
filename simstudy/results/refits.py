"""The error from learning: how a figure differs among the simulators that share its replicates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

import attrs
import numpy as np

from simstudy.data import IntArray
from simstudy.interfaces import Measure, Metric, Rows
from simstudy.results.comparisons import Losses, PairedDifference, paired_differences
from simstudy.results.summary import measure_all

Replicates = TypeVar("Replicates", int, IntArray)


def simulator_of(replicate: Replicates, simulators: int) -> Replicates:
    """The simulator, from 0, that draws a replicate. They take turns, from replicate 1."""
    return (replicate - 1) % simulators


def refit_sd(measures: Iterable[Measure]) -> float:
    """The SD of a figure over simulators, net of Monte Carlo error. NaN with fewer than two.

    It is the moment estimate of a random effect: sqrt(max(var(value) - mean(mcse^2), 0)).
    """
    known = [measure for measure in measures if np.isfinite(measure).all()]
    if len(known) < 2:
        return math.nan
    values, mcses = np.array(known).T
    return math.sqrt(max(values.var(ddof=1) - np.mean(mcses**2), 0))


def metric_refit_sds(
    metrics: Mapping[str, Metric], rows: Rows, reference: Rows | None, simulators: int
) -> list[float]:
    """Each metric's `refit_sd`, from its value on each simulator's share of the rows."""
    if simulators == 1:
        return [math.nan] * len(metrics)
    by_metric: list[list[Measure]] = [[] for _ in metrics]
    for simulator in range(simulators):
        its_rows = rows.take(simulator_of(rows.replicate, simulators) == simulator)
        failed = _failures_of(simulator, simulators, rows)
        measured = measure_all(metrics, attrs.evolve(its_rows, failed=failed), reference, {})
        for measures, (_, value, mcse, _, _) in zip(by_metric, measured):
            measures.append(Measure(value, mcse))
    return list(map(refit_sd, by_metric))


def _failures_of(simulator: int, simulators: int, rows: Rows) -> int:
    """How many of the failed fits are a simulator's: its replicates that have no row."""
    replicates = np.arange(1, len(rows) + rows.failed + 1)
    absent = np.setdiff1d(replicates, rows.replicate)[: rows.failed]
    return int(np.count_nonzero(simulator_of(absent, simulators) == simulator))


def difference_refit_sds(
    by_estimator: Mapping[str, Losses], differences: Iterable[PairedDifference], simulators: int
) -> list[float]:
    """The `refit_sd` of each of the paired differences between these estimators."""
    measures: dict[tuple[str, str, str], list[Measure]] = {x[:3]: [] for x in differences}
    if simulators > 1:
        for simulator in range(simulators):
            turns = slice(simulator, None, simulators)
            its_losses = {
                estimator: Losses(losses.error[turns], losses.covered[turns])
                for estimator, losses in by_estimator.items()
            }
            for difference in paired_differences(its_losses):
                measures[difference[:3]].append(Measure(difference.value, difference.mcse))
    return list(map(refit_sd, measures.values()))
