"""The `entropy_balancing` estimator."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import FloatArray, Schema
from simstudy_plugins.causal import ArmMean, CausalEstimator, Target
from simstudy_plugins.causal.nuisance import adjustment_set
from simstudy_plugins.numerics import Design, columns_of, design_of, fit_glm
from simstudy_plugins.numerics.matrices import times
from simstudy_plugins.numerics.terms import Term

#: The largest difference in a standardised term's mean that counts as balance.
_BALANCED = 1e-6


@attrs.frozen(kw_only=True)
class EntropyBalancing(CausalEstimator):
    """Weights exp(x'b) that give each arm the target population's means of x (Hainmueller, 2012).

    Its sandwich error allows for finding the weights.

    Attributes:
        covariates: The columns to balance, in place of the generator's.
        terms: Expressions to balance, in place of the covariates, such as `[W, W**2]`.
    """

    takes_several_arms = True

    covariates: tuple[str, ...] | None = None
    terms: tuple[Expression, ...] | None = None

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.is_arm(arm):
            return target.observed_mean(arm)
        design = design_of(self.working_terms(target.batch.schema), target.batch)
        y, h = target.outcome, target.population
        w = _balancing_weights(target, design, arm)
        target.record_weights(arm, w)
        mean = target.weighted_mean(w).value

        def influence() -> FloatArray:
            # Exact balance makes it AIPW, with the weighted linear regression as outcome model.
            q = fit_glm(design, y, "linear", w).mean()
            return w * (y - q) + h * (q - mean)

        return ArmMean(mean, influence)

    def working_terms(self, schema: Schema) -> tuple[Term, ...]:
        """The terms that it balances."""
        return adjustment_set(schema, self.covariates) if self.terms is None else self.terms

    def columns(self, schema: Schema) -> tuple[str, ...]:
        barred = schema.role("treatment"), schema.role("outcome")
        return super().columns(schema) + columns_of(self.working_terms(schema), schema, barred)

    @property
    def takes_padding(self) -> bool:
        return True


def _balancing_weights(target: Target, design: Design, arm: int) -> FloatArray:
    """w = exp(x'b) in the arm and 0 elsewhere, with sum(w x) = sum(h x), `(replicates, n)`."""
    rows, goal = target.weighted(target.in_arm(arm)), design.cross_product(target.population)
    # The balance equations are the score of a Poisson regression, whose response may be any
    # weights that balance. Least squares gives some, though they can be negative.
    linear_weights = design.linear_predictor(times(design.inverse_under(rows)[0], goal))
    weights = rows * fit_glm(design, linear_weights, "poisson", rows, lenient=True).mean()
    imbalance = np.abs(design.cross_product(weights) - goal).max(axis=1) / target.batch.n
    is_balanced = imbalance < _BALANCED
    target.status.fail(~is_balanced, "no positive weights balance the arms: they do not overlap")
    return np.where(is_balanced[:, None], weights, rows)
