"""Polynomial regressions of growing degree, whose predictions are out of sample."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simstudy.interfaces import FloatArray, IntArray

_FOLDS = 10
_HIGHEST_DEGREE = 6
_MOST_TERMS = 256
#: This fraction is added to a Gram matrix's diagonal, so that redundant terms do no harm.
_RIDGE = 1e-9


def polynomial_bases(x: FloatArray, most_terms: int) -> Iterator[FloatArray]:
    """The monomials of x, `(n, p)`, up to the degree 0, 1, 2 and so on: each is `(n, terms)`.

    It stops where a degree above 1 would have more than `most_terms`.
    """
    n, p = x.shape
    # The square of a column with two values is a line in it.
    has_powers = [len(np.unique(column)) > 2 for column in x.T]
    basis = highest = np.ones((n, 1))
    first_factors = [0]  # For each monomial of the highest degree, the first column to multiply by.
    yield basis
    for degree in range(1, _HIGHEST_DEGREE + 1):
        products = [(term, j) for term, first in enumerate(first_factors) for j in range(first, p)]
        is_too_many = basis.shape[1] + len(products) > min(most_terms, _MOST_TERMS)
        if not products or (degree > 1 and is_too_many):
            return
        terms, factors = np.transpose(products)
        highest = highest[:, terms] * x[:, factors]
        first_factors = [j if has_powers[j] else j + 1 for _, j in products]
        basis = np.hstack([basis, highest])
        yield basis


def held_out_predictions(
    basis: FloatArray, y: FloatArray, rows: IntArray, units: IntArray
) -> FloatArray:
    """The regression of y on the basis among `rows`, predicted for every row, `(n,)`.

    `units` number the rows, or their clusters, from 0. No unit has a part in its own prediction.
    """
    folds = units % _FOLDS
    centre = y[rows].mean()
    by_fold = [rows[folds[rows] == fold] for fold in range(_FOLDS)]
    grams = np.array([basis[held].T @ basis[held] for held in by_fold])
    moments = np.array([basis[held].T @ (y[held] - centre) for held in by_fold])[..., None]
    ridge = _RIDGE * np.diag((basis**2).sum(axis=0) + 1)
    slopes = np.linalg.solve(grams.sum(axis=0) - grams + ridge, moments.sum(axis=0) - moments)
    predictions: FloatArray = centre + (basis @ slopes[..., 0].T)[np.arange(len(y)), folds]
    return predictions
