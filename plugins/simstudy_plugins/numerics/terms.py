"""A regression's terms: columns, or expressions of them, in which a category is its indicators."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from simstudy.expressions import Chain, Expression, Name, Node, batch_scope
from simstudy.interfaces import Array, Batch, InputError, Schema, under
from simstudy_plugins.numerics.design import Design

Term = str | Expression


def columns_of(
    terms: Sequence[Term], schema: Schema, barred: Collection[str] = ()
) -> tuple[str, ...]:
    """The columns that the terms read. Raises if they cannot be computed, or read one `barred`."""
    names: list[str] = []
    for index, term in enumerate(terms):
        with under("terms", index):
            read = (term,) if isinstance(term, str) else term.reads(schema.columns)
            if used := set(read).intersection(barred):
                name = used.pop()
                mend = ' unless "pooled: true"' * (
                    name == schema.roles.get("treatment") and len(barred) > 1
                )
                raise InputError(f'these terms cannot use "{name}"{mend}')
            if not isinstance(term, str):
                _values(term, _one_row(schema))
            names += read
    return tuple(dict.fromkeys(names))


def _one_row(schema: Schema) -> Batch:
    shapes = {k: (*filter(None, [column.width]), 1, 1) for k, column in schema.columns.items()}
    return Batch(schema, {name: np.zeros(shape) for name, shape in shapes.items()})


def _factors(term: Expression, schema: Schema) -> list[Node | str]:
    """The factors of a product, with each bare column as its name."""
    tree = term.tree
    is_product = isinstance(tree, Chain) and set(tree.operators) == {"*"}
    return [
        node.name if isinstance(node, Name) and node.name in schema.columns else node
        for node in (tree.children if is_product else [tree])
    ]


def _values(term: Term | tuple[Term, Term], batch: Batch) -> Array:
    """`(width, replicates, n)`. A product of vectors or categories holds every combination."""
    if isinstance(term, str):
        return batch.terms(term)
    if isinstance(term, tuple):
        return _crossed(_values(term[0], batch), _values(term[1], batch))
    shape, product = batch.shape, None
    for factor in _factors(term, batch.schema):
        if isinstance(factor, str):
            values = batch.terms(factor)
        else:
            values = term.evaluate(batch_scope(batch), factor)
            values = np.broadcast_to(values, (len(values) if values.ndim == 3 else 1, *shape))
        product = values if product is None else _crossed(product, values)
    return product


def _crossed(first: Array, second: Array) -> Array:
    return (first[:, None] * second).reshape(-1, *first.shape[1:])


def term_values(terms: Sequence[Term | tuple[Term, Term]], batch: Batch) -> list[Array]:
    return [_values(term, batch) for term in terms]


def term_names(terms: Sequence[Term], schema: Schema) -> list[list[str]]:
    """For each term, the name of each of its rows in the design."""
    names, row = [], _one_row(schema)
    for term in terms:
        text, width = term if isinstance(term, str) else term.text, len(_values(term, row))
        factors = [term] if isinstance(term, str) else _factors(term, schema)
        if width != 1 and all(isinstance(factor, str) for factor in factors):
            parts = (schema.terms([str(factor)]) for factor in factors)
            names.append(["*".join(each) for each in itertools.product(*parts)])
        else:
            names.append([text] if width == 1 else [f"({text})[{i}]" for i in range(width)])
    return names


def design_of(terms: Sequence[Term | tuple[Term, Term]], batch: Batch) -> Design:
    return batch.shared(
        ("design", repr(terms)), lambda: Design.of_terms(term_values(terms, batch), batch.shape)
    )
