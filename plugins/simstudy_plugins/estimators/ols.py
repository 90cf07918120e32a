"""The `ols` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import Array, FitStatus, InputError, Schema
from simstudy_plugins.causal.contrasts import CONTRASTS
from simstudy_plugins.estimators.causal import ArmMean, Target, mean
from simstudy_plugins.estimators.coefficient import Errors, Inference, resolved_errors
from simstudy_plugins.estimators.modelled import Adjusting
from simstudy_plugins.numerics.glm import fit_glm
from simstudy_plugins.numerics.terms import Term, columns_of, design_of


@attrs.frozen(kw_only=True, slots=False)
class Ols(Adjusting):
    """The treatment's coefficient b in a linear regression on it and the covariates.

    An arm's mean is the mean prediction, mean(Y) + b (arm - mean(A)).
    """

    unsupported: ClassVar[tuple[str, ...]] = ("cluster_ate",)
    takes_doses: ClassVar[bool] = True

    terms: tuple[Expression, ...] | None = None
    se: Errors | None = None

    def _terms(self, schema: Schema) -> tuple[Term, ...]:
        if self.terms is None:
            return self.adjusts_for(schema)
        return tuple(term for term in self.terms if term.text != schema.role("treatment"))

    def columns(self, schema: Schema) -> tuple[str, ...]:
        roles = super().columns(schema)
        names = columns_of(self._terms(schema), schema, roles[1:2])
        if roles[0] in names:
            cause = 'terms in the treatment need g_computation with "pooled: true", or regression'
            raise InputError(cause, "terms")
        return roles + names

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if self.se == "classical" and CONTRASTS.keys() & estimands:
            raise InputError("a classical error is for a difference only", "se")
        super().describe(schema, estimands)
        return [f"se: {resolved_errors(self.se, 'hc3', schema)}"]

    def _fit(self, target: Target) -> tuple[Inference, Array, Array]:
        def compute() -> tuple[Inference, Array, Array]:
            design = design_of((schema.role("treatment"), *self._terms(schema)), batch)
            fit = fit_glm(design, target.outcome, "linear", batch.weights, lenient=True)
            errors = resolved_errors(self.se, "hc3", schema)
            inference = Inference(
                batch, fit, target.outcome, errors, FitStatus(fit.status.failures)
            )
            return inference, *inference.coefficient(1, "the treatment", inference.status)

        batch, schema = target.batch, target.batch.schema
        found = batch.shared(repr(self), compute)
        target.status.include(found[0].status)
        return found

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        inference, slope, contrast = self._fit(target)
        treatment, slope = target.in_arm(1), slope[:, None]
        gap = arm - mean(target.weighted(treatment))
        value = mean(target.weighted(target.outcome)) + slope * gap

        def influence() -> Array:
            adjusted = target.outcome + slope * (arm - treatment)
            return adjusted - value + gap * inference.influence(contrast)

        return ArmMean(value, influence)

    def error(self, target: Target, parts: Mapping[int, Array]) -> tuple[Array, Array | None]:
        inference, _, contrast = self._fit(target)
        found = inference.error(contrast, sum(parts.values()))
        target.status.include(inference.status)
        return found
