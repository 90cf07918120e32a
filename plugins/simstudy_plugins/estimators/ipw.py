"""The `ipw` and `overlap_weights` estimators."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs

from simstudy.interfaces import Between, Estimand, FloatArray, InputError, Schema
from simstudy_plugins.causal import (
    ATO,
    ArmMean,
    CausalEstimator,
    NuisanceOptions,
    Population,
    Target,
    fitted_weights,
)
from simstudy_plugins.numerics.influence import mean_product
from simstudy_plugins.numerics.terms import Term


class PropensityOptions(NuisanceOptions):
    """The models of an estimator that has no outcome model."""

    omitted = ("outcome_model", "pooled")


@attrs.frozen(kw_only=True)
class Ipw(CausalEstimator):
    """Inverse probability weighting.

    With g the propensity and w = A / g, the treated arm's mean is

        sum(w Y) / sum(w)     (Hajek, 1971)
        sum(w Y) / n          (Horvitz and Thompson, 1952)

    and likewise for each other arm.

    Attributes:
        normalize: False gives Horvitz and Thompson's estimator in place of Hajek's.
        se: `sandwich` allows for fitting the propensity, and is the default for a `glm`.
            `weights_known` does not, and is the default for a flexible model.
    """

    takes_several_arms = True

    models: PropensityOptions = PropensityOptions()
    normalize: bool = True
    se: Literal["sandwich", "weights_known"] | None = None

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        fits = self.fits(target)
        weights = fitted_weights(target, fits, arm)
        y, w = target.outcome, weights.observed

        mean_weight = weights.total[:, None] / target.batch.n if self.normalize else 1.0
        mean = mean_product(w, y) / mean_weight

        def influence() -> FloatArray:
            if self.normalize:
                weighted_terms = w * (y - mean)
                weighted_terms *= 1 / mean_weight
                weights_known = weighted_terms
            else:
                weighted_terms = w * y
                weights_known = weighted_terms - target.times_h(mean)
            if self._error_kind == "weights_known":
                return weights_known
            return weights.fit_influence(fits, weighted_terms) + weights_known

        return ArmMean(mean, influence)

    def working_terms(self, schema: Schema) -> tuple[Term, ...]:
        """Allowing for the fitted propensity is much like a regression on its terms."""
        return super().working_terms(schema) if self._error_kind == "sandwich" else ()

    @property
    def _error_kind(self) -> str:
        return self.se or ("sandwich" if self.models.is_parametric else "weights_known")

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if self._error_kind == "sandwich" and not self.models.is_parametric:
            raise InputError("a sandwich error needs a glm for the propensity", "se")
        return [*super().describe(schema, estimands), f"se: {self._error_kind}"]

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding


@attrs.frozen(kw_only=True)
class OverlapOptions(PropensityOptions):
    """The propensity model of overlap weights.

    Attributes:
        clip: Keep the propensity between this and 1 minus this. The weights need no such bound.
    """

    clip: Annotated[float, Between(0, 0.5)] | None = 0.0


@attrs.frozen(kw_only=True)
class OverlapWeights(Ipw):
    """Each arm weighted by its chance of the other (Li, Morgan and Zaslavsky, 2018), for `ato`.

    Several arms get the generalised overlap weights of Li and Li (2019).

    Attributes:
        normalize: Overlap weights are always normalised.
    """

    default_estimand = ATO
    populations = frozenset({Population.OVERLAP})

    models: OverlapOptions = OverlapOptions()
    normalize: bool = True

    def __attrs_post_init__(self) -> None:
        if not self.normalize:
            raise InputError("overlap weights are always normalised", "normalize")

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding
