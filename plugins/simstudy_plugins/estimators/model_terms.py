"""A model's terms by name, and which of them is the effect of the treatment."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import Estimand, Estimates, InputError, Schema, find_label, suggest
from simstudy_plugins.causal import CausalEstimand
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.numerics.terms import Term, columns_of, numeric_treatment, term_names

INTERCEPT = "intercept"
#: The estimands that are known to be effects of the treatment.
Effect = CausalEstimand | ModelRatio


def default_terms(columns: Sequence[str], schema: Schema) -> tuple[Term, ...]:
    """The columns as terms. A treatment of two numbers keeps them, so its slope is per unit."""
    numeric = schema.role("treatment") if numeric_treatment(schema) else None
    return tuple(Expression.of_column(name) if name == numeric else name for name in columns)


@attrs.frozen(slots=False)
class ModelTerms:
    """The terms of a model on some data. Spaces and backticks in a term's name do not matter.

    Attributes:
        terms: Columns' names or expressions.
        schema: The data's columns and roles.
        has_intercept: Whether row 0 of the design has a coefficient to report.
    """

    terms: tuple[Term, ...]
    schema: Schema
    has_intercept: bool = True

    def __contains__(self, name: str) -> bool:
        return _plain(name) in self._rows

    def __str__(self) -> str:
        return " + ".join(x if isinstance(x, str) else x.text for x in self.terms) or "1"

    @cached_property
    def names(self) -> list[str]:
        """The name of each row of the design, after the intercept."""
        return [name for names in term_names(self.terms, self.schema) for name in names]

    def require(self, name: str) -> None:
        """Raise `InputError`, with the nearest name, unless there is such a term."""
        if name not in self:
            raise InputError(f'there is no term "{name}"{suggest(name, self._rows)}')

    def row(self, name: str) -> int:
        """A term's row of the design."""
        return self._rows[_plain(name)]

    @cached_property
    def of_treatment(self) -> list[str]:
        """The names of the treatment's own rows: one for each arm but the control."""
        treatment = self.schema.roles.get("treatment")
        if treatment is None or self.schema.columns[treatment].width:
            return []
        if treatment in self:
            return [treatment]
        return [name for name in self.schema.terms([treatment]) if name in self]

    @property
    def has_interaction(self) -> bool:
        """Whether several terms hold the treatment, so that no coefficient is its whole effect."""
        treatment = self.schema.role("treatment")
        return sum(treatment in columns_of([term], self.schema) for term in self.terms) > 1

    def of_effect(self, estimand: Estimand) -> str | None:
        """The term that sets an effect's arm against the control, if there is one."""
        names = self.of_treatment
        if not names or not isinstance(estimand, Effect):
            return None
        if estimand.arm is None:
            return names[0] if len(names) == 1 else None
        if not self.schema.arms:
            raise InputError(f'"{estimand.name}" needs a treatment with three or more arms')
        others = self.schema.arms[1:]
        return names[find_label(others, estimand.arm, "arm to set against the control")]

    def units(self, estimand: Estimand, name: str) -> float:
        """How many units of a term an estimand spans: a known effect goes from arm to arm."""
        arms = numeric_treatment(self.schema)
        if arms is None or not self._is_effect(estimand, name):
            return 1.0
        control, treated = arms
        return treated - control

    def check_is_effect(self, estimand: Estimand, name: str) -> None:
        """Refuse, for an effect of the treatment, the coefficient of any other term."""
        if not self._is_effect(estimand, name):
            raise InputError(
                f'"{estimand.name}" is an effect of "{self.schema.role("treatment")}", but this '
                f'is the coefficient of "{name}"; {scoring_advice(estimand, name)}'
            )

    def _is_effect(self, estimand: Estimand, name: str) -> bool:
        effect = self.of_effect(estimand)
        return effect is not None and self.row(effect) == self.row(name)

    @cached_property
    def _rows(self) -> dict[str, int]:
        rows = {INTERCEPT: 0} if self.has_intercept else {}
        return rows | {_plain(name): row for row, name in enumerate(self.names, start=1)}


def scoring_advice(estimand: Estimand, term: str) -> str:
    """The end of a refusal of a term's coefficient as an estimate of a known estimand."""
    alias = f'{{{estimand.name}: "{term}"}}'
    return f"to score it against that truth all the same, write estimand: {alias}"


def on_its_scale(estimates: Estimates, estimand: Estimand) -> Estimates:
    """A coefficient b, or for a ratio exp(b), whose interval is then exp(b +- t se(b))."""
    if estimand.scale != "log":
        return estimates
    ratio = np.exp(estimates.value)
    se = None if estimates.se is None else ratio * estimates.se
    return attrs.evolve(estimates, value=ratio, se=se)


def _plain(name: str) -> str:
    return name.replace(" ", "").replace("`", "")
