"""The `partially_linear` estimator: Robinson's (1988), with cross-fitting."""

from __future__ import annotations

from typing import ClassVar

import attrs
import numpy as np

from simstudy.interfaces import Estimates, Learner
from simstudy_plugins.causal.contrasts import CONTRASTS
from simstudy_plugins.estimators.causal import Target, mean
from simstudy_plugins.estimators.modelled import Modelled
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics.influence import standard_error


@attrs.frozen(kw_only=True, slots=False)
class PartiallyLinear(Modelled):
    """The slope of Y - E[Y | W] on A - E[A | W], for a binary or a continuous treatment.

    It is the ATE where the effect is constant, and otherwise the `ato` of a binary treatment.
    """

    unsupported: ClassVar[tuple[str, ...]] = tuple(CONTRASTS)
    takes_doses: ClassVar[bool] = True

    propensity_model: Learner = Glm()
    outcome_model: Learner = Glm()

    def estimate(self, target: Target) -> Estimates:
        self.check_arms(target, (0, 1))
        nuisance, treatment = self.nuisance(target), target.batch.role("treatment")
        dose = treatment - nuisance.propensity(self.propensity_model).values[0]
        response = target.outcome - nuisance.marginal_outcome(self.outcome_model).values[0]
        instrument = target.weighted(dose)
        spread = mean(instrument * dose)
        is_determined = spread[:, 0] <= 1e-12 * np.var(treatment, axis=1)
        target.status.fail(is_determined, "the covariates determine the treatment")
        slope = mean(instrument * response) / spread
        se, df = standard_error(target.batch, instrument * (response - slope * dose) / spread)
        return Estimates(slope[:, 0], se, df, status=target.status)
