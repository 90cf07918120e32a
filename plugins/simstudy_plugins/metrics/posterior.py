"""Metrics for approximations to a posterior: against the reference, and by calibration."""

from __future__ import annotations

import math

import numpy as np

import simstudy
from simstudy.expressions import special
from simstudy.interfaces import Measure, Rows, mean_of


@simstudy.metric(paired=True)
def mean_error(rows: Rows) -> Measure:
    """The mean gap to the reference's estimate on the same data, in its standard errors."""
    assert rows.reference is not None
    return mean_of((rows.estimate - rows.reference.estimate) / rows.reference.se)


@simstudy.metric(paired=True)
def absolute_mean_error(rows: Rows) -> Measure:
    """The mean size of that gap."""
    assert rows.reference is not None
    return mean_of(np.abs(rows.estimate - rows.reference.estimate) / rows.reference.se)


@simstudy.metric(needs=("se",), paired=True)
def spread_error(rows: Rows) -> Measure:
    """The mean ratio of the standard error to the reference's on the same data, less 1."""
    assert rows.reference is not None
    return mean_of(rows.se / rows.reference.se - 1)


@simstudy.metric(needs=("rank",))
def calibration_shift(rows: Rows) -> Measure:
    """The truth's mean rank in its posterior, less 1/2. Above 0, posteriors lie too low."""
    return mean_of(rows["rank"] - 0.5)


@simstudy.metric(needs=("rank",))
def calibration_spread(rows: Rows) -> Measure:
    """The ranks' mean square about 1/2 over a uniform's. Above 1, posteriors are too narrow."""
    return mean_of(12 * (rows["rank"] - 0.5) ** 2)


@simstudy.metric(needs=("rank",))
def calibration_p_value(rows: Rows) -> Measure:
    """Kolmogorov and Smirnov's test that the ranks are uniform. It has no Monte Carlo error."""
    count = len(rows)
    gap = np.abs(np.sort(rows["rank"]) - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    root = math.sqrt(count)
    return Measure(float(special("kolmogorov")((root + 0.12 + 0.11 / root) * gap)), math.nan)
