"""The `tmle` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import Batch, FitStatus, FloatArray, cached_on_batch
from simstudy_plugins.causal import (
    ArmMean,
    CausalEstimator,
    NuisanceOptions,
    Target,
    inverse_probability_weights,
)
from simstudy_plugins.causal.estimator import total_influence
from simstudy_plugins.numerics import StandardError, inverse_link, row_mean
from simstudy_plugins.numerics.glm import fluctuate

#: How near to 0 or 1 the first prediction may be, as in R's tmle.
_BOUND = 0.0005
#: Stands in for an infinite weight in the other arm, so that 0 times it is 0.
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

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.is_arm(arm):
            return target.observed_mean(arm)
        fits = self.fits(target)
        y, h = target.outcome, target.population
        weights = inverse_probability_weights(target, fits.propensities, arm)
        q = fits.outcome_mean(arm)

        low, span, unit_y = _on_unit_interval(target.batch)
        offset = logit(np.clip((q - low) / span, _BOUND, 1 - _BOUND))
        covariate: FloatArray | float
        if self.fluctuation == "covariate":
            covariate, row_weights = weights.potential.clip(0, _HUGE), target.row_weights
        else:
            covariate, row_weights = 1.0, weights.observed
        status, is_lenient = FitStatus(), self.models.on_separation == "warn"
        # Resamples that come as weights share one row of data, but each has its own epsilon.
        column = np.broadcast_to(covariate * target.in_arm(arm), offset.shape)
        present = target.batch.present
        epsilon = fluctuate(column, unit_y, row_weights, offset, status, is_lenient, present)
        target.status.include(status, "fluctuation: ")

        q_star = low + span * inverse_link("logistic", offset + epsilon * covariate)
        mean = row_mean(h * q_star)
        return ArmMean(mean, lambda: h * (q_star - mean) + weights.observed * (y - q_star), q_star)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        return self.influence_error(target, total_influence(influences), ddof=1)

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding


class _UnitOutcome(NamedTuple):
    """Y = low + span * values, with the values in [0, 1]."""

    low: FloatArray | float
    span: FloatArray | float
    values: FloatArray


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
