"""What `cox` and `weibull` share: their terms, and which coefficient answers each estimand."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    FitStatus,
    FloatArray,
    InputError,
    Schema,
    under,
)
from simstudy_plugins.causal import CausalEstimand
from simstudy_plugins.causal.arms import names_by_arm
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.estimators.model_terms import ModelTerms, default_terms, scoring_advice
from simstudy_plugins.numerics import Design, columns_of
from simstudy_plugins.numerics.terms import Term
from simstudy_plugins.survival.estimands import SurvivalEstimand
from simstudy_plugins.survival.estimator import SurvivalEstimator, arm_of, comparison, data_status

MONOTONE = "monotone likelihood: a coefficient is infinite, as when an arm has no events"
NOT_FINITE = "a term is not finite"
ALIASED = "singular design: the other terms determine this term"


@attrs.frozen(kw_only=True)
class HazardRegression(SurvivalEstimator):
    """A model in which the terms multiply the hazard by exp(x'b).

    Attributes:
        terms: Columns or expressions. The default is the treatment and the covariates.
        coefficients: Each estimand's term, as in `{slope: X, b: site[north]}`. An estimand on the
            log scale gets the exponential of its coefficient.
    """

    terms: tuple[Expression, ...] | None = None
    coefficients: dict[str, str] | None = None

    def default_covariates(self, schema: Schema) -> tuple[str, ...]:
        """Those that stand beside the treatment unless `terms` are given."""
        return schema.covariates

    def resolved_terms(self, schema: Schema) -> tuple[Term, ...]:
        """`terms`, or their default."""
        if self.terms is not None:
            return self.terms
        names = self.default_covariates(schema)
        if "treatment" in schema.roles:
            names = (schema.role("treatment"), *names)
        return default_terms(names, schema)

    def contrast(
        self, batch: Batch, design: Design, estimand: Estimand
    ) -> tuple[FloatArray, FitStatus]:
        """c, `(replicates, p)`, such that c'b answers the estimand, and where data cannot."""
        schema = batch.schema
        terms = self._model_terms(schema)
        term = self._term_of(estimand, terms)
        contrast, is_aliased = design.coefficient(terms.row(term))
        if isinstance(estimand, ModelRatio) and "treatment" in schema.roles:
            status = comparison(batch, estimand).status
        else:
            status = data_status(batch)
        status.fail(~design.is_finite, NOT_FINITE)
        status.fail(is_aliased, ALIASED)
        return terms.units(estimand, term) * contrast, status

    def _model_terms(self, schema: Schema) -> ModelTerms:
        return ModelTerms(self.resolved_terms(schema), schema, has_intercept=False)

    def _term_of(self, estimand: Estimand, terms: ModelTerms) -> str:
        if self.coefficients:
            return self.coefficients[estimand.name]
        return terms.of_effect(estimand) or estimand.name

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """Those asked for, or `log_hazard_ratio`. With no treatment, each term has a row."""
        if asked and self.coefficients:
            raise InputError('"coefficients" names the estimands already', "estimand")
        self.columns(schema)
        terms = self._model_terms(schema)
        if not terms.names:
            raise InputError("the model has no terms", "terms")
        for name, term in (self.coefficients or {}).items():
            with under("coefficients", name):
                terms.require(term)
        if self.coefficients:
            return list(self.coefficients)
        for estimand in asked:
            self.check_estimand(estimand, schema)
        if asked:
            return asked
        return (
            names_by_arm("log_hazard_ratio", schema) if "treatment" in schema.roles else terms.names
        )

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The time, the event, any cluster, and those that the terms read."""
        names = super().columns(schema)
        response = [schema.role("outcome"), schema.role("event")]
        return (*names, *columns_of(self.resolved_terms(schema), schema, response))

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """Its formula. It refuses an estimand that the model does not give."""
        for estimand in estimands:
            self.check_estimand(estimand, schema)
        return [f"hazard ~ {self._model_terms(schema)}"]

    def check_estimand(self, estimand: Estimand, schema: Schema) -> None:
        """Refuse an estimand that no coefficient estimates."""
        name, terms = estimand.name, self._model_terms(schema)
        with under("coefficients", name) if self.coefficients else under("estimand"):
            if isinstance(estimand, SurvivalEstimand):
                raise InputError(f'no coefficient estimates "{name}"; use kaplan_meier or cox')
            is_rate = isinstance(estimand, ModelRatio) and not estimand.of_hazards
            if is_rate or isinstance(estimand, CausalEstimand):
                raise InputError(
                    f'a model of the hazard does not estimate "{name}"; write "estimand: '
                    'log_hazard_ratio", or with cox or kaplan_meier "survival_difference(t)"'
                )
            if isinstance(estimand, ModelRatio) and "treatment" in schema.roles:
                self._check_is_effect(estimand, terms)
            elif self._term_of(estimand, terms) not in terms:
                mend = f'coefficients: {{{name}: "{terms.names[0]}"}}'
                raise InputError(f'say which term estimates "{name}", as in {mend}')

    def _check_is_effect(self, estimand: ModelRatio, terms: ModelTerms) -> None:
        """Refuse a coefficient that is not the whole effect of the treatment."""
        name, treatment = estimand.name, terms.schema.role("treatment")
        arm_of(estimand, terms.schema)
        term = self._term_of(estimand, terms)
        if term not in terms:
            raise InputError(f'"{name}" needs "{treatment}" among the terms')
        terms.check_is_effect(estimand, term)
        # `coefficients` is the study's own word that this term is meant, as with centred modifiers.
        if terms.has_interaction and not self.coefficients:
            raise InputError(
                f'several terms hold "{treatment}", so its coefficient is not "{name}" for '
                f"everyone; {scoring_advice(estimand, term)}"
            )
