"""The `g_computation` estimator."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Estimand, Schema
from simstudy_plugins.causal import ArmMean, CausalEstimator, NuisanceOptions, Target
from simstudy_plugins.numerics import row_mean


class OutcomeOptions(NuisanceOptions):
    """The models of an estimator that has no propensity."""

    omitted = ("propensity_model", "clip")


@attrs.frozen(kw_only=True)
class GComputation(CausalEstimator):
    """The mean of the outcome model's predictions over the target population (Robins, 1986).

    Its sandwich error allows for the fitted coefficients and for the sampling of covariates.
    A flexible model has no valid formula, and gets an error only from `resamples`.
    """

    takes_several_arms = True

    models: OutcomeOptions = OutcomeOptions()

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.is_arm(arm):
            return target.observed_mean(arm)
        fits = self.fits(target)
        q = fits.outcome_mean(arm)
        mean = row_mean(target.times_h(q))

        through_q = fits.outcome_fit(arm).influence
        if through_q is None:
            return ArmMean(mean, None, fitted=q)
        h = target.population
        return ArmMean(mean, lambda: target.times_h(q - mean) + through_q([h]), fitted=q)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        errors = "sandwich" if self.models.is_parametric else "only from resamples"
        return [*super().describe(schema, estimands), f"se: {errors}"]

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding
