"""The `tmle` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add, iadd
from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import Batch, FitStatus, FloatArray, IntArray, cached_on_batch
from simstudy_plugins.causal import (
    ArmMean,
    CausalEstimator,
    NuisanceOptions,
    Target,
    Weights,
    fitted_weights,
)
from simstudy_plugins.causal.estimator import total_influence
from simstudy_plugins.numerics import StandardError, inverse_link, row_mean
from simstudy_plugins.numerics.glm import fluctuate

#: How near to 0 or 1 the first prediction may be, as in R's tmle.
_BOUND = 0.0005
#: Stands in for an infinite weight in the other arm, so that an epsilon of 0 times it is 0.
_HUGE = 1e100


@attrs.frozen(kw_only=True)
class Tmle(CausalEstimator):
    """Targeted maximum likelihood (Gruber and van der Laan, 2010), as in R's tmle.

    The outcome is mapped to [0, 1] by its observed range. With g the propensity, a logistic
    regression among the treated moves their outcome model q to

        logit q* = logit q + epsilon / g

    and their mean is that of q*. Likewise for each other arm.

    Attributes:
        fluctuation: 1 / g is that regression's `covariate`, or the `weight` of its intercept.
    """

    takes_several_arms = True

    models: NuisanceOptions = NuisanceOptions()
    fluctuation: Literal["covariate", "weight"] = "covariate"

    def arm_means(self, target: Target) -> dict[int, ArmMean]:
        """The arms share no row, so one regression with a column for each gives every epsilon."""
        fits, outcome = self.fits(target), _on_unit_interval(target.batch)
        arms = [
            _Arm(fitted_weights(target, fits, arm), outcome.logits(fits.outcome_mean(arm)))
            for arm in target.arms
            if not target.is_arm(arm)
        ]
        targeted = {
            arm.weights.arm: self._targeted_mean(target, arm, epsilon[:, None])
            for arm, epsilon in zip(arms, self._epsilons(target, arms))
        }
        return {
            arm: target.observed_mean(arm) if target.is_arm(arm) else targeted[arm]
            for arm in target.arms
        }

    def _epsilons(self, target: Target, arms: Sequence[_Arm]) -> list[FloatArray]:
        """Each arm's epsilon, `(replicates,)`."""
        if not arms:
            return []
        in_arms = [target.in_arm(arm.weights.arm) for arm in arms]
        offset = reduce(iadd, (rows * arm.logit_q for rows, arm in zip(in_arms, arms)))
        if self.fluctuation == "covariate":
            columns = [arm.weights.clever_covariate for arm in arms]
            row_weights = target.row_weights
            if target.batch.weights is not None:
                # A row that was not drawn can have a huge 1 / g, and would set its column's scale.
                is_drawn = target.batch.weights > 0
                columns = [column * is_drawn for column in columns]
        else:
            columns = in_arms
            row_weights = reduce(add, (arm.weights.observed for arm in arms))
        # Resamples that come as weights share one row of data, but each has its own epsilon.
        columns = [np.broadcast_to(column, offset.shape) for column in columns]

        unit_y, present = _on_unit_interval(target.batch).values, target.batch.present
        fluctuation = _Fluctuation(columns, unit_y, row_weights, offset, present)
        together = FitStatus()
        epsilons = fluctuation.fit(together, is_lenient=False)

        # The arms take their steps together, so one that is in trouble can hold the others back.
        unsolved = np.array(sorted(together.failures.keys() - target.status.failures.keys()))
        if len(unsolved):
            alone, is_lenient = FitStatus(), self.models.on_separation == "warn"
            for k in range(len(arms)):
                epsilons[unsolved, k] = fluctuation.part(unsolved, k).fit(alone, is_lenient)[:, 0]
            target.status.include(alone.at(unsolved), "fluctuation: ")
        return list(epsilons.T)

    def _targeted_mean(self, target: Target, arm: _Arm, epsilon: FloatArray) -> ArmMean:
        y, w = target.outcome, arm.weights.observed
        if self.fluctuation == "covariate":
            logit_q_star = arm.logit_q + epsilon * arm.weights.potential.clip(0, _HUGE)
        else:
            logit_q_star = arm.logit_q + epsilon
        q_star = _on_unit_interval(target.batch).means(logit_q_star)
        mean = row_mean(target.times_h(q_star))
        return ArmMean(mean, lambda: target.times_h(q_star - mean) + w * (y - q_star), q_star)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        return self.influence_error(target, total_influence(influences), ddof=1)

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding


class _Arm(NamedTuple):
    """An arm's weights, and the logit of its outcome model q, `(replicates, n)`."""

    weights: Weights
    logit_q: FloatArray


class _Fluctuation(NamedTuple):
    """The regression that gives the epsilons. An array of one row serves every replicate."""

    columns: Sequence[FloatArray]
    response: FloatArray
    weights: FloatArray | None
    offset: FloatArray
    present: FloatArray | None

    def fit(self, status: FitStatus, is_lenient: bool) -> FloatArray:
        """The epsilons, `(replicates, columns)`."""
        columns, response, weights, offset, present = self
        return fluctuate(columns, response, weights, offset, status, is_lenient, present)

    def part(self, replicates: IntArray, column: int) -> _Fluctuation:
        """That of some replicates, on one column alone."""

        def take(values: FloatArray) -> FloatArray:
            return np.broadcast_to(values, self.offset.shape)[replicates]

        return _Fluctuation(
            [take(self.columns[column])],
            take(self.response),
            None if self.weights is None else take(self.weights),
            take(self.offset),
            None if self.present is None else take(self.present),
        )


class _UnitOutcome(NamedTuple):
    """Y = low + span * values, with the values in [0, 1]."""

    low: FloatArray | float
    span: FloatArray | float
    values: FloatArray

    def logits(self, means: FloatArray) -> FloatArray:
        """From means of Y to the logits of those of the values, which are first bounded."""
        q = means - self.low
        q *= 1 / self.span
        return logit(q.clip(_BOUND, 1 - _BOUND, out=q))

    def means(self, logits: FloatArray) -> FloatArray:
        """From such logits back to means of Y."""
        means = inverse_link("logistic", logits)
        means *= self.span
        means += self.low
        return means


@cached_on_batch
def _on_unit_interval(batch: Batch) -> _UnitOutcome:
    y = batch.outcome
    if batch.schema.columns[batch.schema.role("outcome")].is_binary:
        return _UnitOutcome(0.0, 1.0, y)
    drawn = y if batch.weights is None else np.where(batch.weights > 0, y, np.nan)
    low = np.fmin.reduce(drawn, axis=1, keepdims=True)
    high = np.fmax.reduce(drawn, axis=1, keepdims=True)
    span = np.where(high > low, high - low, 1)
    return _UnitOutcome(low, span, (y - low) / span)
