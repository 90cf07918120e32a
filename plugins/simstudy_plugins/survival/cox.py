"""The `cox` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    FloatArray,
    InputError,
    Request,
    Schema,
    cached_on_batch,
    under,
)
from simstudy_plugins.estimators.model_terms import on_its_scale
from simstudy_plugins.numerics import StandardError, WorkingModel, columns_of, design_of
from simstudy_plugins.numerics.coefficients import error_kind
from simstudy_plugins.numerics.matrices import quadratic
from simstudy_plugins.numerics.terms import Term, number_values, number_width, term_values
from simstudy_plugins.survival.estimands import SurvivalEstimand
from simstudy_plugins.survival.estimator import (
    check_curve_estimand,
    check_strata,
    comparison,
    robust_error,
)
from simstudy_plugins.survival.hazard_regression import (
    ALIASED,
    NOT_FINITE,
    HazardRegression,
)
from simstudy_plugins.survival.partial_likelihood import CoxFit, fit_cox
from simstudy_plugins.survival.risk_sets import TieMethod, risk_sets_of
from simstudy_plugins.survival.standardised import standardised_difference
from simstudy_plugins.survival.weighting import RowWeights, WeightingOptions

_NOT_IDENTIFIED = "the other terms or the strata determine the treatment"


@attrs.frozen(kw_only=True)
class Cox(HazardRegression):
    """Cox's proportional hazards model, for a hazard ratio or for standardised curves.

    The default estimand is `log_hazard_ratio`, the treatment's coefficient. For
    `survival_difference(t)` and `rmst_difference(t)`, every row's curve is predicted in each arm,
    and these are averaged. Their error is always a robust one.

    With a `propensity_model`, the default terms are the treatment alone, so the ratio is marginal.

    Attributes:
        ties: `efron` or `breslow`, for events at the same time.
        strata: Columns whose values each have a baseline hazard of their own. They are left out
            of the default terms.
        weights: A column or an expression, above 0, such as sampling weights. Such a column is
            left out of the default terms.
        se: `classical` is the default without weights. `robust` is Lin and Wei's, which takes any
            weights as known, and is also called `weights_known`. `sandwich` allows for fitting
            the propensity, and is the default where that is a `glm`. With clusters, errors are
            corrected for their leverage; `cluster` has only G / (G - 1), on G - 1 df.
    """

    ties: TieMethod = "efron"
    strata: tuple[str, ...] = ()
    weights: Expression | None = None
    weighting: WeightingOptions = WeightingOptions()
    se: Literal["classical", "robust", "weights_known", "sandwich", "cluster"] | None = None

    def __attrs_post_init__(self) -> None:
        if self.se == "sandwich" and not self.weighting.is_parametric:
            mend = 'without one, write "se: robust"'
            raise InputError(f'"sandwich" allows for "propensity_model: glm"; {mend}', "se")
        if self.weights is not None and self.weighting.propensity_model is not None:
            raise InputError('give "weights" or "propensity_model", not both', "weights")

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        terms = self.resolved_terms(batch.schema)
        weights = _row_weights(batch, self.weights, self.weighting)
        fit = _fit(batch, terms, self.strata, self.ties, self.weights, self.weighting)
        by_name = {}
        for estimand in request.estimands:
            if isinstance(estimand, SurvivalEstimand):
                estimates = self._difference(batch, estimand, fit, weights)
            else:
                estimates = self._coefficient(batch, estimand, fit, weights)
            estimates.diagnostics |= weights.diagnostics
            by_name[estimand.name] = estimates
        return by_name

    def _coefficient(
        self, batch: Batch, estimand: Estimand, fit: CoxFit, weights: RowWeights
    ) -> Estimates:
        contrast, status = self.contrast(batch, fit.design, estimand)
        status.include(weights.status)
        status.fail(fit.is_unidentified(contrast), f"{ALIASED} within the risk sets")
        status.include(fit.status)
        if self._error_kind(batch.schema) == "classical":
            se, df = np.sqrt(quadratic(fit.inverse_information, contrast)), None
        else:
            effects = self._with_propensity(fit.effects(contrast), weights)
            se, df = self._error(batch, effects, fit, weights, contrast)
        value = np.vecdot(contrast, fit.coefficients)
        return on_its_scale(Estimates(value, se, df, status=status), estimand)

    def _difference(
        self, batch: Batch, estimand: SurvivalEstimand, fit: CoxFit, weights: RowWeights
    ) -> Estimates:
        schema, target = batch.schema, comparison(batch, estimand)
        status = target.status
        status.include(weights.status)
        status.fail(~fit.design.is_finite, NOT_FINITE)
        designs = []
        for arm in target.arms:
            in_arm = batch.setting({schema.role("treatment"): arm})
            design, is_outside = fit.design.at(term_values(self.resolved_terms(schema), in_arm))
            status.fail(is_outside, _NOT_IDENTIFIED)
            designs.append(design)
        treated, control = designs

        # Inverse probability weights serve the fit. The population is the sample as it stands.
        shares = np.full(batch.shape, 1 / batch.n)
        if self.weights is not None and weights.values is not None:
            shares = weights.values / weights.values.sum(axis=1, keepdims=True)
        contrast = treated.cross_product(shares) - control.cross_product(shares)
        status.fail(fit.is_unidentified(contrast), _NOT_IDENTIFIED)
        status.include(fit.status)

        difference = standardised_difference(fit, estimand, (treated, control), shares, status)
        effects = difference.averaged + self._with_propensity(difference.fitted, weights)
        se, df = self._error(batch, effects, fit, weights, contrast)
        return Estimates(difference.value, se, df, status=status)

    def _with_propensity(self, effects: FloatArray, weights: RowWeights) -> FloatArray:
        """The rows' effects, with those through the fitted propensity if the error has them."""
        if weights.through_fit is None or not self._allows_for_propensity:
            return effects
        return effects + weights.through_fit(effects)

    def _error(
        self,
        batch: Batch,
        effects: FloatArray,
        fit: CoxFit,
        weights: RowWeights,
        contrast: FloatArray,
    ) -> StandardError:
        """A robust error. Clusters have the leverage that they would in least squares."""

        def least_squares() -> list[WorkingModel]:
            w = np.ones(batch.shape) if weights.values is None else weights.values
            return [WorkingModel(fit.design, w, contrast)]

        return robust_error(batch, effects, least_squares, is_plain=self.se == "cluster")

    @property
    def _allows_for_propensity(self) -> bool:
        return self.weighting.is_parametric and self.se in (None, "sandwich", "cluster")

    def _error_kind(self, schema: Schema) -> str:
        if self.se in ("classical", "cluster"):
            return error_kind(self.se, "classical", schema)
        if self._allows_for_propensity:
            return "sandwich"
        is_weighted = self.weights is not None or self.weighting.propensity_model is not None
        return "robust" if self.se or is_weighted or "cluster" in schema.roles else "classical"

    def default_covariates(self, schema: Schema) -> tuple[str, ...]:
        if self.weighting.propensity_model is not None:
            return ()
        used = set(self.strata)
        if self.weights is not None:
            used.add(self.weights.text.strip("`"))
        return tuple(name for name in schema.covariates if name not in used)

    def columns(self, schema: Schema) -> tuple[str, ...]:
        check_strata(self.strata, schema)
        names = [*super().columns(schema), *self.strata, *self.weighting.columns(schema)]
        if self.weights is not None:
            with under("weights"):
                if number_width(self.weights, schema) != 1:
                    raise InputError("a row's weight must be one number")
                names += self.weights.reads(schema.columns)
        return tuple(names)

    def check_estimand(self, estimand: Estimand, schema: Schema) -> None:
        if not isinstance(estimand, SurvivalEstimand) or self.coefficients:
            super().check_estimand(estimand, schema)
            return
        check_curve_estimand(estimand, schema)
        treatment = schema.role("treatment")
        if treatment not in columns_of(self.resolved_terms(schema), schema):
            raise InputError(f'"{estimand.name}" needs "{treatment}" among the terms', "terms")
        if self.se == "classical":
            raise InputError(f'"{estimand.name}" has only a robust error; remove "se"', "se")

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        facts = [*super().describe(schema, estimands), f"ties: {self.ties}"]
        if self.strata:
            facts.append(f"strata: {', '.join(self.strata)}")
        if self.weights is not None:
            facts.append(f"weights: {self.weights.text}")
        kind = self._error_kind(schema)
        if kind == "classical" and any(isinstance(x, SurvivalEstimand) for x in estimands):
            kind = "robust for curves, and classical for coefficients"
        facts += [*self.weighting.describe(), f"se: {kind}"]
        if "cluster" in schema.roles:
            facts.append("errors by cluster")
        return facts

    def load(self) -> None:
        self.weighting.load()


@cached_on_batch
def _fit(
    batch: Batch,
    terms: tuple[Term, ...],
    strata: tuple[str, ...],
    ties: TieMethod,
    given_weights: Expression | None,
    weighting: WeightingOptions,
) -> CoxFit:
    weights = _row_weights(batch, given_weights, weighting).values
    return fit_cox(risk_sets_of(batch, strata), design_of(terms, batch), weights, ties)


def _row_weights(batch: Batch, given: Expression | None, weighting: WeightingOptions) -> RowWeights:
    """Those that the study gives, which must be above 0, or else those of any propensity model."""
    if given is None:
        return weighting.weights(batch)
    values = number_values(given, batch)[0]
    is_valid = ((values > 0) & (values < np.inf)).all(axis=1)
    weights = RowWeights(np.where(is_valid[:, None], values, 1))
    weights.status.fail(~is_valid, "a weight is not a finite number above 0")
    return weights
