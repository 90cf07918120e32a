"""The `aipw` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs

from simstudy.interfaces import Array, InputError, Schema
from simstudy_plugins.estimators.causal import ArmMean, Target, mean
from simstudy_plugins.estimators.modelled import WithOutcomeModel, WithPropensityModel
from simstudy_plugins.numerics.influence import standard_error


@attrs.frozen(kw_only=True, slots=False)
class Aipw(WithPropensityModel, WithOutcomeModel):
    """Augmented inverse probability weighting: the mean of q + w (Y - q) in each arm.

    The `influence` error treats both models as known. `sandwich` allows for fitting them.
    """

    se: Literal["influence", "influence_ddof1", "sandwich"] = "influence"

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if self.se == "sandwich" and not self.is_parametric:
            raise InputError("a sandwich error needs a glm for both models", "se")
        return [*super().describe(schema, estimands), f"se: {self.se}"]

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.estimand == "att" and arm:
            return target.observed_mean(1)
        weights, fit = self.weights(target, arm), self.outcome_mean(target, arm)
        fitted, population = fit.values[0], target.population
        correction = weights.own * (target.outcome - fitted)
        terms = population * fitted + correction
        value = mean(terms)

        def influence() -> Array:
            own = terms - population * value
            if self.se != "sandwich":
                return own
            assert fit.influence and weights.through_fit
            return own + fit.influence([population - weights.own]) + weights.through_fit(correction)

        return ArmMean(value, influence, fitted)

    def error(self, target: Target, parts: Mapping[int, Array]) -> tuple[Array, Array | None]:
        return standard_error(target.batch, sum(parts.values()), self.se == "influence_ddof1")
