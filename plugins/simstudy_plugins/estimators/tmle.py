"""The `tmle` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import Array, FitStatus
from simstudy_plugins.estimators.causal import ArmMean, Target, mean
from simstudy_plugins.estimators.modelled import WithOutcomeModel, WithPropensityModel
from simstudy_plugins.numerics.glm import fluctuate, inverse_link
from simstudy_plugins.numerics.influence import standard_error

_BOUND = 0.0005


@attrs.frozen(kw_only=True, slots=False)
class Tmle(WithPropensityModel, WithOutcomeModel):
    """Targeted maximum likelihood, with a logistic fluctuation in each arm, as in R's tmle.

    The outcome is mapped to [0, 1] by its observed range. The inverse propensity enters the
    fluctuation as its `covariate`, or as the `weight` of an intercept.
    """

    fluctuation: Literal["covariate", "weight"] = "covariate"

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.estimand == "att" and arm:
            return target.observed_mean(1)
        weights, fit = self.weights(target, arm), self.outcome_mean(target, arm)
        low, span, scaled = target.batch.shared("unit outcome", lambda: _on_unit_interval(target))
        offset = logit(np.clip((fit.values[0] - low) / span, _BOUND, 1 - _BOUND))
        if self.fluctuation == "covariate":
            direction, rows = np.minimum(weights.everyone, 1e100), target.shares
        else:
            direction, rows = 1.0, weights.own
        status, column = FitStatus(), direction * target.in_arm(arm)
        step = fluctuate(column, scaled, rows, offset, status, self.on_separation == "warn")
        target.status.include(status, "fluctuation: ")
        fitted = low + span * inverse_link("logistic", offset + step * direction)
        value = mean(target.population * fitted)

        def influence() -> Array:
            return target.population * (fitted - value) + weights.own * (target.outcome - fitted)

        return ArmMean(value, influence, fitted)

    def error(self, target: Target, parts: Mapping[int, Array]) -> tuple[Array, Array | None]:
        return standard_error(target.batch, sum(parts.values()), ddof=1)


def _on_unit_interval(target: Target) -> tuple[Array, Array, Array]:
    batch, outcome = target.batch, target.outcome
    if batch.schema.columns[batch.schema.role("outcome")].is_binary:
        return 0.0, 1.0, outcome
    present = outcome if batch.weights is None else np.where(batch.weights > 0, outcome, np.nan)
    low, high = (ufunc.reduce(present, axis=1, keepdims=True) for ufunc in (np.fmin, np.fmax))
    span = np.where(high > low, high - low, 1)
    return low, span, (outcome - low) / span
