"""The `glm` learner."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    BoolArray,
    Count,
    FitStatus,
    FloatArray,
    Learner,
    Prediction,
    Problem,
    Schema,
)
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.glm import SINGULAR, Family, GlmFit, fit_glm, variance_function
from simstudy_plugins.numerics.multinomial import fit_multinomial
from simstudy_plugins.numerics.terms import (
    Interaction,
    Term,
    coded_design_of,
    columns_of,
    design_at,
    design_of,
    design_to_extrapolate,
    term_names,
)

_NOT_IDENTIFIED = "the other terms determine the treatment, so its effect is not identified"


@attrs.frozen(kw_only=True)
class WithTerms(Learner):
    """A learner whose linear predictor is a sum of terms.

    Attributes:
        terms: Expressions of the columns, such as `[W1, W1**2, W1*W2]`. The default is each
            covariate as it stands. A model of both arms gains the treatment, if no term has it.
    """

    terms: tuple[Expression, ...] | None = None

    @property
    def title(self) -> str:
        """Its name, with any terms that the study gave."""
        if self.terms is None:
            return super().title
        return f"{super().title}({', '.join(term.text for term in self.terms)})"

    def resolved_terms(self, schema: Schema, features: tuple[str, ...]) -> tuple[Term, ...]:
        """The terms of the model, when it is asked to learn from `features`."""
        if self.terms is None:
            return features
        treatment = schema.roles.get("treatment")
        if treatment is None or treatment not in features:
            return self.terms
        if any(treatment in term.names for term in self.terms):
            return self.terms
        return (*self.terms, treatment)

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The columns that the terms read. The treatment and outcome count only as `features`."""
        roles = {schema.roles.get("outcome"), schema.roles.get("treatment"), response}
        barred = [name for name in roles if name is not None and name not in features]
        return columns_of(self.resolved_terms(schema, features), schema, barred)


@attrs.frozen(kw_only=True)
class Glm(WithTerms):
    """A generalised linear model: logistic for two values, multinomial for arms, or else linear.

    Attributes:
        family: `linear`, `logistic` or `poisson`, in place of that choice.
        interactions: Whether to add the product of each pair of terms.
        rows_per_term: With `interactions`, a fit fails unless it has more than this many training
            rows for each term and product.
    """

    flexible: ClassVar[bool] = False
    parametric: ClassVar[bool] = True

    family: Family | None = None
    interactions: bool = False
    rows_per_term: Count = 1

    def predict(self, problem: Problem) -> Prediction:
        """Fit the whole block at once, and give the means at each setting, with their influence."""
        batch = problem.batch
        terms, has_too_few_rows = self._expanded_terms(problem)
        if has_too_few_rows.all():
            # The design of a wide table's products might not even fit in memory.
            return _all_singular(batch, len(problem.settings))

        family = self.family or ("logistic" if problem.is_binary else "linear")
        response = batch[problem.response]
        if problem.lenient:
            design = design_to_extrapolate(terms, batch, problem.train)
        else:
            design = coded_design_of(terms, batch)
        fit = fit_glm(design, response, family, problem.train, problem.lenient)
        fit.status.fail(has_too_few_rows, SINGULAR)
        designs = [_design_at(setting, fit, terms, batch) for setting in problem.settings]
        means = [fit.mean(design) for design in designs]
        influence = _Influence(fit, response, problem.train, designs, means)
        return Prediction(means, fit.status, influence)

    def predict_classes(self, problem: Problem) -> Prediction:
        """A multinomial logistic regression. Another `family` fits each class against the rest."""
        if self.family not in (None, "logistic"):
            return super().predict_classes(problem)
        batch, classes = problem.batch, problem.class_count
        terms, has_too_few_rows = self._expanded_terms(problem)
        if has_too_few_rows.all():
            return _all_singular(batch, classes)
        design, codes = design_of(terms, batch), batch[problem.response]
        fit = fit_multinomial(design, codes, classes, problem.train, problem.lenient)
        fit.status.fail(has_too_few_rows, SINGULAR)
        return Prediction(list(fit.chances), fit.status, fit.influence)

    def _expanded_terms(self, problem: Problem) -> tuple[list[Term | Interaction], BoolArray]:
        """The terms with any products, and where the rows are too few for them, `(replicates,)`."""
        main_terms = self.resolved_terms(problem.batch.schema, problem.features)
        terms: list[Term | Interaction] = list(main_terms)
        has_too_few_rows = np.zeros(len(problem.batch), dtype=bool)
        if self.interactions:
            terms += itertools.combinations(main_terms, 2)
            has_too_few_rows |= self._has_too_few_rows(problem, main_terms)
        return terms, has_too_few_rows

    def _has_too_few_rows(self, problem: Problem, main_terms: Sequence[Term]) -> BoolArray:
        """Where the rows cannot support the terms and their products, `(replicates,)`."""
        batch = problem.batch
        width = sum(len(names) for names in term_names(main_terms, batch.schema))
        with_products = width * (width + 1) // 2
        if problem.train is None:
            rows = np.broadcast_to(batch.sizes, len(batch))
        else:
            rows = np.count_nonzero(batch.without_padding(problem.train), axis=1)
        return rows <= self.rows_per_term * with_products


def _all_singular(batch: Batch, prediction_count: int) -> Prediction:
    status = FitStatus(failures=dict.fromkeys(range(len(batch)), SINGULAR))
    return Prediction([np.full(batch.shape, np.nan) for _ in range(prediction_count)], status)


def _design_at(
    setting: Mapping[str, float], fit: GlmFit, terms: Sequence[Term | Interaction], batch: Batch
) -> AnyDesign:
    """The design with some columns set to constants. The fit fails where it cannot predict that."""
    if not setting:
        return fit.design
    design, is_outside = design_at(fit.design, terms, batch.setting(setting))
    fit.status.fail(np.broadcast_to(is_outside, len(batch)), _NOT_IDENTIFIED)
    return design


@attrs.frozen(eq=False, slots=False)
class _Influence:
    """Each row's first-order effect, through the coefficients, on a sum of the predictions.

    It is w (y - mu) x' H^-1 d, where H is the information and d the sum's gradient in the
    coefficients. `designs` and `means` have an entry for each setting.

    It holds arrays and not the batch, which caches it: with that cycle, each block's memory would
    wait for the garbage collector.
    """

    fit: GlmFit
    response: FloatArray
    weights: FloatArray | None
    designs: Sequence[AnyDesign]
    means: Sequence[FloatArray]

    def __call__(self, slopes: Sequence[FloatArray | None]) -> FloatArray:
        """`slopes` are the sum's derivatives in the means. They and it are `(replicates, n)`."""
        fit = self.fit
        direction = fit.design.inverse_times(fit.inverse_information, self._gradient(slopes))
        effect = fit.design.linear_predictor(direction)
        effect *= self._residuals
        return effect

    @cached_property
    def _residuals(self) -> FloatArray:
        """w (y - mu)."""
        fitted = self.means[0] if self.designs[0] is self.fit.design else self.fit.mean()
        residuals = self.response - fitted
        if self.weights is not None:
            residuals *= self.weights
        return residuals

    @cached_property
    def _variances(self) -> list[FloatArray]:
        """V(mu) at each setting."""
        return [variance_function(self.fit.family, mean) for mean in self.means]

    def _gradient(self, slopes: Sequence[FloatArray | None]) -> FloatArray:
        """d, the sum over settings of X' (slope V(mu)), `(replicates, p)`."""
        gradient = np.zeros(self.fit.coefficients.shape)
        for design, variance, slope in zip(self.designs, self._variances, slopes):
            if slope is None:
                continue
            if self.fit.family != "linear":
                slope = slope * variance
            gradient = gradient + design.cross_product(slope)
        return gradient
