"""What `regression`, `mixed_model` and `gee` share: which coefficient estimates what."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Dataset,
    Estimand,
    Estimates,
    Estimator,
    FitStatus,
    FloatArray,
    InputError,
    Request,
    Schema,
    under,
)
from simstudy_plugins.causal import ATE, CausalEstimand, Contrast, Population, Target
from simstudy_plugins.causal.arms import names_by_arm
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.causal.estimator import check_clusters
from simstudy_plugins.estimators.model_terms import (
    INTERCEPT,
    Effect,
    ModelTerms,
    default_terms,
    on_its_scale,
    scoring_advice,
)
from simstudy_plugins.numerics import (
    Coefficient,
    Family,
    GlmFit,
    columns_of,
    inverse_link,
)
from simstudy_plugins.numerics.coefficients import Coefficients
from simstudy_plugins.numerics.rounding import without_noise
from simstudy_plugins.numerics.terms import Term, term_values

#: The family whose coefficient of the treatment is each contrast, or its logarithm.
_FAMILY_OF: dict[Contrast, Family] = {
    Contrast.DIFFERENCE: "linear",
    Contrast.RISK_RATIO: "poisson",
    Contrast.LOG_RISK_RATIO: "poisson",
    Contrast.ODDS_RATIO: "logistic",
    Contrast.LOG_ODDS_RATIO: "logistic",
}


@attrs.frozen(kw_only=True)
class CoefficientEstimator(Estimator):
    """An estimator whose estimates are a model's coefficients. Write `fit_model` and its family.

    Attributes:
        response: The column to model. The default is the outcome.
        terms: Columns or expressions. The default is the treatment and the covariates.
        coefficients: Each estimand's term, as in `{slope: X, baseline: intercept, b: site[north]}`.
    """

    #: Whether a linear model gives `ate` where nothing is asked for, and not a row for each term.
    defaults_to_ate: ClassVar[bool] = False

    response: str | None = None
    terms: tuple[Expression, ...] | None = None
    coefficients: dict[str, str] | None = None

    @abstractmethod
    def fit_model(self, batch: Batch, terms: tuple[Term, ...], response: str) -> Coefficients:
        """The model of the column `response`, with an intercept and these terms."""

    @abstractmethod
    def resolved_family(self, schema: Schema) -> Family:
        """The family, whose link says what a coefficient means."""

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """Each estimand's coefficient, or its exponential for an estimand on the log scale."""
        schema = batch.schema
        model = self.fit_model(batch, self._terms(schema), self.resolved_response(schema))
        return {estimand.name: self._estimates(estimand, model) for estimand in request.estimands}

    def _estimates(self, estimand: Estimand, model: Coefficients) -> Estimates:
        batch, schema = model.batch, model.batch.schema
        status = _range_status(model.response, model.fit.family, len(batch))
        terms, term = self._model_terms(schema), self._term_of(estimand, schema)
        per_unit = model.coefficient(terms.row(term), "this term", status)
        units = terms.units(estimand, term)
        coefficient = Coefficient(units * per_unit.value, units * per_unit.contrast)
        status.include(model.fit.status)

        extra = partial(_extra, model.fit, self._terms(schema))
        estimates = Estimates(
            coefficient.value, diagnostics=model.diagnostics, extra=extra, status=status
        )
        if batch.weights is None:  # Only the values of resamples are read.
            estimates.se, estimates.df = model.error(coefficient, status)
            self._check_error(estimand, batch, status)
        estimates = without_noise(estimates, model.rounding_error(coefficient))
        return on_its_scale(estimates, estimand)

    def _check_error(self, estimand: Estimand, batch: Batch, status: FitStatus) -> None:
        """Fail the replicates in which the error cannot be right. A model's own always can."""

    def resolved_response(self, schema: Schema) -> str:
        """`response`, or its default."""
        with under("response"):
            response = self.response or schema.role("outcome")
            schema.require([response])
        return response

    def _terms(self, schema: Schema) -> tuple[Term, ...]:
        if self.terms is not None:
            return self.terms
        names = schema.covariates
        if "treatment" in schema.roles:
            names = (schema.role("treatment"), *names)
        return default_terms([x for x in names if x != self.resolved_response(schema)], schema)

    def _model_terms(self, schema: Schema) -> ModelTerms:
        return ModelTerms(self._terms(schema), schema)

    def _term_of(self, estimand: Estimand, schema: Schema) -> str:
        """The term whose coefficient estimates the estimand."""
        if self.coefficients:
            return self.coefficients[estimand.name]
        terms = self._model_terms(schema)
        if estimand.name in terms:
            return estimand.name
        if isinstance(estimand, Effect):
            if treatment := terms.of_effect(estimand):
                return treatment
            raise InputError(f'"{estimand.name}" needs the treatment among the terms', "estimand")
        names = terms.names or [INTERCEPT]
        # A generator's own `mean` is the outcome's, which a lone term's slope is not.
        if len(names) > 1 or (estimand.name == "mean" and names != [INTERCEPT]):
            mend = f"coefficients: {{{estimand.name}: {names[0]}}}"
            raise InputError(
                f'say which term estimates "{estimand.name}", as in {mend}', "estimand"
            )
        return names[0]

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """Those asked for, or those that `coefficients` names, or else its default."""
        if asked and self.coefficients:
            raise InputError('"coefficients" names the estimands already', "estimand")
        self.columns(schema)
        if self.coefficients:
            return list(self.coefficients)
        if asked:
            return asked
        if self._gives_ate(schema):
            return names_by_arm(ATE.name, schema)
        return self._model_terms(schema).names or [INTERCEPT]

    def _gives_ate(self, schema: Schema) -> bool:
        is_of_outcome = self.resolved_response(schema) == schema.roles.get("outcome")
        is_linear = self.resolved_family(schema) == "linear"
        has_treatment = bool(self._model_terms(schema).of_treatment)
        return self.defaults_to_ate and is_of_outcome and is_linear and has_treatment

    def responses(self, schema: Schema) -> tuple[str, ...]:
        """The column that it models, if that is not left to be the outcome."""
        return (self.response,) if self.response else ()

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The response, the columns that the terms read, and any cluster."""
        response = self.resolved_response(schema)
        names = (response, *columns_of(self._terms(schema), schema, [response]))
        return (*names, schema.role("cluster")) if "cluster" in schema.roles else names

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """The model's formula. It refuses an estimand that no coefficient estimates."""
        response, terms = self.resolved_response(schema), self._model_terms(schema)
        if len(schema.columns[response].labels) > 2 or schema.columns[response].width:
            raise InputError(f'the response "{response}" must be one number, or two categories')
        for estimand in estimands:
            term = self._term_of(estimand, schema)
            with under("coefficients", estimand.name) if self.coefficients else under("estimand"):
                terms.require(term)
                self._check_meaning(estimand, term, schema)
        return [f"{self.resolved_family(schema)}: {response} ~ {terms}"]

    def _check_meaning(self, estimand: Estimand, term: str, schema: Schema) -> None:
        """Refuse an estimand that this coefficient does not estimate."""
        family, name = self.resolved_family(schema), estimand.name
        declare = 'declare a conditional truth under "estimands:", as in b: {truth: 2, scale: log}'
        # A subclass has a meaning of its own. `coefficients` is the study's word for what is meant.
        has_other_meaning = type(estimand) is not Estimand and not isinstance(estimand, Effect)
        if has_other_meaning and not self.coefficients:
            raise InputError(f'no coefficient estimates "{name}"; {scoring_advice(estimand, term)}')
        if isinstance(estimand, Effect) and "treatment" in schema.roles:
            self._check_is_effect(estimand, term, schema)
        if isinstance(estimand, CausalEstimand):
            if estimand.population is Population.CLUSTERS or estimand.contrast not in _FAMILY_OF:
                raise InputError(f'no coefficient estimates "{name}"; use g_computation')
            if _FAMILY_OF[estimand.contrast] != family:
                mend = self._family_advice(_FAMILY_OF[estimand.contrast])
                raise InputError(
                    f'a {family} coefficient does not estimate "{name}"; use g_computation, '
                    f"or {mend}"
                )
            treatment_width = max(len(self._model_terms(schema).of_treatment), 1)
            if family == "logistic" and len(self._model_terms(schema).names) > treatment_width:
                raise InputError(
                    f'"{name}" is marginal, but beside other terms a logistic coefficient is '
                    f"conditional; use g_computation, or {declare}"
                )
        elif isinstance(estimand, ModelRatio) and estimand.of_hazards:
            rate_ratio = "rate_ratio" if estimand.scale == "log" else "log_rate_ratio"
            raise InputError(
                f'no coefficient of a mean estimates "{name}"; to score a Poisson one against '
                f"that truth, write estimand: {{{name}: {rate_ratio}}}"
            )
        elif isinstance(estimand, ModelRatio) and family != "poisson":
            mend = self._family_advice("poisson")
            raise InputError(f'a {family} coefficient does not estimate "{name}"; use {mend}')

    def _family_advice(self, family: Family) -> str:
        """What to write for a model of another family."""
        return f'gee or regression with "family: {family}"'

    def _check_is_effect(self, estimand: Estimand, term: str, schema: Schema) -> None:
        """Refuse a coefficient that is not the whole effect of the treatment on the outcome."""
        name, treatment, terms = estimand.name, schema.role("treatment"), self._model_terms(schema)
        terms.check_is_effect(estimand, term)
        mend = scoring_advice(estimand, term)
        response = self.resolved_response(schema)
        if response != schema.roles.get("outcome", response):
            cause = f'"{name}" is an effect on "{schema.role("outcome")}", not on "{response}"'
            raise InputError(f"{cause}; {mend}")
        # `coefficients` is the study's own word that this term is meant, as with centred modifiers.
        if terms.has_interaction and not self.coefficients:
            raise InputError(
                f'several terms hold "{treatment}", so its coefficient is not "{name}" unless the '
                f'others average 0; use g_computation with "pooled: true", or {mend}'
            )


@attrs.frozen(kw_only=True)
class GlmEstimator(CoefficientEstimator):
    """One whose model of the mean is a generalised linear model.

    Attributes:
        family: The default is `logistic` for a binary response, and otherwise `linear`.
    """

    family: Family | None = None

    def resolved_family(self, schema: Schema) -> Family:
        """`family`, or its default."""
        is_binary = schema.columns[self.resolved_response(schema)].is_binary
        return self.family or ("logistic" if is_binary else "linear")

    def _check_error(self, estimand: Estimand, batch: Batch, status: FitStatus) -> None:
        """A sandwich sees no variation in an arm that lies in one cluster."""
        roles = batch.schema.roles
        if isinstance(estimand, CausalEstimand) and "cluster" in roles and "treatment" in roles:
            check_clusters(Target(batch, estimand, status=status))

    def _family_advice(self, family: Family) -> str:
        return f'"family: {family}"'


def require_clusters(schema: Schema) -> str:
    """The cluster's column. Raises `InputError` if the data have none."""
    if "cluster" not in schema.roles:
        raise InputError(
            'it needs data in clusters; give the generator a "cluster:", with no '
            '"clusters: ignore" here, or use regression for independent rows'
        )
    return schema.role("cluster")


def _range_status(y: FloatArray, family: Family, count: int) -> FitStatus:
    """Fails the replicates whose responses the family cannot give."""
    status = FitStatus()
    if family != "linear":
        is_outside = (y < 0) | (y > (1 if family == "logistic" else np.inf))
        cause = f"the response is out of range for a {family} model"
        status.fail(np.broadcast_to(is_outside.any(axis=1), count), cause)
    return status


def _extra(fit: GlmFit, terms: tuple[Term, ...], position: int) -> dict[str, Any]:
    """For scores: a function from a data set to one replicate's predictions, `(n,)`."""

    def predict(data: Dataset) -> FloatArray:
        values = np.concatenate([np.ones((1, 1, len(data))), *term_values(terms, data.as_batch())])
        design = fit.design.take(np.array([position]))
        centred = values[:, 0] - design.centre.T
        linear = design.term_coefficients(fit.coefficients[[position]])[0] @ centred
        return inverse_link(fit.family, linear)

    return {"predict": predict}
