"""The `partially_linear` estimator."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Estimates
from simstudy_plugins.causal import CausalEstimator, Contrast, NuisanceOptions, Population, Target
from simstudy_plugins.causal.target import outcome_rounding
from simstudy_plugins.numerics import WorkingModel, coded_design_of, row_mean
from simstudy_plugins.numerics.rounding import without_noise

#: The treatment is determined if under this share of its variance is left in its residuals.
_LEAST_VARIANCE = 1e-12


class PartiallyLinearOptions(NuisanceOptions):
    """The two regressions on the covariates."""

    omitted = ("clip", "pooled")


@attrs.frozen(kw_only=True)
class PartiallyLinear(CausalEstimator):
    """The slope of Y - E[Y | W] on A - E[A | W] (Robinson, 1988), for a binary treatment or a dose.

    It is the ATE where the effect is constant, and otherwise the `ato` of a binary treatment.
    `outcome_model` is fitted to both arms together, without the treatment.
    """

    populations = frozenset(Population)
    contrasts = frozenset({Contrast.DIFFERENCE})
    takes_doses = True

    models: PartiallyLinearOptions = PartiallyLinearOptions()

    def estimate(self, target: Target) -> Estimates:
        self.check_arms(target, (0, 1))
        fits, a = self.fits(target), target.batch.treatment
        a_residual = a - fits.propensity
        y_residual = target.outcome - fits.marginal_outcome_mean

        instrument = target.weighted(a_residual)
        variance = row_mean(instrument * a_residual)
        is_determined = variance[:, 0] <= _LEAST_VARIANCE * np.var(a, axis=1)
        target.status.fail(is_determined, "the covariates determine the treatment")

        slope = row_mean(instrument * y_residual) / variance
        influence = instrument * (y_residual - slope * a_residual) / variance
        estimates = Estimates(slope[:, 0], status=target.status)
        if target.batch.weights is None:
            estimates.se, estimates.df = self.influence_error(target, influence)
        return without_noise(estimates, outcome_rounding(target.batch) / np.sqrt(variance[:, 0]))

    def working_models(self, target: Target) -> list[WorkingModel]:
        """The treatment's coefficient in one regression."""
        batch = target.batch
        terms = (batch.schema.role("treatment"), *self.working_terms(batch.schema))
        design = coded_design_of(terms, batch)
        weights = target.weighted(np.ones(batch.shape))
        return [WorkingModel(design, weights, design.coefficient(1)[0])]

    @property
    def takes_padding(self) -> bool:
        return self.models.takes_padding
