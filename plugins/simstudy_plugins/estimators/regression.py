"""The `regression` and `mean` estimators, for studies that need not be causal."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Array,
    Batch,
    Dataset,
    Estimates,
    Estimator,
    FitStatus,
    InputError,
    Request,
    Schema,
    suggest,
    under,
)
from simstudy_plugins.estimators.coefficient import Errors, Inference, resolved_errors
from simstudy_plugins.numerics.glm import Family, GlmFit, fit_glm, inverse_link
from simstudy_plugins.numerics.influence import standard_error
from simstudy_plugins.numerics.terms import Term, columns_of, design_of, term_names, term_values


@attrs.frozen(kw_only=True)
class Regression(Estimator):
    """Coefficients of a linear, logistic or Poisson regression.

    `coefficients` maps estimands to terms, such as `{slope: X, baseline: intercept}`. Without
    it, `estimand` names the first term's coefficient, and with neither every term has a row.
    """

    response: str | None = None
    terms: tuple[Expression, ...] | None = None
    family: Family | None = None
    coefficients: dict[str, str] | None = None
    se: Errors | None = None

    def _response(self, schema: Schema) -> str:
        with under("response"):
            schema.require(filter(None, [self.response]))
            return self.response or schema.role("outcome")

    def _terms(self, schema: Schema) -> tuple[Term, ...]:
        names = *filter(None, [schema.roles.get("treatment")]), *schema.covariates
        response = self._response(schema)
        return (
            tuple(name for name in names if name != response) if self.terms is None else self.terms
        )

    def _family(self, schema: Schema) -> Family:
        return self.family or (
            "logistic" if schema.columns[self._response(schema)].is_binary else "linear"
        )

    def _rows(self, schema: Schema, asked: tuple[str, ...]) -> dict[str, int]:
        """Each estimand's row of the design."""
        names = [name for each in term_names(self._terms(schema), schema) for name in each]
        rows = {name.replace(" ", ""): row for row, name in enumerate(["intercept", *names])}
        wanted = self.coefficients or {
            name: name if name.replace(" ", "") in rows else (*names, "intercept")[0]
            for name in asked or names or ["intercept"]
        }
        for estimand, term in wanted.items():
            if term.replace(" ", "").replace("`", "") not in {k.replace("`", "") for k in rows}:
                raise InputError(
                    f'there is no term "{term}"{suggest(term, rows)}', "coefficients", estimand
                )
        plain = {name.replace("`", ""): row for name, row in rows.items()}
        return {
            name: plain[term.replace(" ", "").replace("`", "")] for name, term in wanted.items()
        }

    def estimands(self, schema: Schema, asked: tuple[str, ...]) -> tuple[str, ...]:
        if asked and self.coefficients:
            raise InputError('"coefficients" names the estimands already', "estimand")
        self.columns(schema)
        return tuple(self._rows(schema, asked))

    def columns(self, schema: Schema) -> tuple[str, ...]:
        response, cluster = self._response(schema), filter(None, [schema.roles.get("cluster")])
        return (response, *cluster, *columns_of(self._terms(schema), schema, [response]))

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        response = self._response(schema)
        if len(schema.columns[response].labels) > 2 or schema.columns[response].width:
            raise InputError(f'the response "{response}" must be one number, or two categories')
        terms = " + ".join(getattr(term, "text", str(term)) for term in self._terms(schema))
        errors = resolved_errors(self.se, "classical", schema)
        return [f"{self._family(schema)}: {response} ~ {terms or 1}", f"se: {errors}"]

    @property
    def takes_weights(self) -> bool:
        return True

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        schema, found = batch.schema, {}
        terms = self._terms(schema)
        family = self._family(schema)
        response = batch[self._response(schema)]
        fit = fit_glm(design_of(terms, batch), response, family, batch.weights)
        if family != "linear":
            is_outside = (response < 0) | (response > (1 if family == "logistic" else np.inf))
            refused = FitStatus()
            refused.fail(
                is_outside.any(axis=1), f"the response is out of range for a {family} model"
            )
            fit.status.failures |= refused.failures
        inference = Inference(
            batch, fit, response, resolved_errors(self.se, "classical", schema), fit.status
        )
        for estimand, row in self._rows(schema, request.estimands).items():
            status = FitStatus()
            value, contrast = inference.coefficient(row, "this term", status)
            se, df = inference.error(contrast) if batch.weights is None else (None, None)
            status.include(fit.status)
            found[estimand] = Estimates(
                value, se, df, extra=partial(_extra, fit, terms), status=status
            )
        return found


def _extra(fit: GlmFit, terms: tuple[Term, ...], position: int) -> dict[str, Any]:
    def predict(data: Dataset) -> Array:
        values = [np.ones((1, 1, len(data))), *term_values(terms, data.as_batch())]
        centred = np.concatenate(values)[:, 0] - fit.design.centre[position][:, None]
        return inverse_link(
            fit.family, fit.coefficients[position] @ fit.design.transform[position] @ centred
        )

    return {"predict": predict}


@attrs.frozen(kw_only=True)
class Mean(Estimator):
    """The mean of the outcome, or `of` a column or expression, with a t interval and test."""

    of: Expression | None = None

    def _term(self, schema: Schema) -> Term:
        if self.of is None and len(schema.columns) == 1:
            return next(iter(schema.columns))
        return self.of or schema.role("outcome")

    def estimands(self, schema: Schema, asked: tuple[str, ...]) -> tuple[str, ...]:
        return asked or ("mean",)

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return (
            *columns_of([self._term(schema)], schema),
            *filter(None, [schema.roles.get("cluster")]),
        )

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        self.columns(schema)
        if len(names := term_names([self._term(schema)], schema)[0]) != 1:
            raise InputError("a mean is of one number, not of a vector or of categories", "of")
        return [f"of: {names[0]}", *["errors by cluster"] * ("cluster" in schema.roles)]

    @property
    def takes_weights(self) -> bool:
        return True

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        values = term_values([self._term(batch.schema)], batch)[0][0]
        if batch.weights is not None:
            return {
                name: Estimates(np.vecdot(batch.weights, values) / batch.n)
                for name in request.estimands
            }
        mean = values.sum(axis=1) / batch.n
        se, df = standard_error(batch, values - mean[:, None], ddof=1)
        df = np.full(len(batch), batch.n - 1.0) if df is None else df
        return {name: Estimates(mean, se, df) for name in request.estimands}
