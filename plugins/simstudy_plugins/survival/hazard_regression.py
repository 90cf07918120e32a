"""What `cox` and `weibull` share: their terms, and which coefficient answers each estimand."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    FitStatus,
    FloatArray,
    InputError,
    Schema,
    suggest,
    under,
)
from simstudy_plugins.causal import CausalEstimand
from simstudy_plugins.causal.arms import names_by_arm
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.numerics import Design, columns_of
from simstudy_plugins.numerics.terms import Term, numeric_treatment, term_names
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
        if "treatment" not in schema.roles:
            return self.default_covariates(schema)
        return (schema.role("treatment"), *self.default_covariates(schema))

    def formula(self, schema: Schema) -> str:
        """The model, for `run` to print."""
        terms = [x if isinstance(x, str) else x.text for x in self.resolved_terms(schema)]
        return f"hazard ~ {' + '.join(terms)}"

    def contrast(
        self, batch: Batch, design: Design, estimand: Estimand
    ) -> tuple[FloatArray, FitStatus]:
        """c, `(replicates, p)`, such that c'b answers the estimand, and where data cannot."""
        schema = batch.schema
        term = self._term_of(estimand, schema)
        contrast, is_aliased = design.coefficient(self._design_rows(schema)[_plain(term)])
        if isinstance(estimand, ModelRatio) and "treatment" in schema.roles:
            status = comparison(batch, estimand).status
            if self.terms is not None and (arms := numeric_treatment(schema)):
                # In an expression the treatment keeps its own numbers, and an effect spans them.
                contrast = (arms[1] - arms[0]) * contrast
        else:
            status = data_status(batch)
        status.fail(~design.is_finite, NOT_FINITE)
        status.fail(is_aliased, ALIASED)
        return contrast, status

    def _term_names(self, schema: Schema) -> list[str]:
        return [name for names in term_names(self.resolved_terms(schema), schema) for name in names]

    def _design_rows(self, schema: Schema) -> dict[str, int]:
        """Each term's row of the design, whose first is the intercept."""
        return {_plain(name): row for row, name in enumerate(self._term_names(schema), start=1)}

    def _treatment_term(self, estimand: ModelRatio, schema: Schema) -> str:
        """The name of the row that sets the estimand's arm against the control."""
        treatment, arm = schema.role("treatment"), arm_of(estimand, schema)
        return schema.terms([treatment])[arm - 1] if schema.arms else treatment

    def _term_of(self, estimand: Estimand, schema: Schema) -> str:
        if self.coefficients and estimand.name in self.coefficients:
            return self.coefficients[estimand.name]
        if isinstance(estimand, ModelRatio) and "treatment" in schema.roles:
            return self._treatment_term(estimand, schema)
        return estimand.name

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """Those asked for, or `log_hazard_ratio`. With no treatment, each term has a row."""
        if asked and self.coefficients:
            raise InputError('"coefficients" names the estimands already', "estimand")
        self.columns(schema)
        names = self._term_names(schema)
        if not names:
            raise InputError("the model has no terms", "terms")
        for estimand, term in (self.coefficients or {}).items():
            if _plain(term) not in self._design_rows(schema):
                cause = f'there is no term "{term}"{suggest(term, names)}'
                raise InputError(cause, "coefficients", estimand)
        for each in asked:
            self.check_estimand(each, schema)
        if asked or self.coefficients:
            return asked or list(self.coefficients or ())
        return names_by_arm("log_hazard_ratio", schema) if "treatment" in schema.roles else names

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The time, the event, any cluster, and those that the terms read."""
        names = super().columns(schema)
        response = [schema.role("outcome"), schema.role("event")]
        return (*names, *columns_of(self.resolved_terms(schema), schema, response))

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """Its formula. It refuses an estimand that the model does not give."""
        for estimand in estimands:
            self.check_estimand(estimand, schema)
        return [self.formula(schema)]

    def check_estimand(self, estimand: Estimand, schema: Schema) -> None:
        """Refuse an estimand that no coefficient estimates."""
        name = estimand.name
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
                self._check_is_effect(estimand, schema)
            elif _plain(self._term_of(estimand, schema)) not in self._design_rows(schema):
                mend = f'coefficients: {{{name}: "{self._term_names(schema)[0]}"}}'
                raise InputError(f'say which term estimates "{name}", as in {mend}')

    def _check_is_effect(self, estimand: ModelRatio, schema: Schema) -> None:
        """Refuse a coefficient that is not the whole effect of the treatment."""
        name, treatment = estimand.name, schema.role("treatment")
        term = self._term_of(estimand, schema)
        if _plain(term) != _plain(self._treatment_term(estimand, schema)):
            raise InputError(
                f'"{name}" is an effect of "{treatment}", but this is the coefficient of "{term}"; '
                f'to score it against that truth all the same, write estimand: {{{name}: "{term}"}}'
            )
        if _plain(term) not in self._design_rows(schema):
            raise InputError(f'"{name}" needs "{treatment}" among the terms')
        terms = self.resolved_terms(schema)
        # `coefficients` is the study's own word that this term is meant, as with centred modifiers.
        if sum(treatment in columns_of([x], schema) for x in terms) > 1 and not self.coefficients:
            raise InputError(
                f'several terms hold "{treatment}", so there is no one "{name}"; to take the '
                f'coefficient of "{term}" for it, write coefficients: {{"{name}": "{term}"}}'
            )


def on_its_scale(estimates: Estimates, estimand: Estimand) -> Estimates:
    """A coefficient, or for a ratio its exponential, whose interval is then exp(b +- t se(b))."""
    if estimand.scale != "log":
        return estimates
    assert estimates.se is not None
    ratio = np.exp(estimates.value)
    return attrs.evolve(estimates, value=ratio, se=ratio * estimates.se)


def _plain(term: str) -> str:
    """A term's name, without the spaces and backticks that do not change its meaning."""
    return term.replace(" ", "").replace("`", "")
