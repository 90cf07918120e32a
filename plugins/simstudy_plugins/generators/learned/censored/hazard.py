"""A hazard that is constant within periods, and its fit by the censored likelihood.

    log h(k | A, W) = baseline[A, k] + risk(A, W) + stage[k] * trend(A, W)

Each arm has its own baseline in period k, so the arms' curves may cross. The trend has only the
terms whose hazard ratios are seen to change with time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.generators.learned.confounding.fluctuation import (
    combined,
    typical_squares,
)
from simstudy_plugins.generators.learned.confounding.terms import (
    Combination,
    Correction,
    combination_values,
)
from simstudy_plugins.generators.learned.network import Float32Array

#: Prior SDs of log hazards. The first and last only keep a fit finite where there are no events.
#: The second lets an arm borrow the others' baseline in a period where it has few rows.
_PERIOD_SD, _ARM_IN_PERIOD_SD, _TERM_SD = 30.0, 1.0, 2.0
#: The best of m useless trends has a chi-squared near 2 log(m). One must beat that by this much.
_TREND_MARGIN, _MOST_TRENDS = 3.0, 8
_MOST_ITERATIONS, _MOST_HALVINGS = 50, 20
#: Iterations end when the log-likelihood stands to gain less than this.
_TOLERANCE = 1e-4
#: A log hazard is held within this of 0 while it is fitted, so that a wild step cannot overflow.
_LARGEST_LOG_HAZARD = 40


@attrs.frozen(eq=False)
class Hazard:
    """A fitted hazard.

    Attributes:
        baseline: `(arms, periods)`.
        stage: How far through the events each period is, from -1 to 1, `(periods,)`.
        risk: The log hazard ratio at the middle stage.
        trend: Its slope in the stage.
    """

    baseline: FloatArray
    stage: FloatArray
    risk: Correction
    trend: Correction

    def logs(self, arm: IntArray, inputs: Float32Array) -> Iterator[FloatArray]:
        """Each period's log hazard, `(replicates, n)`, from inputs of `(replicates, inputs, n)`."""
        risk, trend = self.risk.at(inputs), self.trend.at(inputs)
        for baseline, stage in zip(self.baseline.T, self.stage):
            yield baseline.take(arm) + risk + stage * trend

    def reaches(
        self, cumulative: FloatArray, cuts: FloatArray, arm: IntArray, inputs: Float32Array
    ) -> FloatArray:
        """When each unit's cumulative hazard reaches its value, or infinity if after the end."""
        remaining = cumulative
        s = np.zeros_like(cumulative)
        for log_hazard, width in zip(self.logs(arm, inputs), np.diff(cuts)):
            hazard = np.exp(log_hazard)
            s += (remaining / hazard).clip(0, width)
            remaining = remaining - hazard * width
        return np.where(remaining > 0, np.inf, s)

    def to_stored(self) -> dict[str, Any]:
        """Its facts in a stored fit."""
        return {
            "baseline": self.baseline.tolist(),
            "stage": self.stage.tolist(),
            "risk": self.risk.to_stored(),
            "trend": self.trend.to_stored(),
        }

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any]) -> Hazard:
        """The inverse of `to_stored`."""
        risk, trend = (Correction.from_stored(facts[name]) for name in ("risk", "trend"))
        return cls(np.array(facts["baseline"]), np.array(facts["stage"]), risk, trend)


@attrs.frozen(eq=False)
class Exposures:
    """What each row is known to have come through, and where its event then fell.

    With h its hazard, a row's log-likelihood is

        -sum_k h_k survived_k + log(1 - exp(-h_k failed_k))

    where the last term is only for the period k that holds its event.

    Attributes:
        survived: The length of each period that it came through, `(periods, n)`.
        failed: The length of the interval that holds its event, or else 0, `(periods, n)`.
    """

    survived: FloatArray
    failed: FloatArray

    @classmethod
    def of(cls, cuts: FloatArray, survived_to: FloatArray, failed_by: FloatArray) -> Exposures:
        """Those of rows whose events lie between two limits, which are equal if none was seen."""

        def lengths(end: FloatArray) -> FloatArray:
            return (end - cuts[:-1, None]).clip(0, np.diff(cuts)[:, None])

        survived = lengths(survived_to)
        return cls(survived, lengths(failed_by) - survived)

    def log_likelihood(self, hazards: FloatArray) -> float:
        """The rows' total, given hazards of `(periods, n)`."""
        at_events = (hazards * self.failed)[self.failed > 0]
        return float(np.log(-np.expm1(-at_events)).sum() - (hazards * self.survived).sum())

    def derivatives(self, hazards: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slope in each log hazard, and minus the curvature. Both are `(periods, n)`."""
        weights = hazards * self.survived
        slopes = -weights
        has_event = self.failed > 0
        x = (hazards * self.failed)[has_event]
        slope = x * np.exp(-x) / -np.expm1(-x)
        slopes[has_event] += slope
        weights[has_event] += (slope * (slope + x - 1)).clip(min=0)
        return slopes, weights

    def stage(self) -> FloatArray:
        """How far through the events the middle of each period is, from -1 to 1."""
        events = np.count_nonzero(self.failed, axis=1)
        stage: FloatArray = (2 * events.cumsum() - events) / max(events.sum(), 1) - 1
        return stage


class HazardRegression:
    """The fit of a hazard along some directions, at first with no trend.

    The parameters are, in order: the periods' baselines, each arm's departures from them, the
    directions' multiples in the risk, and those in the trend.

    Args:
        exposures: The rows' follow-up.
        in_arm: Which arm each row is in, `(arms, n)`.
        directions: What the risk and the trend may be sums of.
        inputs: The rows' inputs, `(inputs, n)`.
    """

    def __init__(
        self,
        exposures: Exposures,
        in_arm: BoolArray,
        directions: Sequence[Combination],
        inputs: Float32Array,
    ) -> None:
        self._exposures = exposures
        self._directions = directions
        self._design = np.array([combination_values(x, inputs) for x in directions])
        self._features: FloatArray = np.concatenate([in_arm, self._design])
        self._arms = len(in_arm)
        self._stage = exposures.stage()
        self._loadings = _loadings(self._stage, self._arms, len(directions))

        periods = len(self._stage)
        term_precisions = typical_squares(self._design) / _TERM_SD**2
        self._precisions: FloatArray = np.r_[
            np.full(periods, _PERIOD_SD**-2),
            np.full(periods * self._arms, _ARM_IN_PERIOD_SD**-2),
            term_precisions,
            term_precisions,
        ]
        self._parameters: FloatArray = np.zeros(len(self._precisions))
        self._is_free = np.arange(len(self._parameters)) < len(self._parameters) - len(directions)
        self._maximise()

    def add_trends(self) -> None:
        """Give a trend to each direction whose score test of proportional hazards is clear."""
        threshold = 2 * math.log(len(self._directions)) + _TREND_MARGIN
        for _ in range(min(_MOST_TRENDS, len(self._directions))):
            score, information = self._score_and_information()
            free, fixed = np.flatnonzero(self._is_free), np.flatnonzero(~self._is_free)
            between = information[np.ix_(free, fixed)]
            explained = between * np.linalg.solve(information[np.ix_(free, free)], between)
            statistics = score[fixed] ** 2 / (information.diagonal()[fixed] - explained.sum(axis=0))
            if statistics.max() <= threshold:
                return
            self._is_free[fixed[statistics.argmax()]] = True
            self._maximise()

    def working_response(self) -> FloatArray:
        """Each row's risk plus its scaled martingale residual, `(n,)`.

        A term that a linear regression of this needs is one that the hazard needs.
        """
        slopes, weights = self._exposures.derivatives(self._hazards(self._parameters))
        risk_multiples, _ = self._multiples()
        response: FloatArray = (
            risk_multiples @ self._design + slopes.sum(axis=0) / weights.sum(axis=0).mean()
        )
        return response

    def hazard(self) -> Hazard:
        """The hazard as it is now fitted."""
        baseline = (self._loadings @ self._parameters)[:, : self._arms].T
        risk_multiples, trend_multiples = self._multiples()
        trending = np.flatnonzero(trend_multiples).tolist()
        risk = combined(self._directions, risk_multiples, self._design)
        trend = combined(
            [self._directions[index] for index in trending],
            trend_multiples[trending],
            self._design[trending],
        )
        return Hazard(baseline, self._stage, risk, trend)

    def _multiples(self) -> tuple[FloatArray, FloatArray]:
        count = len(self._directions)
        return self._parameters[-2 * count : -count], self._parameters[-count:]

    def _hazards(self, parameters: FloatArray) -> FloatArray:
        log_hazards = self._loadings @ parameters @ self._features
        hazards: FloatArray = np.exp(log_hazards.clip(-_LARGEST_LOG_HAZARD, _LARGEST_LOG_HAZARD))
        return hazards

    def _objective(self, parameters: FloatArray) -> float:
        penalty = float(self._precisions @ parameters**2) / 2
        return self._exposures.log_likelihood(self._hazards(parameters)) - penalty

    def _score_and_information(self) -> tuple[FloatArray, FloatArray]:
        slopes, weights = self._exposures.derivatives(self._hazards(self._parameters))
        score = -self._precisions * self._parameters
        information = np.diag(self._precisions)
        for loadings, period_slopes, period_weights in zip(self._loadings, slopes, weights):
            score += self._features @ period_slopes @ loadings
            at_risk = period_weights > 0
            weighted = self._features[:, at_risk] * np.sqrt(period_weights[at_risk])
            information += loadings.T @ (weighted @ weighted.T) @ loadings
        return score, information

    def _maximise(self) -> None:
        """Newton's method on the free parameters, halving a step that loses."""
        free = np.flatnonzero(self._is_free)
        for _ in range(_MOST_ITERATIONS):
            score, information = self._score_and_information()
            step = np.zeros(len(score))
            step[free] = np.linalg.solve(information[np.ix_(free, free)], score[free])
            if step @ score / 2 < _TOLERANCE:
                return
            objective = self._objective(self._parameters)
            for _ in range(_MOST_HALVINGS):
                if self._objective(self._parameters + step) >= objective:
                    break
                step /= 2
            self._parameters = self._parameters + step


def _loadings(stage: FloatArray, arms: int, directions: int) -> FloatArray:
    """From the parameters to each period's coefficients: `(periods, arms + directions, all)`."""
    periods = len(stage)
    first_direction = periods * (1 + arms)
    loadings = np.zeros((periods, arms + directions, first_direction + 2 * directions))
    for period, matrix in enumerate(loadings):
        first_arm = periods + period * arms
        matrix[:arms, period] = 1
        matrix[:arms, first_arm : first_arm + arms] = np.eye(arms)
        matrix[arms:, first_direction:] = np.kron([1, stage[period]], np.eye(directions))
    return loadings
