"""The `glm` and `oracle` learners."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Array,
    Count,
    FitStatus,
    InputError,
    Learner,
    Prediction,
    Problem,
    Schema,
)
from simstudy_plugins.numerics.design import times
from simstudy_plugins.numerics.glm import SINGULAR, Family, fit_glm, variance_function
from simstudy_plugins.numerics.terms import Term, columns_of, design_of, term_names, term_values


@attrs.frozen(kw_only=True)
class WithTerms(Learner):
    """A learner that is linear in `terms`, which default to the main terms."""

    terms: tuple[Expression, ...] | None = None

    @property
    def title(self) -> str:
        terms = "" if self.terms is None else f"({', '.join(term.text for term in self.terms)})"
        return super().title + terms

    def resolved_terms(self, schema: Schema, features: tuple[str, ...]) -> tuple[Term, ...]:
        if self.terms is None:
            return features
        treatment = schema.roles.get("treatment")
        is_absent = treatment in features and not any(treatment in x.names for x in self.terms)
        return (*self.terms, *[str(treatment)] * is_absent)

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        roles = {schema.roles.get("outcome"), schema.roles.get("treatment"), response}
        barred = [name for name in roles if name and name not in features]
        return columns_of(self.resolved_terms(schema, features), schema, barred)


@attrs.frozen(kw_only=True)
class Glm(WithTerms):
    """A generalised linear model: logistic for a binary response, and otherwise linear.

    `interactions` adds the product of each pair of terms, and fails with under `rows_per_term`
    training rows for each.
    """

    flexible: ClassVar[bool] = False
    parametric: ClassVar[bool] = True

    family: Family | None = None
    interactions: bool = False
    rows_per_term: Count = 1

    def predict(self, problem: Problem) -> Prediction:
        batch, weights = problem.batch, problem.train
        terms: Any = self.resolved_terms(batch.schema, problem.features)
        is_short = np.zeros(len(batch), dtype=bool)
        if self.interactions:
            width = sum(map(len, term_names(terms, batch.schema)))
            rows = batch.n if weights is None else np.count_nonzero(weights, axis=1)
            is_short |= self.rows_per_term * width * (width + 1) // 2 >= rows
            if is_short.all():
                status = FitStatus(dict.fromkeys(range(len(batch)), SINGULAR))
                return Prediction([np.full(batch.shape, np.nan) for _ in problem.settings], status)
            terms = (*terms, *itertools.combinations(terms, 2))
        design, response = design_of(terms, batch), batch[problem.response]
        family = self.family or ("logistic" if problem.is_binary else "linear")
        fit = fit_glm(design, response, family, weights, lenient=problem.lenient)
        fit.status.fail(is_short, SINGULAR)
        designs = []
        for setting in problem.settings:
            if not setting:
                designs.append(design)
                continue
            moved, is_outside = design.at(term_values(terms, batch.setting(setting)))
            cause = "the other terms determine the treatment, so its effect is not identified"
            fit.status.fail(np.broadcast_to(is_outside, len(batch)), cause)
            designs.append(moved)
        values = [fit.mean(each) for each in designs]

        def influence(slopes: Sequence[Array]) -> Array:
            """w (y - mean) x' H^-1 d, where d is the sum's gradient in the coefficients."""
            gradient = sum(
                each.cross_product(
                    slope if family == "linear" else slope * variance_function(family, value)
                )
                for each, value, slope in zip(designs, values, slopes)
                if slope is not None
            )
            effect = design.linear(times(fit.inverse, gradient))
            effect *= response - (values[0] if designs[0] is design else fit.mean())
            return effect if weights is None else effect * weights

        return Prediction(values, fit.status, influence)


@attrs.frozen
class Oracle(Learner):
    """The generator's true propensity or conditional mean, given hidden variables too."""

    flexible: ClassVar[bool] = False
    parametric: ClassVar[bool] = True

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        is_treatment = response == schema.roles.get("treatment")
        if ("propensity" if is_treatment else "mean0") not in schema.latent:
            raise InputError(
                f'"oracle" needs the true {"propensity" if is_treatment else "conditional means"}, '
                "which this generator does not know (as with a mediator, or a table alone)"
            )
        return ()

    def predict(self, problem: Problem) -> Prediction:
        batch, treatment = problem.batch, problem.batch.schema.role("treatment")
        values = []
        for setting in problem.settings:
            arm = {**problem.within, **setting}.get(treatment)
            if problem.response == treatment:
                values.append(batch.reveal("propensity"))
            elif arm is not None:
                values.append(batch.reveal(f"mean{arm:.0f}"))
            else:
                control, treated = batch.reveal("mean0"), batch.reveal("mean1")
                values.append(control + batch.reveal("propensity") * (treated - control))
        return Prediction(values, influence=lambda _: 0.0)
