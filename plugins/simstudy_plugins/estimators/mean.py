"""The `mean` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    Estimator,
    FloatArray,
    InputError,
    Request,
    Schema,
    under,
)
from simstudy_plugins.numerics import StandardError, row_mean, standard_error
from simstudy_plugins.numerics.coefficients import error_kind
from simstudy_plugins.numerics.influence import cr1_error, mean_weights
from simstudy_plugins.numerics.rounding import rounding_error, without_noise
from simstudy_plugins.numerics.terms import number_values, number_width


@attrs.frozen(kw_only=True)
class Mean(Estimator):
    """The sample mean, with a t interval and test. `estimand` may name a declared truth for it.

    Attributes:
        of: A column or an expression. The default is the outcome.
        se: With clusters the default is `cr2`, as for `ols`, and `cluster` is CR1.
    """

    of: Expression | None = None
    se: Literal["cr2", "cluster"] | None = None

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        values = number_values(self._averaged(batch.schema), batch)[0]
        weights = mean_weights(batch)
        mean = row_mean(values if weights is None else weights * values)
        estimates = Estimates(mean[:, 0])
        if batch.weights is None:  # Only the values of resamples are read.
            influence = values - mean if weights is None else weights * (values - mean)
            estimates.se, estimates.df = self._error(batch, influence)
        estimates = without_noise(estimates, rounding_error(values))
        return {estimand.name: estimates for estimand in request.estimands}

    def _error(self, batch: Batch, influence: FloatArray) -> StandardError:
        if self.se == "cluster":
            return cr1_error(batch, influence)
        se, df = standard_error(batch, influence, ddof=1)
        return StandardError(se, batch.sizes.astype(float) - 1 if df is None else df)

    def _averaged(self, schema: Schema) -> Expression:
        if self.of is not None:
            return self.of
        name = next(iter(schema.columns)) if len(schema.columns) == 1 else schema.role("outcome")
        return Expression.of_column(name)

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        for estimand in asked:
            # A subclass has a meaning of its own. `of` is the study's word for what is meant.
            if type(estimand) is not Estimand and self.of is None:
                raise InputError(
                    f'it estimates a mean, not "{estimand.name}"; to score the mean against that '
                    f"truth, write estimand: {{{estimand.name}: mean}}",
                    "estimand",
                )
        return asked or ["mean"]

    def columns(self, schema: Schema) -> tuple[str, ...]:
        with under("of"):
            names = self._averaged(schema).reads(schema.columns)
        return (*names, schema.role("cluster")) if "cluster" in schema.roles else names

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        self.columns(schema)
        averaged = self._averaged(schema)
        with under("of"):
            if number_width(averaged, schema) != 1:
                raise InputError("a mean is of one number, not of a vector")
        facts = [f"of: {averaged.text}"]
        kind = error_kind(self.se, "classical", schema)
        if "cluster" in schema.roles:
            facts += ["errors by cluster", f"se: {kind}"]
        return facts

    @property
    def takes_weights(self) -> bool:
        return True

    @property
    def takes_padding(self) -> bool:
        return True
