"""The `regression` estimator, for studies that need not be causal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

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
    suggest,
    under,
)
from simstudy_plugins.causal import CausalEstimand, Contrast, Population
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.numerics import (
    Coefficient,
    Family,
    GlmFit,
    Inference,
    columns_of,
    design_of,
    fit_glm,
    inverse_link,
)
from simstudy_plugins.numerics.coefficients import ErrorKind, error_kind
from simstudy_plugins.numerics.rounding import without_noise
from simstudy_plugins.numerics.terms import Term, numeric_treatment, term_names, term_values

INTERCEPT = "intercept"
#: The family whose coefficient of the treatment is each contrast, or its logarithm.
_FAMILY_OF: dict[Contrast, Family] = {
    Contrast.DIFFERENCE: "linear",
    Contrast.RISK_RATIO: "poisson",
    Contrast.LOG_RISK_RATIO: "poisson",
    Contrast.ODDS_RATIO: "logistic",
    Contrast.LOG_ODDS_RATIO: "logistic",
}


@attrs.frozen(kw_only=True)
class Regression(Estimator):
    """Coefficients of a linear, logistic or Poisson regression.

    An estimand on the log scale gets the exponential of its coefficient. A known one, such as
    `ate` or `risk_ratio`, gets the treatment's, if the family is one that estimates it.

    A treatment of two numbers, such as -1 and 1, keeps them, so its coefficient is per unit. A
    known estimand is still the contrast of the two arms.

    Attributes:
        response: The column to model. The default is the outcome.
        terms: Columns or expressions. The default is the treatment and the covariates.
        family: The default is `logistic` for a binary response, and otherwise `linear`.
        coefficients: Each estimand's term, as in `{slope: X, baseline: intercept, b: site[north]}`.
            With neither this nor `estimand`, every term has a row.
        se: The default is `classical`; `robust` for a Poisson model of a response that is not a
            count (Zou, 2004), and for a logistic one of a proportion; and with clusters `cr2`, as
            for `ols`. `robust` is HC3 for a linear model, and otherwise HC0. `cluster` is CR1.
    """

    response: str | None = None
    terms: tuple[Expression, ...] | None = None
    family: Family | None = None
    coefficients: dict[str, str] | None = None
    se: ErrorKind | None = None

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        schema = batch.schema
        terms, family, y = self._terms(schema), self._family(schema), batch[self._response(schema)]
        fit = fit_glm(design_of(terms, batch), y, family, batch.weights)
        inference = Inference(batch, fit, y, self._error_kind(schema))
        rows, by_name = self._design_rows(schema), {}
        for estimand in request.estimands:
            status = _range_status(y, family, len(batch))
            row = rows[_plain(self._term_of(estimand, schema))]
            per_unit = inference.coefficient(row, "this term", status)
            units = self._units(estimand, schema)
            coefficient = Coefficient(units * per_unit.value, units * per_unit.contrast)
            status.include(fit.status)
            estimates = Estimates(
                coefficient.value, extra=partial(_extra, fit, terms), status=status
            )
            if batch.weights is None:
                estimates.se, estimates.df = inference.error(coefficient, status)
            estimates = without_noise(estimates, inference.rounding_error(coefficient))
            by_name[estimand.name] = (
                _exponential(estimates) if estimand.scale == "log" else estimates
            )
        return by_name

    def _response(self, schema: Schema) -> str:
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
        terms: list[Term] = [name for name in names if name != self._response(schema)]
        if numeric_treatment(schema) and schema.role("treatment") in terms:
            # As an expression it keeps its own values, so that its coefficient is per unit.
            terms[0] = Expression.of_column(schema.role("treatment"))
        return tuple(terms)

    def _family(self, schema: Schema) -> Family:
        is_binary = schema.columns[self._response(schema)].is_binary
        return self.family or ("logistic" if is_binary else "linear")

    def _error_kind(self, schema: Schema) -> ErrorKind:
        response = schema.columns[self._response(schema)]
        # A classical error takes the family's variance, which only its own kind of response has.
        can_have_variance = {
            "linear": True,
            "logistic": response.is_binary,
            "poisson": response.kind == "integer",
        }
        default: ErrorKind = "classical" if can_have_variance[self._family(schema)] else "robust"
        return error_kind(self.se, default, schema)

    def _term_names(self, schema: Schema) -> list[str]:
        """The name of each row of the design, after the intercept."""
        return [name for names in term_names(self._terms(schema), schema) for name in names]

    def _design_rows(self, schema: Schema) -> dict[str, int]:
        return {
            _plain(name): row for row, name in enumerate([INTERCEPT, *self._term_names(schema)])
        }

    def _treatment_term(self, schema: Schema) -> str | None:
        """The name of the treatment's own row of the design, if it has just one."""
        if "treatment" not in schema.roles:
            return None
        names, rows = schema.terms([schema.role("treatment")]), self._design_rows(schema)
        spellings = [schema.role("treatment"), *names] if len(names) == 1 else []
        return next((name for name in spellings if _plain(name) in rows), None)

    def _units(self, estimand: Estimand, schema: Schema) -> float:
        """How many units of its term an estimand spans: a known effect goes from arm to arm."""
        arms, treatment = numeric_treatment(schema), self._treatment_term(schema)
        if arms is None or treatment is None:
            return 1.0
        is_effect = isinstance(estimand, CausalEstimand | ModelRatio)
        if not is_effect or _plain(self._term_of(estimand, schema)) != _plain(treatment):
            return 1.0
        control, treated = arms
        return treated - control

    def _term_of(self, estimand: Estimand, schema: Schema) -> str:
        """The term whose coefficient estimates the estimand."""
        if self.coefficients:
            return self.coefficients[estimand.name]
        if _plain(estimand.name) in self._design_rows(schema):
            return estimand.name
        if isinstance(estimand, CausalEstimand | ModelRatio):
            if treatment := self._treatment_term(schema):
                return treatment
            raise InputError(f'"{estimand.name}" needs the treatment among the terms', "estimand")
        names = self._term_names(schema) or [INTERCEPT]
        # A generator's own `mean` is the outcome's, which a lone term's slope is not.
        if len(names) > 1 or (estimand.name == "mean" and names != [INTERCEPT]):
            mend = f"coefficients: {{{estimand.name}: {names[0]}}}"
            raise InputError(
                f'say which term estimates "{estimand.name}", as in {mend}', "estimand"
            )
        return names[0]

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        if asked and self.coefficients:
            raise InputError('"coefficients" names the estimands already', "estimand")
        self.columns(schema)
        return asked or list(self.coefficients or self._term_names(schema) or [INTERCEPT])

    def columns(self, schema: Schema) -> tuple[str, ...]:
        response = self._response(schema)
        names = (response, *columns_of(self._terms(schema), schema, [response]))
        return (*names, schema.role("cluster")) if "cluster" in schema.roles else names

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        response, rows = self._response(schema), self._design_rows(schema)
        if len(schema.columns[response].labels) > 2 or schema.columns[response].width:
            raise InputError(f'the response "{response}" must be one number, or two categories')
        for estimand in estimands:
            term = self._term_of(estimand, schema)
            with under("coefficients", estimand.name) if self.coefficients else under("estimand"):
                if _plain(term) not in rows:
                    raise InputError(f'there is no term "{term}"{suggest(term, rows)}')
                self._check_meaning(estimand, term, schema)
        terms = [term if isinstance(term, str) else term.text for term in self._terms(schema)]
        formula = f"{self._family(schema)}: {response} ~ {' + '.join(terms) or 1}"
        return [formula, f"se: {self._error_kind(schema)}"]

    def _check_meaning(self, estimand: Estimand, term: str, schema: Schema) -> None:
        """Refuse an estimand that this coefficient does not estimate."""
        family, name = self._family(schema), estimand.name
        declare = 'declare a conditional truth under "estimands:", as in b: {truth: 2, scale: log}'
        if isinstance(estimand, CausalEstimand | ModelRatio) and "treatment" in schema.roles:
            self._check_is_effect(name, term, schema)
        if isinstance(estimand, CausalEstimand):
            if estimand.population is Population.CLUSTERS or estimand.contrast not in _FAMILY_OF:
                raise InputError(f'no coefficient estimates "{name}"; use g_computation')
            if _FAMILY_OF[estimand.contrast] != family:
                raise InputError(
                    f'a {family} coefficient does not estimate "{name}"; use g_computation, '
                    f'or "family: {_FAMILY_OF[estimand.contrast]}"'
                )
            if family == "logistic" and len(self._term_names(schema)) > 1:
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
            raise InputError(
                f'a {family} coefficient does not estimate "{name}"; use "family: poisson"'
            )

    def _check_is_effect(self, name: str, term: str, schema: Schema) -> None:
        """Refuse a coefficient that is not the whole effect of the treatment on the outcome."""
        treatment, rows = schema.role("treatment"), self._design_rows(schema)
        mend = f'to score it against that truth all the same, write estimand: {{{name}: "{term}"}}'
        treatment_term = self._treatment_term(schema)
        if treatment_term is None or rows[_plain(term)] != rows[_plain(treatment_term)]:
            cause = (
                f'"{name}" is an effect of "{treatment}", but this is the coefficient of "{term}"'
            )
            raise InputError(f"{cause}; {mend}")
        response = self._response(schema)
        if response != schema.roles.get("outcome", response):
            cause = f'"{name}" is an effect on "{schema.role("outcome")}", not on "{response}"'
            raise InputError(f"{cause}; {mend}")
        # `coefficients` is the study's own word that this term is meant, as with centred modifiers.
        in_treatment = [x for x in self._terms(schema) if treatment in columns_of([x], schema)]
        if len(in_treatment) > 1 and not self.coefficients:
            raise InputError(
                f'several terms hold "{treatment}", so its coefficient is not "{name}" unless the '
                f'others average 0; use g_computation with "pooled: true", or {mend}'
            )

    @property
    def takes_weights(self) -> bool:
        return True


def _plain(term: str) -> str:
    """A term's name, without the spaces and backticks that do not change its meaning."""
    return term.replace(" ", "").replace("`", "")


def _range_status(y: FloatArray, family: Family, count: int) -> FitStatus:
    """Fails the replicates whose responses the family cannot give."""
    status = FitStatus()
    if family != "linear":
        is_outside = (y < 0) | (y > (1 if family == "logistic" else np.inf))
        cause = f"the response is out of range for a {family} model"
        status.fail(np.broadcast_to(is_outside.any(axis=1), count), cause)
    return status


def _exponential(estimates: Estimates) -> Estimates:
    """exp(b), with its error by the delta method. Its interval is then exp(b +- t se(b))."""
    ratio = np.exp(estimates.value)
    se = None if estimates.se is None else ratio * estimates.se
    return attrs.evolve(estimates, value=ratio, se=se)


def _extra(fit: GlmFit, terms: tuple[Term, ...], position: int) -> dict[str, Any]:
    """For scores: a function from a data set to one replicate's predictions, `(n,)`."""

    def predict(data: Dataset) -> FloatArray:
        values = np.concatenate([np.ones((1, 1, len(data))), *term_values(terms, data.as_batch())])
        centred = values[:, 0] - fit.design.centre[position][:, None]
        linear = fit.coefficients[position] @ fit.design.transform[position] @ centred
        return inverse_link(fit.family, linear)

    return {"predict": predict}
