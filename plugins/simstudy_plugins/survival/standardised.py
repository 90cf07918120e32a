"""Survival curves from Cox's model, averaged over the covariates.

With H the baseline hazard of a row's stratum, and r(a) its relative risk had it been in arm a,

    S_a(t) = the mean over the rows of exp(-H(t) r(a))

A row affects this in three ways: as one of those averaged, through the coefficients, and through H.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FitStatus, FloatArray
from simstudy_plugins.numerics import Design, inverse_link
from simstudy_plugins.survival.estimands import SurvivalEstimand
from simstudy_plugins.survival.interpolation import HazardNodes
from simstudy_plugins.survival.partial_likelihood import CoxFit

#: The most heights of rows' curves to hold at once.
_MOST_HEIGHTS = 100_000


class Standardised(NamedTuple):
    """A difference between standardised curves.

    Attributes:
        value: `(replicates,)`.
        averaged: Each row's effect on it as one of those averaged, `(replicates, n)`.
        fitted: Each row's effect on it through the fit, `(replicates, n)`.
    """

    value: FloatArray
    averaged: FloatArray
    fitted: FloatArray


class _RowSummaries(NamedTuple):
    """A summary of each row's own curve, with its derivatives. Each is sorted, `(replicates, n)`.

    Attributes:
        values: The summaries, less the part before the first event, which all arms share.
        in_predictor: Each one's derivative in its row's linear predictor.
        in_hazard: The derivative of their weighted mean in H at each event.
    """

    values: FloatArray
    in_predictor: FloatArray
    in_hazard: FloatArray


def standardised_difference(
    fit: CoxFit,
    estimand: SurvivalEstimand,
    designs: tuple[Design, Design],
    shares: FloatArray,
    status: FitStatus,
) -> Standardised:
    """The estimand, for the replicates that have not failed in `status`.

    Args:
        fit: The model.
        estimand: The summary of the curves, and its time.
        designs: The rows as if all were in the treated arm, and as if all were controls.
        shares: Each row's weight in the average, `(replicates, n)`. A replicate's add up to 1.
        status: It gains the replicates whose follow-up ends too soon.
    """
    assert estimand.time is not None
    risk_sets = fit.hazards.likelihood.risk_sets
    where = "" if risk_sets.stratum is None else " in a stratum"
    ends_sooner = (risk_sets.is_last & (risk_sets.time < estimand.time)).any(axis=1)
    status.fail(ends_sooner, f"{estimand.time:g} is past the last follow-up{where}")

    treated, control = (_summaries(fit, estimand, design, shares, status) for design in designs)
    differences = risk_sets.unsort(treated.values - control.values)
    value = np.vecdot(shares, differences)
    gradient = designs[0].cross_product(shares * risk_sets.unsort(treated.in_predictor))
    gradient -= designs[1].cross_product(shares * risk_sets.unsort(control.in_predictor))
    jump_slopes = risk_sets.sums_from(treated.in_hazard - control.in_hazard)
    averaged = shares * (differences - value[:, None])
    return Standardised(value, averaged, fit.effects(gradient, jump_slopes))


def _summaries(
    fit: CoxFit, estimand: SurvivalEstimand, design: Design, shares: FloatArray, status: FitStatus
) -> _RowSummaries:
    """Those of one arm. An area needs every row's curve at every event, so it goes by stratum."""
    assert estimand.time is not None
    risk_sets = fit.hazards.likelihood.risk_sets
    risk = risk_sets.sort(inverse_link("poisson", design.linear_predictor(fit.coefficients)))
    weighted_risk = risk * risk_sets.sort(shares)
    baseline = risk_sets.sums_to(fit.hazards.jumps)
    values, in_risk, in_hazard = np.zeros((3, *risk.shape))
    for replicate in set(range(len(risk))) - status.failures.keys():
        for rows in risk_sets.strata_of(replicate):
            events = rows.start + np.flatnonzero(risk_sets.event[replicate, rows])
            widths = estimand.summary.widths(risk_sets.time[replicate, events], estimand.time)
            counted = np.flatnonzero(widths)
            if len(counted):
                steps, its_rows = (replicate, events[counted]), (replicate, rows)
                values[its_rows], in_risk[its_rows], in_hazard[steps] = _sum_over_steps(
                    widths[counted], baseline[steps], risk[its_rows], weighted_risk[its_rows]
                )
    return _RowSummaries(values, risk * in_risk, in_hazard)


def _sum_over_steps(
    width: FloatArray, hazard: FloatArray, risk: FloatArray, weighted_risk: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each row's sum of width exp(-H r), its derivative in r, and that of their mean in each H.

    `width` and `hazard` are `(steps,)`, and the risks `(rows,)`.
    """
    nodes = HazardNodes.of(hazard, risk)
    for_values, for_slopes = nodes.weights(width), nodes.weights(width * hazard)
    values, in_risk = np.zeros((2, len(risk)))
    mean_slopes = np.empty(len(nodes.hazards))
    at_once = max(1, _MOST_HEIGHTS // len(risk))
    for start in range(0, len(nodes.hazards), at_once):
        some = slice(start, start + at_once)
        curves = np.exp(-nodes.hazards[some, None] * risk)
        values += for_values[some] @ curves
        in_risk -= for_slopes[some] @ curves
        mean_slopes[some] = -(curves @ weighted_risk)
    return values, in_risk, width * nodes.at_events(mean_slopes)
