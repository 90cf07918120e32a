"""A regression's terms: columns, or expressions of them, in which a category is its indicators."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.expressions import Categories, Chain, Expression, Name, Node, batch_scope
from simstudy.interfaces import (
    Batch,
    BoolArray,
    FloatArray,
    InputError,
    Schema,
    cached_on_batch,
    under,
)
from simstudy_plugins.numerics.category_design import AnyDesign, CategoryDesign
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.levels import Levels

#: A column's name, or an expression of columns such as `Expression("W1 * W2")`.
Term = str | Expression
#: The product of two terms.
Interaction = tuple[Term, Term]

#: A category with this many levels is quicker as codes than as indicators.
_MANY_LEVELS = 15
#: Resamples share one data set's indicators, which are therefore quicker for longer.
_MANY_LEVELS_IN_RESAMPLES = 30


def design_of(terms: Sequence[Term | Interaction], batch: Batch) -> Design:
    """The design with an intercept and these terms, for `fit_glm`.

        design = design_of(["A", "W", Expression("W**2"), ("A", "W")], batch)

    A term is a column's name, an `Expression`, or a pair of those for their product. A number
    gives the design one column, a vector one for each element, and a category one for each label
    but the first; `term_names` lists them. The design's `matrix` is `(replicates, p, n)`.
    A treatment of two numbers is 0 and 1 by its name, and keeps its own values in an expression.

    It is built once a block, for every estimator that asks, so leave its arrays unchanged.
    """
    return _design(batch, tuple(terms))


@cached_on_batch
def _design(batch: Batch, terms: tuple[Term | Interaction, ...]) -> Design:
    values = term_values(terms, batch)
    return Design.of_terms(
        values, batch.shape, _all_names(terms, values, batch.schema), batch.present
    )


def coded_design_of(terms: Sequence[Term | Interaction], batch: Batch) -> AnyDesign:
    """As `design_of`, but the largest category among the terms is held as codes, if it is large.

    The fit is the same, and takes far less time and memory. But such a design has no `matrix`.
    """
    category = _largest_category(terms, batch.schema)
    many = _MANY_LEVELS if batch.weights is None else _MANY_LEVELS_IN_RESAMPLES
    if category is None or len(batch.schema.columns[category.name].labels) < many:
        return design_of(terms, batch)
    return _category_design(batch, category)


def design_to_extrapolate(
    terms: Sequence[Term | Interaction], batch: Batch, weights: FloatArray | None
) -> AnyDesign:
    """`coded_design_of`, for a fit with these weights that predicts every row, come what may.

    Where the weights leave predictions unidentified, they are those of the least standardised
    coefficients. Only a design of indicators gives them.
    """
    design = coded_design_of(terms, batch)
    if isinstance(design, Design) or weights is None:
        return design
    _, _, is_singular = design.inverse_under(np.nan_to_num(weights, posinf=0))
    return design_of(terms, batch) if is_singular.any() else design


def design_at(
    design: AnyDesign, terms: Sequence[Term | Interaction], batch: Batch
) -> tuple[AnyDesign, BoolArray]:
    """`Design.at`, for a design of these terms, at their values in another batch."""
    if isinstance(design, Design):
        return design.at(term_values(terms, batch))
    category = _largest_category(terms, batch.schema)
    assert category is not None
    others = term_values(category.before + category.after, batch)
    return design.at(others, _levels(batch, category.name))


class _CategoryAmongTerms(NamedTuple):
    """A category that is a term by itself, and the terms on each side of it."""

    before: tuple[Term | Interaction, ...]
    name: str
    after: tuple[Term | Interaction, ...]


def _largest_category(
    terms: Sequence[Term | Interaction], schema: Schema
) -> _CategoryAmongTerms | None:
    """The one with the most levels, other than the treatment, if there is any."""
    largest, most_levels = None, 0
    for index, term in enumerate(terms):
        name = _bare_column(term)
        if name is None or name not in schema.columns or name == schema.roles.get("treatment"):
            continue
        column = schema.columns[name]
        if column.kind == "category" and column.width is None and len(column.labels) > most_levels:
            largest = _CategoryAmongTerms(tuple(terms[:index]), name, tuple(terms[index + 1 :]))
            most_levels = len(column.labels)
    return largest


def _bare_column(term: Term | Interaction) -> str | None:
    """The name of which a term consists, if it is no more than that."""
    if isinstance(term, Expression) and isinstance(term.tree, Name):
        return term.tree.name
    return term if isinstance(term, str) else None


@cached_on_batch
def _category_design(batch: Batch, category: _CategoryAmongTerms) -> CategoryDesign:
    schema = batch.schema
    before, after = term_values(category.before, batch), term_values(category.after, batch)
    names = _all_names(category.before, before, schema)
    position = 1 + len(names)
    names += schema.terms([category.name]) + _all_names(category.after, after, schema)
    levels = _levels(batch, category.name)
    return CategoryDesign.of_terms(before + after, levels, position, names, batch.present)


def _levels(batch: Batch, name: str) -> Levels:
    return Levels.of_column(batch[name], len(batch.schema.columns[name].labels), batch.present)


def _all_names(
    terms: Sequence[Term | Interaction], values: Sequence[FloatArray], schema: Schema
) -> list[str]:
    """The name of each column that the terms give a design."""
    names: list[str] = []
    for term, term_value in zip(terms, values):
        if isinstance(term, tuple):
            names += map("*".join, itertools.product(*term_names(term, schema)))
        else:
            names += _names(term, len(term_value), schema)
    return names


def term_values(terms: Sequence[Term | Interaction], batch: Batch) -> list[FloatArray]:
    """Each term's values, `(width, replicates, n)`, neither centred nor scaled.

    A product of vectors or categories holds every combination of their elements.
    """
    return [_values(term, batch) for term in terms]


def term_names(terms: Sequence[Term], schema: Schema) -> list[list[str]]:
    """For each term, the names of the columns that it gives a design, in their order."""
    row = _row_of_zeros(schema)
    return [_names(term, len(_values(term, row)), schema) for term in terms]


def columns_of(
    terms: Sequence[Term], schema: Schema, barred: Collection[str] = ()
) -> tuple[str, ...]:
    """The columns of the data that the terms read, each named once.

    Raises:
        InputError: If a term cannot be computed, is a sum of columns outside brackets, or reads
            one of the columns in `barred`.
    """
    names: list[str] = []
    for index, term in enumerate(terms):
        with under("terms", index):
            read = (term,) if isinstance(term, str) else term.reads(schema.columns)
            _refuse_barred(read, barred, schema)
            if isinstance(term, Expression):
                _refuse_sum(term, schema)
                # So that a fault in the expression shows now, and not in every fit.
                _values(term, _row_of_zeros(schema))
            names += read
    return tuple(dict.fromkeys(names))


def _refuse_sum(term: Expression, schema: Schema) -> None:
    """In R, `W1 + W2` is two terms. As an expression it is one, which is seldom what is meant."""
    parts = [summand.text for summand in term.summands if summand.reads(schema.columns)]
    if len(parts) > 1:
        raise InputError(
            f'"{term.text}" would be one term; write [{", ".join(parts)}] for a term each, '
            f"or ({term.text}) if the sum is meant"
        )


def numeric_treatment(schema: Schema) -> tuple[float, float] | None:
    """The control and treated values of a treatment that is two numbers other than 0 and 1."""
    if "treatment" not in schema.roles:
        return None
    name = schema.role("treatment")
    labels = schema.columns[name].labels
    if len(labels) != 2:
        return None
    control, treated = Categories(name, np.array([0.0, 1.0]), labels).numbers().tolist()
    return None if (control, treated) == (0, 1) else (control, treated)


def number_values(expression: Expression, batch: Batch) -> FloatArray:
    """An expression's values, `(width, replicates, n)`, in which a category is its value."""
    return _factor_values(expression, expression.tree, batch)


def number_width(expression: Expression, schema: Schema) -> int:
    """The width of its `number_values`. It raises `InputError` if they cannot be computed."""
    expression.reads(schema.columns)
    return len(number_values(expression, _row_of_zeros(schema)))


def _refuse_barred(names: Sequence[str], barred: Collection[str], schema: Schema) -> None:
    for name in names:
        if name not in barred:
            continue
        message = f'these terms cannot use "{name}"'
        # Where the treatment alone is barred it is the response, and pooling would not help.
        if name == schema.roles.get("treatment") and len(barred) > 1:
            message += ' unless "pooled: true"'
        raise InputError(message)


def _row_of_zeros(schema: Schema) -> Batch:
    """A block of one row, on which a term shows its width."""
    columns = {}
    for name, column in schema.columns.items():
        shape = (column.width, 1, 1) if column.width else (1, 1)
        columns[name] = np.zeros(shape)
    return Batch(schema, columns)


def _factors(term: Expression, schema: Schema) -> list[Node | str]:
    """The factors of a product, with each bare column as its name. Any other term is one factor."""
    tree = term.tree
    is_product = isinstance(tree, Chain) and set(tree.operators) == {"*"}
    nodes = tree.children if is_product else [tree]
    return [
        node.name if isinstance(node, Name) and node.name in schema.columns else node
        for node in nodes
    ]


def _values(term: Term | Interaction, batch: Batch) -> FloatArray:
    if isinstance(term, str):
        return batch.terms(term)
    if isinstance(term, tuple):
        factors = [_values(factor, batch) for factor in term]
    else:
        factors = [_factor_values(term, factor, batch) for factor in _factors(term, batch.schema)]
    return functools.reduce(_crossed, factors)


def _factor_values(term: Expression, factor: Node | str, batch: Batch) -> FloatArray:
    """One factor of a term, `(width, replicates, n)`."""
    if isinstance(factor, str):
        if factor != batch.schema.roles.get("treatment") or not numeric_treatment(batch.schema):
            return batch.terms(factor)
        factor = Name(factor)
    values = term.evaluate(batch_scope(batch), factor)
    width = len(values) if values.ndim == 3 else 1
    return np.broadcast_to(values, (width, *batch.shape))


def _crossed(first: FloatArray, second: FloatArray) -> FloatArray:
    """Every product of an element of `first` with one of `second`, `(width, replicates, n)`."""
    return (first[:, None] * second).reshape(-1, *first.shape[1:])


def _names(term: Term, width: int, schema: Schema) -> list[str]:
    if isinstance(term, str):
        return [term] if width == 1 else list(schema.terms([term]))
    if width == 1:
        return [term.text]
    factors = _factors(term, schema)
    columns = [factor for factor in factors if isinstance(factor, str)]
    if len(columns) < len(factors):
        return [f"({term.text})[{index}]" for index in range(width)]
    elements = [schema.terms([column]) for column in columns]
    return ["*".join(combination) for combination in itertools.product(*elements)]
