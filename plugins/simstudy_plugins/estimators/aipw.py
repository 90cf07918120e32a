"""The `aipw` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs

from simstudy.interfaces import Estimand, FloatArray, InputError, Schema
from simstudy_plugins.causal import (
    ArmMean,
    CausalEstimator,
    NuisanceOptions,
    Target,
    fitted_weights,
)
from simstudy_plugins.causal.estimator import total_influence
from simstudy_plugins.numerics import StandardError, row_mean


@attrs.frozen(kw_only=True)
class Aipw(CausalEstimator):
    """Augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994).

    With g the propensity and q the outcome's mean among the treated, their mean is that of

        q + A (Y - q) / g

    and likewise for each other arm. It is consistent if either model is right.

    Attributes:
        se: `influence` takes both models as known, and `influence_ddof1` divides by n - 1.
            `sandwich` allows for fitting them, and needs `glm` for both.
    """

    takes_several_arms = True

    models: NuisanceOptions = NuisanceOptions()
    se: Literal["influence", "influence_ddof1", "sandwich"] = "influence"

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.is_arm(arm):
            return target.observed_mean(arm)
        fits = self.fits(target)  # Shared with every estimator that asks.
        y = target.outcome  # Each array is (replicates, n).
        weights = fitted_weights(target, fits, arm)
        w = weights.observed  # For the treated arm's mean in everyone, A / g.
        q = fits.outcome_mean(arm)

        correction = w * (y - q)
        score = target.times_h(q) + correction
        mean = row_mean(score)

        def influence() -> FloatArray:
            models_known = score - target.times_h(mean)
            if self.se != "sandwich":
                return models_known
            through_q = fits.outcome_fit(arm).influence
            assert through_q is not None
            through_g = weights.fit_influence(fits, correction)
            through_fits = through_q([target.population - w]) + through_g
            return models_known + through_fits

        return ArmMean(mean, influence, fitted=q)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        ddof = 1 if self.se == "influence_ddof1" else 0
        return self.influence_error(target, total_influence(influences), ddof)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if self.se == "sandwich" and not self.models.is_parametric:
            raise InputError("a sandwich error needs a glm for both models", "se")
        return [*super().describe(schema, estimands), f"se: {self.se}"]

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding
