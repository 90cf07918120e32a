"""The `ols` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    FitStatus,
    FloatArray,
    InputError,
    Schema,
    cached_on_batch,
)
from simstudy_plugins.causal import (
    ArmMean,
    CausalEstimand,
    CausalEstimator,
    Contrast,
    Population,
    Target,
)
from simstudy_plugins.causal.estimator import check_clusters, total_influence
from simstudy_plugins.causal.nuisance import adjustment_set
from simstudy_plugins.numerics import (
    Coefficient,
    Inference,
    StandardError,
    columns_of,
    design_of,
    fit_glm,
    row_mean,
)
from simstudy_plugins.numerics.coefficients import ErrorKind, error_kind
from simstudy_plugins.numerics.terms import Term


@attrs.frozen(kw_only=True)
class Ols(CausalEstimator):
    """The treatment's coefficient b in a linear regression on it and the covariates.

    An arm's mean is the mean prediction, mean(Y) + b (arm - mean(A)). The treatment may be a dose.

    Attributes:
        covariates: The columns to adjust for, in place of the generator's.
        terms: Expressions to adjust for, in place of the covariates, such as `[W, W**2]`.
        se: The default is `hc3` (MacKinnon and White, 1985), or with clusters `cr2` (Bell and
            McCaffrey, 2002), on Satterthwaite's degrees of freedom. `cluster` is CR1.
    """

    populations = frozenset(Population) - {Population.CLUSTERS}
    takes_doses = True

    covariates: tuple[str, ...] | None = None
    terms: tuple[Expression, ...] | None = None
    se: ErrorKind | None = None

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        fit = self._fit(target)
        a, y, b = target.batch.treatment, target.outcome, fit.slope.value[:, None]
        distance = arm - row_mean(target.weighted(a))
        mean = row_mean(target.weighted(y)) + b * distance

        def influence() -> FloatArray:
            if fit.inference.kind == "cr2":
                # CR2 corrects the mean's residuals as well as the slope's.
                through_fit = fit.inference.influence(fit.arm_mean(arm))
                return fit.inference.fit.mean() + b * (arm - a) - mean + through_fit
            slope_known = y + b * (arm - a) - mean
            return slope_known + distance * fit.inference.influence(fit.slope)

        return ArmMean(mean, influence)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        fit = self._fit(target)
        coefficient = fit.slope
        if fit.inference.kind == "cr2":
            check_clusters(target)
            if len(influences) == 1:  # One arm's mean has degrees of freedom of its own.
                (arm,) = influences
                coefficient = fit.arm_mean(arm)
        return fit.inference.error(coefficient, target.status, total_influence(influences))

    def _fit(self, target: Target) -> _Fit:
        schema = target.batch.schema
        fit = _regress(target.batch, self._terms(schema), error_kind(self.se, "hc3", schema))
        target.status.include(fit.status)
        return fit

    def _terms(self, schema: Schema) -> tuple[Term, ...]:
        if self.terms is None:
            return adjustment_set(schema, self.covariates)
        return tuple(term for term in self.terms if term.text != schema.role("treatment"))

    def columns(self, schema: Schema) -> tuple[str, ...]:
        roles = super().columns(schema)
        names = columns_of(self._terms(schema), schema, [schema.role("outcome")])
        if schema.role("treatment") in names:
            cause = 'terms in the treatment need g_computation with "pooled: true", or regression'
            raise InputError(cause, "terms")
        return roles + names

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        contrasts = {each.contrast for each in estimands if isinstance(each, CausalEstimand)}
        if self.se == "classical" and contrasts != {Contrast.DIFFERENCE}:
            raise InputError("a classical error is for a difference only", "se")
        super().describe(schema, estimands)
        return [f"se: {error_kind(self.se, 'hc3', schema)}"]


class _Fit(NamedTuple):
    inference: Inference
    slope: Coefficient
    status: FitStatus

    def arm_mean(self, arm: int) -> Coefficient:
        """The mean prediction in an arm, as a contrast of an unweighted fit's coefficients."""
        batch, fit = self.inference.batch, self.inference.fit
        distance = arm - row_mean(batch.treatment)
        contrast = fit.design.matrix.mean(axis=2) + distance * self.slope.contrast
        return Coefficient(np.vecdot(contrast, fit.coefficients), contrast)


@cached_on_batch
def _regress(batch: Batch, terms: tuple[Term, ...], kind: ErrorKind) -> _Fit:
    design = design_of((batch.schema.role("treatment"), *terms), batch)
    fit = fit_glm(design, batch.outcome, "linear", batch.weights, lenient=True)
    # Redundant covariates are harmless, so the fit's warnings are dropped.
    inference, status = Inference(batch, fit, batch.outcome, kind), FitStatus(fit.status.failures)
    return _Fit(inference, inference.coefficient(1, "the treatment", status), status)
