"""The `ipw` and `overlap_weights` estimators."""

from __future__ import annotations

from typing import ClassVar, Literal

import attrs

from simstudy.interfaces import Array, InputError, Schema
from simstudy_plugins.causal.contrasts import CONTRASTS
from simstudy_plugins.estimators.causal import ArmMean, Target, mean
from simstudy_plugins.estimators.modelled import WithPropensityModel


@attrs.frozen(kw_only=True, slots=False)
class Ipw(WithPropensityModel):
    """Inverse probability weighting: Hajek's, or with `normalize: false` Horvitz and Thompson's.

    The `sandwich` error allows for the fitted propensity. It is the default where there is one.
    """

    normalize: bool = True
    se: Literal["sandwich", "weights_known"] | None = None

    @property
    def errors(self) -> str:
        return self.se or ("sandwich" if self.is_parametric else "weights_known")

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if self.errors == "sandwich" and not self.is_parametric:
            raise InputError("a sandwich error needs a glm for the propensity", "se")
        if "ato" in estimands and not self.normalize:
            raise InputError("overlap weights are always normalised", "normalize")
        return [*super().describe(schema, estimands), f"se: {self.errors}"]

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        weights, outcome = self.weights(target, arm), target.outcome
        total = mean(weights.own) if self.normalize else 1.0
        value = mean(weights.own * outcome) / total

        def influence() -> Array:
            terms = (
                weights.own * (outcome - value) / total if self.normalize else weights.own * outcome
            )
            own = terms if self.normalize else terms - value * target.population
            if self.errors == "weights_known" or weights.through_fit is None:
                return own
            return own + weights.through_fit(terms)

        return ArmMean(value, influence)


@attrs.frozen(kw_only=True, slots=False)
class OverlapWeights(Ipw):
    """Each arm weighted by its chance of the other (Li, Morgan and Zaslavsky), for `ato`.

    The weights are bounded, so they are not clipped unless `clip` is given.
    """

    default_estimand: ClassVar[str] = "ato"
    unsupported: ClassVar[tuple[str, ...]] = ("att", "cluster_ate", *CONTRASTS)

    @property
    def clip_at(self) -> float:
        return self.clip or 0.0

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        return super().arm_mean(attrs.evolve(target, estimand="ato"), arm)
