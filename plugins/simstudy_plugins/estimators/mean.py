"""The `mean` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import Batch, Estimand, Estimates, Estimator, InputError, Request, Schema
from simstudy_plugins.numerics import columns_of, row_mean, standard_error
from simstudy_plugins.numerics.terms import Term, term_names, term_values


@attrs.frozen(kw_only=True)
class Mean(Estimator):
    """The sample mean, with a t interval and test. `estimand` may name a declared truth for it.

    Attributes:
        of: A column or an expression. The default is the outcome.
    """

    of: Expression | None = None

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        values = term_values([self._term(batch.schema)], batch)[0][0]
        if batch.weights is not None:
            estimates = Estimates(np.vecdot(batch.weights, values) / batch.n)
        else:
            mean = row_mean(values)
            se, df = standard_error(batch, values - mean, ddof=1)
            if df is None:
                df = np.full(len(batch), batch.n - 1.0)
            estimates = Estimates(mean[:, 0], se, df)
        return {estimand.name: estimates for estimand in request.estimands}

    def _term(self, schema: Schema) -> Term:
        if self.of is None and len(schema.columns) == 1:
            return next(iter(schema.columns))
        return self.of or schema.role("outcome")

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
        names = columns_of([self._term(schema)], schema)
        return (*names, schema.role("cluster")) if "cluster" in schema.roles else names

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        self.columns(schema)
        (names,) = term_names([self._term(schema)], schema)
        if len(names) != 1:
            raise InputError("a mean is of one number, not of a vector or of categories", "of")
        facts = [f"of: {names[0]}"]
        if "cluster" in schema.roles:
            facts.append("errors by cluster")
        return facts

    @property
    def takes_weights(self) -> bool:
        return True
