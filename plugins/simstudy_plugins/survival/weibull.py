"""The `weibull` estimator.

With k the shape, a row's cumulative hazard is H = t^k exp(x'b), and the log-likelihood is

    sum of d (log H + log k) - H

but for a constant. At a fixed shape, that is a Poisson regression of d with the offset k log t.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    BoolArray,
    Estimand,
    Estimates,
    FitStatus,
    FloatArray,
    InputError,
    Positive,
    Request,
    Schema,
    cached_on_batch,
)
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.estimators.model_terms import on_its_scale
from simstudy_plugins.numerics import Design, WorkingModel, design_of, inverse_link, row_mean
from simstudy_plugins.numerics.coefficients import error_kind
from simstudy_plugins.numerics.matrices import inverted, quadratic, times
from simstudy_plugins.numerics.newton import Evaluation, Iterate, maximise
from simstudy_plugins.numerics.terms import Term
from simstudy_plugins.survival.estimator import robust_error
from simstudy_plugins.survival.hazard_regression import MONOTONE, HazardRegression


@attrs.frozen(eq=False, slots=False)
class _Likelihood:
    """That of a block. Its parameters, `(replicates, p + 1)`, are b and then log k.

    Attributes:
        design: X.
        event: d, `(replicates, n)`.
        log_time: log t less its mean, which the intercept takes up, `(replicates, n)`.
        is_shape_fixed: Whether the shape stays where it starts.
    """

    design: Design
    event: FloatArray
    log_time: FloatArray
    is_shape_fixed: bool

    @cached_property
    def gram(self) -> FloatArray:
        """For a step's length, in which log k counts as a standardised term."""
        return _bordered(self.design.gram, 0, self.event.shape[1])

    @cached_property
    def null(self) -> FloatArray | None:
        return None if self.design.null is None else _bordered(self.design.null, 0, 0)

    def predict(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """k log t, log H and H, each `(replicates, n)`."""
        offset = np.exp(parameters[:, -1:]) * self.log_time
        linear = self.design.linear_predictor(parameters[:, :-1]) + offset
        return offset, linear, inverse_link("poisson", linear)

    def at(self, parameters: FloatArray) -> Evaluation:
        """The information leaves out a term that is 0 at the maximum, and so stays positive."""
        offset, linear, hazard = self.predict(parameters)
        residuals, events = self.event - hazard, self.event.sum(axis=1)
        score = np.zeros(parameters.shape)
        score[:, :-1] = self.design.cross_product(residuals)
        information = self.design.weighted_gram(hazard)
        if self.is_shape_fixed:
            information = _bordered(information, 0, events)
        else:
            score[:, -1] = events + np.vecdot(residuals, offset)
            border = self.design.cross_product(hazard * offset)
            information = _bordered(information, border, events + np.vecdot(hazard, offset**2))

        def log_likelihood() -> FloatArray:
            value: FloatArray = np.vecdot(self.event, linear) - hazard.sum(axis=1)
            value += events * parameters[:, -1]
            return value

        return Evaluation(score, information, log_likelihood)

    def scores_along(self, direction: FloatArray, parameters: FloatArray) -> FloatArray:
        """Each row's score times a direction in the parameters, `(replicates, n)`."""
        offset, _, hazard = self.predict(parameters)
        residuals = self.event - hazard
        scores = self.design.linear_predictor(direction[:, :-1]) * residuals
        if not self.is_shape_fixed:
            scores += direction[:, -1:] * (self.event + residuals * offset)
        return scores

    def take(self, which: BoolArray) -> _Likelihood:
        design = self.design.take(which)
        return _Likelihood(design, self.event[which], self.log_time[which], self.is_shape_fixed)


def _bordered(
    matrix: FloatArray, border: FloatArray | float, corner: FloatArray | float
) -> FloatArray:
    """Symmetric matrices, `(replicates, p, p)`, with a last row and column added."""
    replicates, p, _ = matrix.shape
    bordered = np.empty((replicates, p + 1, p + 1))
    bordered[:, :p, :p] = matrix
    bordered[:, :p, p] = bordered[:, p, :p] = border
    bordered[:, p, p] = corner
    return bordered


@attrs.frozen(eq=False)
class _Fit:
    likelihood: _Likelihood
    parameters: FloatArray
    inverse_information: FloatArray
    status: FitStatus


@cached_on_batch
def _fit(batch: Batch, terms: tuple[Term, ...], shape: float | None) -> _Fit:
    status, log_time = FitStatus(), np.log(batch.outcome)
    is_valid = np.isfinite(log_time).all(axis=1)
    status.fail(~is_valid, "a Weibull model needs every time to be finite and above 0")
    log_time[~is_valid] = 0
    log_time -= row_mean(log_time)
    event = np.nan_to_num(batch.role("event"))
    likelihood = _Likelihood(design_of(terms, batch), event, log_time, shape is not None)

    solution = maximise(likelihood, _start(likelihood, shape))
    status.fail(~solution.is_converged, MONOTONE)
    parameters = np.where(solution.is_converged[:, None], solution.coefficients, 0)
    inverse = inverted(likelihood.at(parameters).information, likelihood.null)
    return _Fit(likelihood, parameters, inverse, status)


def _start(likelihood: _Likelihood, shape: float | None) -> Iterate:
    """The fit with no terms. An unknown shape starts at 1, or less if the times vary widely."""
    replicates, p = likelihood.design.centre.shape
    parameters = np.zeros((replicates, p + 1))
    parameters[:, -1] = np.log(shape or 1 / np.maximum(likelihood.log_time.std(axis=1), 1))
    _, _, hazard = likelihood.predict(parameters)
    parameters[:, 0] = np.log(np.maximum(likelihood.event.sum(axis=1), 1) / hazard.sum(axis=1))
    return Iterate(parameters, np.zeros(parameters.shape), np.full(replicates, -np.inf))


@attrs.frozen(kw_only=True)
class Weibull(HazardRegression):
    """The Weibull proportional hazards model, by maximum likelihood, for `log_hazard_ratio`.

    The fitted shape is the diagnostic `shape`.

    Attributes:
        shape: A shape to hold fixed. 1 gives the exponential model.
        form: With `aft`, `coefficients` are those of the accelerated failure time model, as in R's
            `survreg`. They are log ratios of times: minus the log hazard ratios over the shape.
        se: The default is `classical`, from the observed information. `robust` is the sandwich.
            With clusters, errors are corrected for their leverage; `cluster` has only G / (G - 1),
            on G - 1 df.
    """

    shape: Positive | None = None
    form: Literal["hazard", "aft"] = "hazard"
    se: Literal["classical", "robust", "cluster"] | None = None

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        fit = _fit(batch, self.resolved_terms(batch.schema), self.shape)
        return {x.name: self._coefficient(batch, x, fit) for x in request.estimands}

    def _coefficient(self, batch: Batch, estimand: Estimand, fit: _Fit) -> Estimates:
        design, shape = fit.likelihood.design, np.exp(fit.parameters[:, -1])
        contrast, status = self.contrast(batch, design, estimand)
        status.include(fit.status)
        value = np.vecdot(contrast, fit.parameters[:, :-1])
        gradient = np.column_stack([contrast, np.zeros(len(batch))])
        if self.form == "aft":
            value = -value / shape
            gradient /= -shape[:, None]
            if self.shape is None:
                gradient[:, -1] = -value

        if error_kind(self.se, "classical", batch.schema) == "classical":
            se, df = np.sqrt(quadratic(fit.inverse_information, gradient)), None
        else:
            direction = times(fit.inverse_information, gradient)
            se, df = robust_error(
                batch,
                fit.likelihood.scores_along(direction, fit.parameters),
                lambda: [WorkingModel(design, np.ones(batch.shape), contrast)],
                is_plain=self.se == "cluster",
            )
        diagnostics = {"shape": shape} if self.shape is None else {}
        estimates = Estimates(value, se, df, diagnostics=diagnostics, status=status)
        return on_its_scale(estimates, estimand)

    def check_estimand(self, estimand: Estimand, schema: Schema) -> None:
        super().check_estimand(estimand, schema)
        if self.form == "aft" and isinstance(estimand, ModelRatio):
            mend = "declare a truth, and write coefficients: {log_time_ratio: A}"
            raise InputError(f'a ratio of times is not "{estimand.name}"; {mend}', "form")

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        facts = super().describe(schema, estimands)
        if self.shape is not None:
            facts.append(f"shape: {self.shape:g}")
        if self.form == "aft":
            facts.append("form: aft")
        kind = error_kind(self.se, "classical", schema)
        return [*facts, "errors by cluster" if kind == "cr2" else f"se: {kind}"]
