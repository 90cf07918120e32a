"""A block of design matrices, conditioned so that scale and redundant columns cannot matter."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.clusters import Clusters
from simstudy_plugins.numerics.matrices import (
    diagonal_of,
    generalised_inverse,
    inverted,
    solved,
    square_root,
    times,
)
from simstudy_plugins.numerics.whitened import WhitenedColumns

#: A term whose standard deviation is this small beside its mean is constant but for rounding.
_CONSTANT = 1e-13
#: Above this variance inflation factor, a design is orthogonalised before it is used.
_MOST_INFLATION = 1e4
#: A direction this small beside the largest is redundant, as in R's `lm`.
_REDUNDANT = 1e-7
#: New rows that go further than this in a redundant direction cannot be predicted.
_OUTSIDE_SPAN = 1e-5
#: A contrast with more than this fraction in a redundant direction is not estimable.
_ALIASED = 1e-6
#: The most numbers in the table of products of columns that resamples share.
_MOST_PRODUCTS = 4_000_000
#: Up to this many columns, with this many rows for each, dot products beat a matrix product.
_NARROW, _ROWS_PER_COLUMN = 12, 16


def single_precision(values: FloatArray) -> FloatArray:
    """A copy in 32-bit floats. It keeps its type's name, since the same code computes with it."""
    return cast(FloatArray, values.astype(np.float32))


@attrs.frozen(eq=False, slots=False)
class Design:
    """The design matrices X of a block of replicates, each with n rows and p columns.

    Make one with `design_of(terms, batch)`, or from arrays with `Design.of_terms`. Column 0 is the
    intercept. The others are the terms, centred, scaled and, if nearly collinear, rotated. So a
    fit's coefficients belong to these columns, and `coefficient` leads back to a term's own:

        design = design_of(["A", "W"], batch)
        fit = fit_glm(design, batch["Y"], "linear")
        contrast, is_aliased = design.coefficient(1)
        slope_of_a = np.vecdot(contrast, fit.coefficients)

    The design of one data set serves any number of weightings of its rows, such as resamples.

    Attributes:
        matrix: X', which is `transform @ (terms - centre)`, `(replicates, p, n)`.
        gram: X'X, `(replicates, p, p)`.
        transform: From the centred terms to the columns, `(replicates, p, p)`.
        centre: The terms' means, after a 0 for the intercept, `(replicates, p)`.
        is_finite: Whether every value of every term is finite, `(replicates,)`.
        redundant: Which columns add nothing to the others, and are set to 0 in `matrix`,
            `(replicates, p)`. None where every replicate has full rank.
        names: The terms' names, one for each column after the intercept, or none at all.
        present: For a padded block, `Batch.present`. Padding is 0 in every column of `matrix`,
            even the intercept, so no sum over rows counts it.
    """

    matrix: FloatArray
    gram: FloatArray
    transform: FloatArray
    centre: FloatArray
    is_finite: BoolArray
    redundant: BoolArray | None = None
    names: tuple[str, ...] = ()
    present: FloatArray | None = None

    @classmethod
    def of_terms(
        cls,
        terms: Sequence[FloatArray],
        shape: tuple[int, ...],
        names: Sequence[str] = (),
        present: FloatArray | None = None,
    ) -> Design:
        """An intercept and `terms`, each `(width, replicates, n)`. `shape` is `(replicates, n)`."""
        return cls.standardised(terms, shape, names, present).conditioned()

    @classmethod
    def standardised(
        cls,
        terms: Sequence[FloatArray],
        shape: tuple[int, ...],
        names: Sequence[str] = (),
        present: FloatArray | None = None,
    ) -> Design:
        """As `of_terms`, with the terms only centred and scaled. It is yet to be `conditioned`."""
        replicates, n = shape
        if present is None:
            sizes = np.full(replicates, float(n))
            means = [term.sum(axis=-1) / n for term in terms]
        else:
            sizes = present.sum(axis=1)
            means = [np.vecdot(term, present) / sizes for term in terms]
        centre = np.concatenate([np.zeros((1, replicates)), *means]).T
        matrix = _centred(terms, centre, n, present)
        is_finite = np.isfinite(centre).all(axis=1)
        if not is_finite.all():
            # Their fits fail, but a NaN would stop the whole block's linear algebra.
            matrix[~is_finite, 1:] = 0
            centre[~is_finite] = 0

        gram = _gram(matrix)
        scale = _reciprocal_scale(centre, sd=np.sqrt(diagonal_of(gram) / sizes[:, None]))
        matrix *= scale[:, :, None]
        gram *= scale[:, :, None] * scale[:, None]
        transform = scale[:, :, None] * np.eye(scale.shape[1])
        return cls(
            matrix, gram, transform, centre, np.asarray(is_finite), None, tuple(names), present
        )

    def with_matrix(self, matrix: FloatArray) -> Design:
        """The design whose X' is `matrix`, `(replicates, p, n)`."""
        return attrs.evolve(self, matrix=matrix, gram=_gram(matrix))

    def conditioned(self) -> Design:
        """The design with any nearly collinear terms rotated. It takes over this one's arrays."""
        inflation = self.sizes * np.abs(diagonal_of(self.inverse)).max(axis=1)
        collinear = np.flatnonzero(~(inflation < _MOST_INFLATION))
        return self._orthogonalised(collinear) if len(collinear) else self

    @classmethod
    def of_columns(cls, columns: Sequence[FloatArray], present: FloatArray | None = None) -> Design:
        """Columns, each `(replicates, n)`, scaled but not centred, and with no intercept."""
        if present is not None:
            columns = [column * present for column in columns]
        replicates, n = columns[0].shape
        norms = np.sqrt(np.stack([np.vecdot(column, column) for column in columns], axis=1))
        scale = 1 / np.where(norms > 0, norms, 1)
        matrix = np.empty((replicates, len(columns), n))
        for j, column in enumerate(columns):
            np.multiply(column, scale[:, j, None], out=matrix[:, j])
        return cls(
            matrix=matrix,
            gram=_gram(matrix),
            transform=scale[:, :, None] * np.eye(len(columns)),
            centre=np.zeros(scale.shape),
            is_finite=np.ones(replicates, dtype=bool),
            present=present,
        )

    @cached_property
    def in_single_precision(self) -> Design:
        """The same design, whose predictors and products are quicker, and good to seven digits."""
        return attrs.evolve(self, matrix=single_precision(self.matrix))

    @cached_property
    def sizes(self) -> FloatArray | int:
        """The number of rows: n, or in a padded block each replicate's own, `(replicates,)`."""
        if self.present is None:
            return int(self.matrix.shape[-1])
        sizes: FloatArray = self.present.sum(axis=1)
        return sizes

    def without_padding(self, weights: FloatArray | None) -> FloatArray | None:
        """The rows' weights, `(replicates, n)`, with 0 for padding. None means ones."""
        if self.present is None:
            return weights
        return self.present if weights is None else weights * self.present

    def _orthogonalised(self, positions: IntArray) -> Design:
        """Rotate some replicates' terms onto their principal axes, overwriting the arrays."""
        terms = self.matrix[positions, 1:]
        sizes = np.broadcast_to(self.sizes, len(self.matrix))[positions]
        triangle = np.linalg.qr(terms.mT, mode="r") / np.sqrt(sizes)[:, None, None]
        _, singular_values, axes = np.linalg.svd(triangle)
        # With fewer rows than terms, the last axes have no singular value.
        sd = np.zeros(terms.shape[:2])
        sd[:, : singular_values.shape[1]] = singular_values
        is_null = sd <= _REDUNDANT * np.maximum(sd[:, :1], 1)
        rotation = axes / np.where(is_null, 1, sd)[:, :, None]

        self.matrix[positions, 1:] = np.where(is_null[:, :, None], 0, rotation @ terms)
        self.transform[positions, 1:, 1:] = rotation @ self.transform[positions, 1:, 1:]
        self.gram[positions] = self.matrix[positions] @ self.matrix[positions].mT
        redundant = np.zeros(self.centre.shape, dtype=bool)
        redundant[positions, 1:] = is_null
        return attrs.evolve(self, redundant=redundant if redundant.any() else None)

    def at(self, terms: Sequence[FloatArray]) -> tuple[Design, BoolArray]:
        """The same columns at other values of the terms, each `(width, replicates, n)`.

        Returns:
            A design to predict at, as in `fit.mean(design)`. It is not one to fit, since `gram`
            remains that of the first rows. And whether the new rows leave the span of those, so
            that their predictions are not identified, `(replicates,)`.
        """
        matrix = self.transform @ _centred(terms, self.centre, self.matrix.shape[-1], self.present)
        is_outside = np.zeros(len(matrix), dtype=bool)
        if self.redundant is not None:
            is_nonzero = np.abs(matrix).max(axis=2) > _OUTSIDE_SPAN
            is_outside = (is_nonzero & self.redundant).any(axis=1)
            matrix[self.redundant] = 0
        return attrs.evolve(self, matrix=matrix), is_outside

    def coefficient(self, index: int) -> tuple[FloatArray, BoolArray]:
        """How to read the coefficient of one term, in its own units. Index 0 is the intercept.

        Returns:
            The contrast c, `(replicates, p)`, such that it is c'b for a fit's coefficients b. And
            whether it is aliased, which means that the other terms determine this one,
            `(replicates,)`.
        """
        contrast = self.transform[:, :, index]
        if index == 0:
            contrast = contrast - times(self.transform, self.centre)
        if self.redundant is None:
            return contrast, np.zeros(len(contrast), dtype=bool)
        return estimable(contrast, self.redundant)

    def term_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """A fit's coefficients as those of the terms less their `centre`, `(replicates, p)`."""
        return times(self.transform.mT, coefficients)

    def term(self, index: int) -> FloatArray:
        """A term less its `centre`, in its own units, `(replicates, n)`. The first has index 1."""
        return self.centred_terms[:, index - 1]

    def term_extremes(self, rows: BoolArray) -> tuple[FloatArray, FloatArray]:
        """The least and greatest of each `term` in some rows, `(n,)`: `(replicates, terms)`."""
        terms = self.centred_terms[:, :, rows]
        return terms.min(axis=2), terms.max(axis=2)

    @cached_property
    def centred_terms(self) -> FloatArray:
        """The terms less their means, in their own units, `(replicates, p - 1, n)`."""
        terms = np.linalg.inv(self.transform[:, 1:, 1:]) @ self.matrix[:, 1:]
        return np.asarray(terms, dtype=np.float64)

    @cached_property
    def null(self) -> FloatArray | None:
        """The projection on the redundant columns, `(replicates, p, p)`, if there are any."""
        if self.redundant is None:
            return None
        return self.redundant[:, :, None] * np.eye(self.redundant.shape[1])

    @cached_property
    def rank(self) -> IntArray:
        """The number of columns that are not redundant, `(replicates,)`."""
        replicates, p = self.centre.shape
        if self.redundant is None:
            return np.full(replicates, p)
        rank: IntArray = p - self.redundant.sum(axis=1)
        return rank

    @cached_property
    def inverse(self) -> FloatArray:
        """The inverse of X'X, `(replicates, p, p)`."""
        return inverted(self.gram, self.null)

    def inverted(self, gram: FloatArray, null: FloatArray | None) -> FloatArray:
        """The inverse of X'WX, where `null` projects on the directions in which that is 0."""
        return inverted(gram, null)

    def solved(self, gram: FloatArray, vector: FloatArray, null: FloatArray | None) -> FloatArray:
        """The solution b of X'WXb = v, `(replicates, p)`, from X'WX itself."""
        return solved(gram, vector, null)

    def inverse_times(self, inverse: FloatArray, vector: FloatArray) -> FloatArray:
        """The solution b of X'WXb = v, `(..., replicates, p)`, from the inverse of X'WX."""
        return times(inverse, vector)

    def gram_times(self, gram: FloatArray, vector: FloatArray) -> FloatArray:
        """X'WXb, for b of shape `(..., replicates, p)`."""
        return times(gram, vector)

    def inverse_under(
        self, weights: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None, BoolArray]:
        """The inverse of X'WX, for weights of shape `(replicates, n)`. None means ones.

        Returns:
            The inverse, `(replicates, p, p)`. The projection on the null space of X'WX, of the
            same shape, or None. And whether the weights have lowered the rank, `(replicates,)`.
        """
        if weights is None:
            return self.inverse, self.null, np.zeros(len(self.gram), dtype=bool)
        return generalised_inverse(self.weighted_gram(weights), self.null)

    def is_shared(self, weightings: FloatArray) -> bool:
        """Whether this is one data set's design, and `weightings` has a row for each of several."""
        return len(self.matrix) == 1 and len(weightings) > 1

    def linear_predictor(self, coefficients: FloatArray) -> FloatArray:
        """The linear predictor Xb: from `(replicates, p)` to a new array, `(replicates, n)`."""
        coefficients = coefficients.astype(self.matrix.dtype, copy=False)
        if self.is_shared(coefficients):
            predictor: FloatArray = coefficients @ self.matrix[0]
            return predictor
        if self.matrix.shape[1] == 1:
            return coefficients * self.matrix[:, 0]
        return (coefficients[:, None] @ self.matrix)[:, 0]

    def cross_product(self, values: FloatArray) -> FloatArray:
        """X'v for each replicate: from `(replicates, n)` to `(replicates, p)`."""
        if self.is_shared(values):
            product: FloatArray = values @ self.matrix[0].T
            return product
        return times(self.matrix, values)

    def cluster_products(self, values: FloatArray, clusters: Clusters) -> FloatArray:
        """X'v in each cluster: from `(replicates, n)` to `(clusters, replicates, p)`."""
        return clusters.column_totals(self.matrix * values[:, None]).swapaxes(0, 1)

    def weighted_gram(self, weights: FloatArray) -> FloatArray:
        """X'WX for each replicate: from weights, `(replicates, n)`, to `(replicates, p, p)`."""
        _, p, n = self.matrix.shape
        # With the table, one matrix product does every weighting. It pays unless they are few.
        if self.is_shared(weights) and p * p * n < _MOST_PRODUCTS and p < 4 * len(weights):
            products, pair = self._column_products
            return (weights @ products.T).take(pair, axis=1)
        return _gram(self.matrix, weights)

    @cached_property
    def _column_products(self) -> tuple[FloatArray, IntArray]:
        """A shared design's products of two columns, `(pairs, n)`, and each one's row, `(p, p)`."""
        x = self.matrix[0]
        first, second = np.nonzero(np.tri(len(x)))
        pair = np.empty((len(x), len(x)), dtype=np.intp)
        pair[first, second] = pair[second, first] = np.arange(len(first))
        return x[first] * x[second], pair

    def leverage(self, inverse: FloatArray) -> FloatArray:
        """x'Mx for each row x, `(replicates, n)`. With the inverse of X'X as M, the hat values."""
        leverage: FloatArray = np.einsum("rpn,rpn->rn", inverse @ self.matrix, self.matrix)
        return leverage

    def whitened(self, inverse: FloatArray, clusters: Clusters) -> WhitenedColumns:
        """X R, where R R' is the inverse of X'WX."""
        root = square_root(inverse)
        return WhitenedColumns(root, self.matrix.mT @ root)

    def take(self, which: BoolArray | IntArray) -> Design:
        """The designs of some replicates. One data set's design serves them all, and stays."""
        if len(self.matrix) == 1:
            return self
        return Design(
            self.matrix[which],
            self.gram[which],
            self.transform[which],
            self.centre[which],
            self.is_finite[which],
            None if self.redundant is None else self.redundant[which],
            self.names,
            None if self.present is None else self.present[which],
        )


def estimable(contrast: FloatArray, redundant: BoolArray) -> tuple[FloatArray, BoolArray]:
    """A contrast, `(replicates, p)`, without its redundant columns, and whether it needs them."""
    redundant_part = np.abs(contrast * redundant).max(axis=1)
    is_aliased = redundant_part > _ALIASED * np.abs(contrast).max(axis=1)
    return contrast * ~redundant, is_aliased


def _gram(matrix: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """X'WX, `(replicates, p, p)`, from X', `(replicates, p, n)`. No weights means ones."""
    replicates, p, n = matrix.shape
    if p > _NARROW or n < _ROWS_PER_COLUMN * p:
        weighted = matrix if weights is None else matrix * weights[:, None]
        return weighted @ matrix.mT
    if weights is not None:
        replicates = max(replicates, len(weights))
    gram = np.empty((replicates, p, p))
    for j in range(p):
        column = matrix[:, j] if weights is None else matrix[:, j] * weights
        gram[:, j, j:] = gram[:, j:, j] = times(matrix[:, j:], column)
    return gram


def _centred(
    terms: Sequence[FloatArray], centre: FloatArray, n: int, present: FloatArray | None
) -> FloatArray:
    """The intercept, and the terms less their `centre`, `(replicates, p, n)`."""
    matrix = np.empty((*centre.shape, n))
    matrix[:, 0] = 1
    start = 1
    for term in terms:
        columns = slice(start, start + len(term))
        np.subtract(term.transpose(1, 0, 2), centre[:, columns, None], out=matrix[:, columns])
        start = columns.stop
    if present is not None:
        matrix *= present[:, None]
    return matrix


def _reciprocal_scale(centre: FloatArray, sd: FloatArray) -> FloatArray:
    """1 / sd. A constant is divided by its size instead, so that its rounding error stays small."""
    size = np.abs(centre)
    varies = sd > _CONSTANT * size
    size[centre == 0] = 1
    return 1 / np.where(varies, sd, size)
