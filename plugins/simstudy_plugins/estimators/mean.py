"""The `mean` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    Estimator,
    InputError,
    Request,
    Schema,
    under,
)
from simstudy_plugins.numerics import row_mean, standard_error
from simstudy_plugins.numerics.coefficients import error_kind
from simstudy_plugins.numerics.influence import cr1_error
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
        if batch.weights is not None:
            estimates = Estimates(np.vecdot(batch.weights, values) / batch.n)
        else:
            mean = row_mean(values)
            if self.se == "cluster":
                se, df = cr1_error(batch, values - mean)
            else:
                se, df = standard_error(batch, values - mean, ddof=1)
            if df is None:
                df = np.full(len(batch), batch.n - 1.0)
            estimates = Estimates(mean[:, 0], se, df)
        estimates = without_noise(estimates, rounding_error(values))
        return {estimand.name: estimates for estimand in request.estimands}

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
