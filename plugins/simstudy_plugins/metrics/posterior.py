"""Metrics for approximations to a posterior: against the reference, and by calibration.

A fit's `rank` is the share of its posterior that lies below the truth. Where the truths are drawn
from the prior, an exact posterior makes the ranks uniform on [0, 1].
"""

from __future__ import annotations

import math

import numpy as np

import simstudy
from simstudy.expressions import special
from simstudy.interfaces import Measure, Rows, mean_of
from simstudy_plugins.metrics.performance import reference_of

_UNIFORM_VARIANCE = 1 / 12


@simstudy.metric(paired=True)
def mean_error(rows: Rows) -> Measure:
    """How far estimates lie above the reference's, in its standard errors. Ideally 0."""
    reference = reference_of(rows)
    return mean_of((rows.estimate - reference.estimate) / reference.se)


@simstudy.metric(paired=True)
def absolute_mean_error(rows: Rows) -> Measure:
    """The mean distance from the reference's estimate, in its standard errors. Ideally 0."""
    reference = reference_of(rows)
    return mean_of(np.abs(rows.estimate - reference.estimate) / reference.se)


@simstudy.metric(needs=("se",), paired=True)
def spread_error(rows: Rows) -> Measure:
    """By what fraction the standard error exceeds the reference's on the same data. Ideally 0."""
    return mean_of(rows.se / reference_of(rows).se - 1)


@simstudy.metric(needs=("rank",))
def calibration_shift(rows: Rows) -> Measure:
    """Whether posteriors are centred on the truth. Ideally 0; above it, they lie too low.

    Note:
        It is the truth's mean rank in its posterior, less 1/2.
    """
    return mean_of(rows["rank"] - 0.5)


@simstudy.metric(needs=("rank",))
def calibration_spread(rows: Rows) -> Measure:
    """Whether posteriors are as wide as they should be. Ideally 1; above it, too narrow.

    Note:
        It is the ranks' mean square about 1/2, over a uniform's.
    """
    return mean_of((rows["rank"] - 0.5) ** 2 / _UNIFORM_VARIANCE)


@simstudy.metric(needs=("rank",))
def calibration_p_value(rows: Rows) -> Measure:
    """A test that the truth falls evenly across its posteriors. Near 0, they are miscalibrated.

    Note:
        This is Kolmogorov and Smirnov's test that the ranks are uniform, and has no Monte Carlo
        error. For R ranks, Stephens's (1970) form refers (sqrt(R) + 0.12 + 0.11 / sqrt(R)) D to
        Kolmogorov's distribution.
    """
    # D is written out, since a summary would otherwise wait for `scipy.stats` to load.
    count = len(rows)
    midpoints = (np.arange(count) + 0.5) / count
    distance = np.abs(np.sort(rows["rank"]) - midpoints).max() + 0.5 / count
    root = math.sqrt(count)
    p_value = special("kolmogorov")((root + 0.12 + 0.11 / root) * distance)
    return Measure(float(p_value), math.nan)
