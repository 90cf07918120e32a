"""The `g_computation` estimator."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Array, Schema
from simstudy_plugins.estimators.causal import ArmMean, Target, mean
from simstudy_plugins.estimators.modelled import WithOutcomeModel


@attrs.frozen(kw_only=True, slots=False)
class GComputation(WithOutcomeModel):
    """The mean of the outcome model's predictions over the target population.

    Its sandwich error allows for the fitted coefficients and for the sampling of covariates.
    A flexible model has no valid formula, and gets an error only from `resamples`.
    """

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        errors = "sandwich" if self.is_parametric else "only from resamples"
        return [*super().describe(schema, estimands), f"se: {errors}"]

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.estimand == "att" and arm:
            return target.observed_mean(1)
        fit, population = self.outcome_mean(target, arm), target.population
        fitted = fit.values[0]
        value = mean(population * fitted)

        def influence() -> Array:
            assert fit.influence is not None
            return population * (fitted - value) + fit.influence([population])

        return ArmMean(value, influence if fit.influence else None, fitted)
