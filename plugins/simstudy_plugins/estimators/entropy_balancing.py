"""The `entropy_balancing` estimator, after Hainmueller (2012)."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import Array, Schema
from simstudy_plugins.estimators.causal import ArmMean, Target
from simstudy_plugins.estimators.modelled import Adjusting
from simstudy_plugins.numerics.design import times
from simstudy_plugins.numerics.glm import fit_glm
from simstudy_plugins.numerics.terms import Term, columns_of, design_of


@attrs.frozen(kw_only=True, slots=False)
class EntropyBalancing(Adjusting):
    """Weights exp(x'b) that give each arm exactly the target population's means of `terms`.

    Its sandwich error allows for finding the weights.
    """

    terms: tuple[Expression, ...] | None = None

    def _terms(self, schema: Schema) -> tuple[Term, ...]:
        return self.adjusts_for(schema) if self.terms is None else self.terms

    def columns(self, schema: Schema) -> tuple[str, ...]:
        roles = super().columns(schema)
        return roles + columns_of(self._terms(schema), schema, roles[:2])

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        if target.estimand == "att" and arm:
            return target.observed_mean(1)
        design = design_of(self._terms(target.batch.schema), target.batch)
        rows, goal = target.weighted(target.in_arm(arm)), design.cross_product(target.population)
        # The balance equations are the score of a Poisson regression, whose response may be
        # any weights that balance. Least squares gives some, though they can be negative.
        linear = design.linear(times(design.inverse_under(rows)[0], goal))
        weights = rows * fit_glm(design, linear, "poisson", rows, lenient=True).mean()
        gap = np.abs(design.cross_product(weights) - goal).max(axis=1) / target.batch.n
        target.status.fail(
            ~(gap < 1e-6), "no positive weights balance the arms: they do not overlap"
        )
        weights = np.where((gap < 1e-6)[:, None], weights, rows)
        value = target.weighted_mean(weights).value
        size = weights.sum(axis=1) ** 2 / np.vecdot(weights, weights)
        target.diagnostics["effective_size"] = target.diagnostics.get("effective_size", 0) + size

        def influence() -> Array:
            fitted = fit_glm(design, target.outcome, "linear", weights).mean()
            return weights * (target.outcome - fitted) + target.population * (fitted - value)

        return ArmMean(value, influence)
