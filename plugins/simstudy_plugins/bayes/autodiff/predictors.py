"""Taking work out of the rows, by algebra that holds for any density.

Whatever is linear in the data, such as `a + tau * z[G] + dot(X, b)`, is a predictor X c. Its
coefficients c may be any functions of the point, and one matrix product computes it. A sum over
rows then passes through sums and common factors, and some sums need only the data's:

    sum X c         = (sum X) c
    sum (X c)^2     = sum (R c)^2       for X = Q R, where R has as few rows as X has columns
    sum x log(c)    = (sum x) log(c)
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.bayes.autodiff import kernels
from simstudy_plugins.bayes.autodiff.symbols import (
    Symbol,
    Value,
    add,
    apply,
    concatenate,
    in_order,
    length_of,
    multiply,
    record,
    rows_of,
    sum_elements,
    sum_rows,
)

#: With more groups than this, their indicators cost more than looking up each row's.
_MOST_INDICATORS = 64
_ONE = np.ones((1, 1, 1))


class _Term(NamedTuple):
    """A coefficient and its column of data, or a vector of each. Only the columns have rows."""

    coefficient: Value
    columns: FloatArray


_Predictor = list[_Term]


def simplified(density: Value) -> Value:
    """The same function, with as little as possible left to do for each row."""
    # A predictor stays a list of terms until something else uses it, so only whole ones are built.
    forms: dict[Symbol, Value | _Predictor] = {}

    def form_of(value: Value) -> Value | _Predictor:
        return forms[value] if isinstance(value, Symbol) else value

    @cache
    def built(symbol: Symbol) -> Value:
        form = forms[symbol]
        return _predicted(form) if isinstance(form, list) else form

    for symbol in in_order([density]):
        if predictor := _as_predictor(symbol, [form_of(x) for x in symbol.operands]):
            forms[symbol] = predictor
            continue
        operands = tuple(built(x) if isinstance(x, Symbol) else x for x in symbol.operands)
        if symbol.operation is kernels.sum_rows:
            forms[symbol] = _total(operands[0], rows_of(symbol.operands[0]))
        else:
            forms[symbol] = attrs.evolve(symbol, operands=operands) if operands else symbol
    return built(density) if isinstance(density, Symbol) else density


def _as_predictor(symbol: Symbol, operands: list[Value | _Predictor]) -> _Predictor | None:
    """The symbol's terms, if it is linear in the data. `operands` are in their new form."""
    if symbol.rows == 1 or symbol.length is not None:
        return None
    match symbol.operation, operands:
        case np.add, [x, y]:
            return _joined(_terms(x), _terms(y))
        case np.subtract, [x, y]:
            return _joined(_terms(x), _scaled(y, np.array(-1.0)))
        case np.multiply, [x, y]:
            return _scaled(y, x) or _scaled(x, y)
        case np.divide, [x, Symbol(rows=1) as y]:
            return _scaled(x, 1 / y)
        case kernels.sum_elements, [Symbol(operation=np.multiply, operands=(x, y))]:
            return _inner_product(x, y) or _inner_product(y, x)
        case kernels.gather, [Symbol() as vector, np.ndarray() as index]:
            if len(vector) <= _MOST_INDICATORS:
                is_in_group = index == np.arange(len(vector)).reshape(-1, 1, 1, 1)
                return [_Term(vector, is_in_group.astype(float))]
    return None


def _terms(x: Value | _Predictor) -> _Predictor | None:
    """Data are a term with the coefficient 1, and a value without rows is one with the column 1."""
    if isinstance(x, list):
        return x
    if not isinstance(x, Symbol):
        return [_Term(_ONE, x * _ONE)]
    return [_Term(x, _ONE)] if x.rows == 1 else None


def _joined(first: _Predictor | None, second: _Predictor | None) -> _Predictor | None:
    return first + second if first and second else None


def _scaled(x: Value | _Predictor, factor: Value | _Predictor) -> _Predictor | None:
    """x times data, which scale its columns, or a value without rows, which scales the rest."""
    terms = _terms(x)
    if terms and isinstance(factor, np.ndarray):
        return [_Term(coefficient, columns * factor) for coefficient, columns in terms]
    if terms and isinstance(factor, Symbol) and factor.rows == 1:
        coefficients, columns = _merged(terms)
        return [_Term(coefficients * factor, columns)]
    return None


def _inner_product(columns: Value, coefficients: Value) -> _Predictor | None:
    if isinstance(columns, Symbol) or rows_of(coefficients) > 1:
        return None
    if length_of(columns) != length_of(coefficients):
        return None
    return [_Term(coefficients, columns)]


def _merged(terms: _Predictor) -> _Term:
    """One term, with a vector of the coefficients and one of the columns."""
    if len(terms) == 1:
        return terms[0]
    columns = concatenate([term.columns for term in terms])
    assert isinstance(columns, np.ndarray)
    return _Term(concatenate([term.coefficient for term in terms]), columns)


def _predicted(terms: _Predictor) -> Value:
    coefficients, columns = _merged(terms)
    if length_of(columns) is None:
        return multiply(columns, coefficients)
    design = columns[:, :, 0].transpose(1, 0, 2)
    return record(kernels.predict, [coefficients, design], None, rows_of(columns))


def _total(summand: Value, rows: int) -> Value:
    """The sum over so many rows."""
    if rows_of(summand) == 1:
        return multiply(float(rows), summand)
    if not isinstance(summand, Symbol):
        return sum_rows(summand)
    match summand.operation, summand.operands:
        case np.add, (x, y):
            return add(_total(x, rows), _total(y, rows))
        case np.subtract, (x, y):
            return _total(x, rows) - _total(y, rows)
        case np.multiply, (x, y) if rows_of(x) == 1:
            return multiply(x, _total(y, rows))
        case np.multiply | np.divide as operation, (x, y) if rows_of(y) == 1:
            return apply(operation, _total(x, rows), y)
        case kernels.x_log_y, (np.ndarray() as x, y) if rows_of(y) == 1:
            return apply(kernels.x_log_y, sum_rows(x), y)
        case kernels.softplus, (x,):
            return record(kernels.sum_softplus, [x], summand.length, 1)
        case kernels.predict, (coefficients, np.ndarray() as design):
            column_sums = design.sum(axis=2).T[:, :, None, None]
            return sum_elements(multiply(column_sums, coefficients))
        case np.square, (Symbol(operation=kernels.predict) as predictor,):
            return sum_rows(_with_fewest_rows(predictor) ** 2)
    return sum_rows(summand)


def _with_fewest_rows(predictor: Symbol) -> Value:
    """R c in place of X c, which has the same sum of squares. X'X would lose half of the digits."""
    coefficients, design = predictor.operands
    assert isinstance(design, np.ndarray)
    if predictor.rows <= len(coefficients):
        return predictor
    triangle = np.asarray(np.linalg.qr(design.mT, mode="r"))
    return record(kernels.predict, [coefficients, triangle.mT], None, len(coefficients))
