"""What a declared law's columns are: their types, their roles, and what an oracle may know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression
from simstudy.interfaces import Column, FloatArray, InputError, Schema
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, Support
from simstudy_plugins.causal.potential_outcomes import MEAN_NAMES, OUTCOME_NAMES
from simstudy_plugins.generators.parametric.draws import has_mean
from simstudy_plugins.generators.parametric.options import Declaration
from simstudy_plugins.generators.parametric.potential_outcomes import Arms

_UNBOUNDED_COUNTS = ("poisson", "negative_binomial")


def declared_support(expression: Expression) -> str | None:
    """The support of its distribution, such as `"binary"`, if the expression is just one draw."""
    if isinstance(expression.tree, Draw):
        return DISTRIBUTIONS[expression.tree.distribution].support
    return None


def treatment_arms(declaration: Declaration, trial: Mapping[str, FloatArray]) -> Arms | None:
    """The treatment's two values, or None if the trial shows it to be a dose or there is none."""
    name = declaration.treatment
    if not name:
        return None
    if _column(name, declaration.variables[name], trial[name]).kind == "binary":
        return Arms(0, 1)
    values = np.unique(trial[name]).tolist()
    if len(values) != 2:
        return None
    return Arms(control=values[0], treated=values[1])


def complete_schema(
    declaration: Declaration,
    trial: Mapping[str, FloatArray],
    arms: Arms | None,
    hidden_names: Sequence[str],
) -> Schema:
    """The schema before any value is deleted. `trial` holds a few draws of every variable."""
    columns = {
        name: _column(name, declaration.variables[name], trial[name])
        for name in declaration.visible
    }
    for name in declaration.roles.values():
        if columns[name].width is not None:
            raise InputError("the treatment and outcome cannot be vectors", "variables", name)
    if declaration.treatment and arms is not None:
        columns[declaration.treatment] = _with_labels(columns[declaration.treatment], arms)

    roles = dict(declaration.roles)
    if declaration.cluster:
        roles["cluster"] = declaration.cluster.id
        columns = {declaration.cluster.id: Column("integer"), **columns}

    hidden = frozenset(hidden_names) - COUNTERFACTUALS
    latent = hidden | _known_counterfactuals(declaration, has_arms=arms is not None)
    return Schema(columns, {**roles, "covariates": declaration.chosen_covariates}, latent)


def outcome_support(expression: Expression, column: Column) -> Support:
    """The values that an outcome with this expression and this type can take."""
    if column.is_binary:
        return BINARY
    match declared_support(expression):
        case "positive":
            return Support(low=0)
        case "unit":
            return Support(low=0, high=1)
        case "count":
            return Support(low=0, whole=True)
    return Support()


def _column(name: str, expression: Expression, trial: FloatArray) -> Column:
    """The type that its distribution has, or else the one that the trial shows."""
    if not np.isfinite(trial).all():
        raise InputError(f'"{name}" is sometimes infinite', "variables", name)
    width = len(trial) if trial.ndim == 3 else None
    match declared_support(expression):
        case "binary":
            return Column("binary", width=width)
        case "positive" | "unit" | "interval":
            return Column("real", width=width)

    kind = Column.of_numbers(trial).kind
    is_constant = trial.min() == trial.max()
    if kind == "binary" and (is_constant or _is_unbounded_count(expression)):
        return Column("integer", width=width)
    return Column(kind, width=width)


def _is_unbounded_count(expression: Expression) -> bool:
    """Whether it is a draw that can exceed 1, however rarely, since it rests on a count."""
    if not isinstance(expression.tree, Draw):
        return False
    draws = [node for node in expression.tree.walk() if isinstance(node, Draw)]
    return any(draw.distribution in _UNBOUNDED_COUNTS for draw in draws)


def _with_labels(treatment: Column, arms: Arms) -> Column:
    """A two-valued treatment is held as 0 and 1. Any other two values become its labels."""
    if treatment.kind == "binary":
        return treatment
    if treatment.kind == "integer":
        return Column("category", tuple(int(value) for value in arms))
    return Column("category", tuple(arms))


def _known_counterfactuals(declaration: Declaration, has_arms: bool) -> set[str]:
    """Those of `COUNTERFACTUALS` that the law can compute for each unit."""
    treatment, outcome = declaration.treatment, declaration.outcome
    names: set[str] = set()
    if not treatment:
        return names

    treatment_tree = declaration.variables[treatment].tree
    if has_arms and treatment_tree.is_random and has_mean(treatment_tree):
        names.add("propensity")
    if outcome:
        names.update(OUTCOME_NAMES)
        mediators = declaration.ancestors[outcome].intersection(declaration.affected) - {outcome}
        has_random_mediator = any(declaration.variables[name].tree.is_random for name in mediators)
        if has_arms and not has_random_mediator and has_mean(declaration.variables[outcome].tree):
            names.update(MEAN_NAMES)
    return names
