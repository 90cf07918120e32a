"""What a declared law's columns are: their types, their roles, and what an oracle may know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression, Node, Vector
from simstudy.interfaces import Column, FloatArray, InputError, Schema, under
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, Support
from simstudy_plugins.causal.potential_outcomes import MEAN_NAMES, OUTCOME_NAMES
from simstudy_plugins.generators.parametric.draws import has_mean
from simstudy_plugins.generators.parametric.folding import constant_value
from simstudy_plugins.generators.parametric.options import CLUSTER_SIZE, Declaration
from simstudy_plugins.generators.parametric.potential_outcomes import Arms
from simstudy_plugins.generators.parametric.ranges import (
    Range,
    Ranges,
    elements,
    range_of,
    reuses_a_variable,
    union,
    variable_ranges,
)


def declared_ranges(
    declaration: Declaration, constants: Mapping[str, FloatArray]
) -> dict[str, Ranges]:
    """The values that each variable and `per_replicate` value can take."""
    given: dict[str, Ranges] = {}
    if declaration.cluster:
        given = dict.fromkeys([declaration.cluster.id, CLUSTER_SIZE], Range(low=0, whole=True))
    return variable_ranges(declaration.per_replicate | declaration.variables, constants, given)


def treatment_arms(declaration: Declaration, ranges: Mapping[str, Ranges]) -> Arms | None:
    """The treatment's two values, or None if it has any other number of them or there is none."""
    if not declaration.treatment:
        return None
    values = union(elements(ranges[declaration.treatment])).listed
    return Arms(*values) if len(values) == 2 else None


def has_several_arms(declaration: Declaration, ranges: Mapping[str, Ranges]) -> bool:
    """Whether the treatment has three or more values, and one unit more leads out of them."""
    if not declaration.treatment:
        return False
    values = union(elements(ranges[declaration.treatment]))
    if values.listed:
        return len(values.listed) > 2
    return values.whole and values.high < np.inf


def check_role_types(
    declaration: Declaration, ranges: Mapping[str, Ranges], trial: Mapping[str, FloatArray]
) -> None:
    """Refuse a treatment or an outcome that may be binary, though its expression does not say so.

    A third value in the `trial` proves that it is not. Two values there prove nothing.
    """
    for role, name in declaration.roles.items():
        values = ranges[name]
        if isinstance(values, tuple):
            raise InputError("the treatment and outcome cannot be vectors", "variables", name)
        is_drawn = isinstance(declaration.variables[name].tree, Draw)
        if is_drawn or values.is_continuous or len(values.listed) in (1, 2):
            continue
        seen = set(np.unique(trial[name]).tolist())
        looks_binary = len(seen) == 2 if role == "treatment" else seen <= {0, 1}
        is_bounded = values.high < np.inf
        is_doubtful = not values.whole or (
            is_bounded and reuses_a_variable(name, declaration.variables)
        )
        if looks_binary and is_doubtful and (values.whole or len(seen) == 2):
            raise InputError(
                f'the expression of "{name}" does not show whether it has just two values; if it '
                "has, end it with a comparison, as in (...) > 0, or else write normal(..., 0)",
                "variables",
                name,
            )


def complete_schema(
    declaration: Declaration,
    constants: Mapping[str, FloatArray],
    ranges: Mapping[str, Ranges],
    hidden_names: Sequence[str],
) -> Schema:
    """The schema before any value is deleted."""
    columns = {}
    for name in declaration.visible:
        with under("variables", name):
            # An outcome is averaged, so it stays a number however it is drawn.
            is_number = name == declaration.outcome
            labels = (
                () if is_number else _labels(declaration.variables[name], constants, ranges[name])
            )
        columns[name] = _column(ranges[name], labels)
    arms = treatment_arms(declaration, ranges)
    if declaration.treatment and arms is not None:
        columns[declaration.treatment] = _column(ranges[declaration.treatment], labels=arms)

    roles = dict(declaration.roles)
    if declaration.cluster:
        roles["cluster"] = declaration.cluster.id
        columns = {declaration.cluster.id: Column("integer"), **columns}

    hidden = frozenset(hidden_names) - COUNTERFACTUALS
    latent = hidden
    if not has_several_arms(declaration, ranges):
        latent |= _known_counterfactuals(declaration, has_arms=arms is not None)
    return Schema(columns, {**roles, "covariates": declaration.chosen_covariates}, latent)


def outcome_support(expression: Expression, column: Column) -> Support:
    """The values that an outcome with this expression and this type can take."""
    if column.is_binary:
        return BINARY
    if not isinstance(expression.tree, Draw):
        return Support()
    match DISTRIBUTIONS[expression.tree.distribution].support:
        case "positive":
            return Support(low=0)
        case "unit":
            return Support(low=0, high=1)
        case "count":
            return Support(low=0, whole=True)
    return Support()


def has_finite_mean(
    declaration: Declaration, constants: Mapping[str, FloatArray], ranges: Mapping[str, Ranges]
) -> bool:
    """Whether every draw in the outcome's expression is known to have a mean."""
    if not declaration.outcome:
        return True
    expression = declaration.variables[declaration.outcome]
    for node in expression.tree.walk():
        if isinstance(node, Draw) and node.distribution == "cauchy":
            return False
        if isinstance(node, Draw) and node.distribution == "student_t":
            df = node.children[node.keywords.index("df")]
            if union(elements(range_of(expression, df, constants, ranges))).low <= 1:
                return False
    return True


def _column(ranges: Ranges, labels: Sequence[float]) -> Column:
    """A category if it has `labels` other than 0 and 1, or else the narrowest kind of number."""
    width = len(ranges) if isinstance(ranges, tuple) else None
    values = union(elements(ranges))
    if values.is_binary:
        return Column("binary", width=width)
    if len(labels) > 1:
        plain = tuple(int(label) if values.whole else label for label in labels)
        return Column("category", plain, width)
    return Column("integer" if values.whole else "real", width=width)


def _labels(
    expression: Expression, constants: Mapping[str, FloatArray], ranges: Ranges
) -> tuple[float, ...]:
    """The values of a `categorical()` draw, or of a list of them, in the order given.

    Anything else has none, and neither has a draw whose values are themselves variables.
    """

    def of_item(node: Node, values: Range) -> tuple[float, ...]:
        if not isinstance(node, Draw) or node.distribution != "categorical":
            return ()
        if "values" not in node.keywords:
            return values.listed or tuple(range(int(values.high) + 1))
        given = constant_value(expression, node.children[node.keywords.index("values")], constants)
        return () if given is None else tuple(dict.fromkeys(given.ravel().tolist()))

    tree = expression.tree
    items = tree.children if isinstance(tree, Vector) else (tree,)
    labels = set(map(of_item, items, elements(ranges)))
    if len(labels) > 1:
        raise InputError(
            "a vector's elements must all have the same categories; make each a variable of its own"
        )
    return labels.pop()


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
