"""The `regression` estimator, for studies that need not be causal."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Batch, Estimand, Schema
from simstudy_plugins.estimators.coefficient_estimator import GlmEstimator
from simstudy_plugins.numerics import Inference, coded_design_of, fit_glm
from simstudy_plugins.numerics.coefficients import ErrorKind, error_kind
from simstudy_plugins.numerics.terms import Term


@attrs.frozen(kw_only=True)
class Regression(GlmEstimator):
    """Coefficients of a linear, logistic or Poisson regression.

    An estimand on the log scale gets the exponential of its coefficient. A known one, such as
    `ate` or `risk_ratio`, gets the treatment's, if the family is one that estimates it. With
    neither `coefficients` nor `estimand`, every term has a row.

    A treatment of two numbers, such as -1 and 1, keeps them, so its coefficient is per unit. A
    known estimand is still the contrast of the two arms.

    Attributes:
        se: The default is `classical`; `robust` for a Poisson model of a response that is not a
            count (Zou, 2004), and for a logistic one of a proportion; and with clusters `cr2`, as
            for `ols`. `robust` is HC3 for a linear model, and otherwise HC0. `cluster` is CR1.
    """

    se: ErrorKind | None = None

    def fit_model(self, batch: Batch, terms: tuple[Term, ...], response: str) -> Inference:
        y, family = batch[response], self.resolved_family(batch.schema)
        fit = fit_glm(coded_design_of(terms, batch), y, family, batch.weights)
        return Inference(batch, fit, y, self._error_kind(batch.schema))

    def _error_kind(self, schema: Schema) -> ErrorKind:
        response = schema.columns[self.resolved_response(schema)]
        family = self.resolved_family(schema)
        # A classical error takes the family's variance, which only its own kind of response has.
        can_have_variance = {
            "linear": True,
            "logistic": response.is_binary,
            "poisson": response.kind == "integer",
        }
        default: ErrorKind = "classical" if can_have_variance[family] else "robust"
        return error_kind(self.se, default, schema)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        return [*super().describe(schema, estimands), f"se: {self._error_kind(schema)}"]

    @property
    def takes_weights(self) -> bool:
        return True

    @property
    def takes_padding(self) -> bool:
        return True
