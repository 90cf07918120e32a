"""The `ols` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.causal.estimator import check_clusters, total_influence
from simstudy_plugins.causal.nuisance import adjustment_set
from simstudy_plugins.numerics import (
    Coefficient,
    Inference,
    StandardError,
    coded_design_of,
    columns_of,
    fit_glm,
    row_mean,
)
from simstudy_plugins.numerics.coefficients import ErrorKind, error_kind
from simstudy_plugins.numerics.terms import Term


@attrs.frozen(kw_only=True)
class Ols(CausalEstimator):
    """The treatment's coefficient b in a linear regression on it and the covariates.

    An arm's mean is the mean prediction, mean(Y) + b (arm - mean(A)). The treatment may be a dose.
    Several arms have an indicator A and a coefficient b each, but for the control.

    Attributes:
        covariates: The columns to adjust for, in place of the generator's.
        terms: Expressions to adjust for, in place of the covariates, such as `[W, W**2]`.
        se: The default is `hc3` (MacKinnon and White, 1985), or with clusters `cr2` (Bell and
            McCaffrey, 2002), on Satterthwaite's degrees of freedom. `cluster` is CR1.
    """

    populations = frozenset(Population) - {Population.CLUSTERS}
    takes_doses = True
    takes_several_arms = True

    covariates: tuple[str, ...] | None = None
    terms: tuple[Expression, ...] | None = None
    se: ErrorKind | None = None

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        fit = self._fit(target)
        a, y = target.batch.terms(target.batch.schema.role("treatment")), target.outcome
        distances = [at - row_mean(target.weighted(x)) for at, x in zip(fit.indicators(arm), a)]
        shift = fit.combination(distances)
        mean = row_mean(target.weighted(y)) + shift.value[:, None]

        def influence() -> FloatArray:
            # CR2 corrects the mean's residuals as well as the slope's.
            is_cr2 = fit.inference.kind == "cr2"
            slopes_known = (fit.inference.fit.mean() if is_cr2 else y) - mean
            for slope, at, x in zip(fit.slopes, fit.indicators(arm), a):
                slopes_known += slope.value[:, None] * (at - x)
            through_fit = fit.inference.influence(fit.arm_mean(arm) if is_cr2 else shift)
            return target.weighted(slopes_known) + through_fit

        return ArmMean(mean, influence)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        fit = self._fit(target)
        coefficient = fit.slopes[target.treated - 1]
        if fit.inference.kind == "cr2":
            check_clusters(target)
            if len(influences) == 1:  # One arm's mean has degrees of freedom of its own.
                (arm,) = influences
                coefficient = fit.arm_mean(arm)
        return fit.inference.error(coefficient, target.status, total_influence(influences))

    def _fit(self, target: Target) -> _Fit:
        schema = target.batch.schema
        fit = _regress(target.batch, self._terms(schema), error_kind(self.se, "hc3", schema))
        is_difference = target.estimand.contrast is Contrast.DIFFERENCE
        needed = [fit.statuses[target.treated - 1]] if is_difference else fit.statuses
        for status in needed:
            target.status.include(status)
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

    @property
    def takes_padding(self) -> bool:
        return True


class _Fit(NamedTuple):
    """The regression, with a slope and its status for each arm but the control."""

    inference: Inference
    slopes: list[Coefficient]
    statuses: list[FitStatus]

    def indicators(self, arm: int) -> list[float]:
        """The values of the treatment's terms in an arm."""
        return [float(code == arm) for code in range(1, len(self.slopes) + 1)]

    def combination(self, multiples: Sequence[FloatArray]) -> Coefficient:
        """The sum of the slopes, each times its multiple, `(replicates, 1)`."""
        pairs = list(zip(multiples, self.slopes))
        value = np.sum([multiple[:, 0] * slope.value for multiple, slope in pairs], axis=0)
        contrast = np.sum([multiple * slope.contrast for multiple, slope in pairs], axis=0)
        return Coefficient(value, contrast)

    def arm_mean(self, arm: int) -> Coefficient:
        """The mean prediction in an arm, as a contrast of an unweighted fit's coefficients."""
        batch, fit = self.inference.batch, self.inference.fit
        a = batch.terms(batch.schema.role("treatment"))
        sizes = batch.sizes[:, None]
        shares = batch.without_padding(a).sum(axis=2, keepdims=True) / sizes
        shift = self.combination([at - share for at, share in zip(self.indicators(arm), shares)])
        contrast = fit.design.cross_product(np.ones(batch.shape)) / sizes + shift.contrast
        return Coefficient(np.vecdot(contrast, fit.coefficients), contrast)


@cached_on_batch
def _regress(batch: Batch, terms: tuple[Term, ...], kind: ErrorKind) -> _Fit:
    design = coded_design_of((batch.schema.role("treatment"), *terms), batch)
    # A resample of few clusters may lose the treatment's own variation, and must then fail.
    is_lenient = batch.weights is None or "cluster" not in batch.schema.roles
    fit = fit_glm(design, batch.outcome, "linear", batch.weights, is_lenient)
    inference = Inference(batch, fit, batch.outcome, kind)
    # Redundant covariates are harmless, so the fit's warnings are dropped.
    statuses = [FitStatus(dict(fit.status.failures)) for _ in range(1, arm_count(batch.schema))]
    slopes = [
        inference.coefficient(row, "the treatment", status)
        for row, status in enumerate(statuses, start=1)
    ]
    return _Fit(inference, slopes, statuses)
