"""What a declared law's columns are: their types, their roles, and what an oracle may know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression, Node, Vector
from simstudy.interfaces import Column, FloatArray, InputError, Schema, suggest, under
from simstudy_plugins.causal.law import BINARY, Support
from simstudy_plugins.causal.potential_outcomes import counterfactual_names
from simstudy_plugins.generators.parametric.arms import Arms
from simstudy_plugins.generators.parametric.declaration import EVENT, TIME, Declaration
from simstudy_plugins.generators.parametric.draws import FROM_CATEGORIES, draws_category, has_mean
from simstudy_plugins.generators.parametric.folding import constant_value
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
        counts = [declaration.cluster.id, declaration.size_name, declaration.position_name]
        given = dict.fromkeys(counts, Range(low=0, whole=True))
    return variable_ranges(declaration.per_replicate | declaration.variables, constants, given)


def treatment_arms(
    declaration: Declaration, constants: Mapping[str, FloatArray], ranges: Mapping[str, Ranges]
) -> Arms | None:
    """The treatment's values, if it has two, is a category, or has a `control`."""
    name = declaration.treatment
    if not name:
        return None
    if name in declaration.text_labels:
        count = len(declaration.text_labels[name])
        return Arms(tuple(map(float, range(count)))) if count > 1 else None

    values = union(elements(ranges[name])).listed
    if len(values) > 2:
        categories = _labels(declaration.variables[name], constants, ranges[name])
        if categories:
            values = categories
        elif declaration.control is None:
            return None
    if declaration.control is not None:
        with under("control"):
            control = _control_value(declaration.control, values)
        values = (control, *(value for value in values if value != control))
    return Arms(values) if len(values) > 1 else None


def _control_value(control: str, values: Sequence[float]) -> float:
    if not values:
        raise InputError('"control" needs a treatment that has a few values, as arms do')
    for value in values:
        if control in (str(value), str(value).removesuffix(".0")):
            return value
    shown = [f"{value:g}" for value in values]
    raise InputError(f'the treatment is never "{control}"{suggest(control, shown)}')


def is_bounded_dose(
    declaration: Declaration, ranges: Mapping[str, Ranges], arms: Arms | None
) -> bool:
    """Whether the treatment is a number of three or more values, with no room for one unit more."""
    if not declaration.treatment or arms is not None:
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
    arms: Arms | None,
    hidden_names: Sequence[str],
) -> Schema:
    """The schema before any value is deleted."""
    columns = {}
    for name in declaration.visible:
        labels: tuple[float, ...] = ()
        if name == declaration.treatment and arms is not None:
            labels = arms.values
        elif name != declaration.outcome:
            # An outcome is averaged, so it stays a number however it is drawn.
            with under("variables", name):
                labels = _labels(declaration.variables[name], constants, ranges[name])
        columns[name] = _column(ranges[name], labels)
        if name == declaration.treatment and labels == (1, 0):
            columns[name] = Column("category", (1, 0))
        if name in declaration.text_labels:
            columns[name] = Column("category", declaration.text_labels[name], columns[name].width)
    if declaration.is_censored:
        columns[TIME] = Column()
        columns[EVENT] = Column("binary")

    roles = dict(declaration.visible_roles)
    if declaration.cluster:
        roles["cluster"] = declaration.cluster.id
        columns = {declaration.cluster.id: Column("integer"), **columns}

    latent = frozenset(hidden_names) - counterfactual_names(len(arms) if arms else 2)
    if not is_bounded_dose(declaration, ranges, arms):
        latent |= _known_counterfactuals(declaration, arms)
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
    expression: Expression, constants: Mapping[str, FloatArray], ranges: Mapping[str, Ranges]
) -> bool:
    """Whether every draw in an expression is known to have a mean."""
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
        if not isinstance(node, Draw) or node.distribution not in FROM_CATEGORIES:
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


def _known_counterfactuals(declaration: Declaration, arms: Arms | None) -> set[str]:
    """The potential outcomes, their means and the propensities, as far as the law knows them."""
    treatment, outcome = declaration.treatment, declaration.outcome
    names: set[str] = set()
    if not treatment:
        return names

    codes = range(len(arms) if arms else 2)
    treatment_tree = declaration.variables[treatment].tree
    if len(codes) > 2:
        if draws_category(treatment_tree):
            names.update(f"propensity{code}" for code in codes)
    elif arms and treatment_tree.is_random and has_mean(treatment_tree):
        names.add("propensity")
    if declaration.is_selected:
        # Among the rows kept, the expressions no longer give the propensity or the means.
        return {f"y{code}" for code in codes} if outcome else set()
    if outcome:
        names.update(f"y{code}" for code in codes)
        mediators = declaration.ancestors[outcome].intersection(declaration.affected) - {outcome}
        has_random_mediator = any(declaration.variables[name].tree.is_random for name in mediators)
        has_formula = has_mean(declaration.variables[outcome].tree) and not has_random_mediator
        if arms and has_formula and not declaration.has_interference:
            names.update(f"mean{code}" for code in codes)
    return names
