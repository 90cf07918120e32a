"""A regression's terms: columns, or expressions of them, in which a category is its indicators."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence

import numpy as np

from simstudy.expressions import Categories, Chain, Expression, Name, Node, batch_scope
from simstudy.interfaces import Batch, FloatArray, InputError, Schema, cached_on_batch, under
from simstudy_plugins.numerics.design import Design

#: A column's name, or an expression of columns such as `Expression("W1 * W2")`.
Term = str | Expression
#: The product of two terms.
Interaction = tuple[Term, Term]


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
    names: list[str] = []
    for term, term_value in zip(terms, values):
        if isinstance(term, tuple):
            names += map("*".join, itertools.product(*term_names(term, batch.schema)))
        else:
            names += _names(term, len(term_value), batch.schema)
    return Design.of_terms(values, batch.shape, names, batch.present)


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
