"""A block of design matrices, conditioned so that scale and redundant columns cannot matter."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import Array

#: Above this variance inflation, a design is orthogonalised before it is used.
_INFLATION = 1e4
#: A direction this small beside the largest is redundant, as in R's `lm`.
_REDUNDANT = 1e-7
_SINGULAR = 1e9


def _identity(like: Array) -> Array:
    return np.eye(like.shape[-1])


def _trace(gram: Array) -> Array:
    return np.einsum("rii->r", gram)[:, None, None] / gram.shape[-1]


def inverted(gram: Array, null: Array | None = None) -> Array:
    """The inverse away from the directions that `null` projects on. It never raises."""
    if gram.shape[-1] == 1:
        return 1 / (gram + 1e-200)
    size = _trace(gram) + 1e-200
    padded = gram + size * (
        1e-14 * _identity(gram) if null is None else null + 1e-14 * _identity(gram)
    )
    return np.linalg.inv(padded)


def quadratic(matrix: Array, vector: Array) -> Array:
    return np.vecdot(times(matrix, vector), vector)


def times(matrix: Array, vector: Array) -> Array:
    return np.vecdot(matrix, vector[:, None])


@attrs.frozen(eq=False, slots=False)
class Design:
    """`matrix` is `(replicates, p, n)`. One of length 1 serves any number of weightings.

    For a design made by `of_terms`, it is `transform @ (terms - centre)`, with the intercept
    first and zeros in the rows that `redundant` marks.
    """

    matrix: Array
    gram: Array
    transform: Array = None
    centre: Array = None
    redundant: Array | None = None
    is_finite: Array = True

    @classmethod
    def of_column(cls, column: Array) -> Design:
        return cls(column[:, None], np.vecdot(column, column)[:, None, None])

    @classmethod
    def of_terms(cls, terms: Sequence[Array], shape: tuple[int, ...]) -> Design:
        """Each of `terms` is `(width, replicates, n)`."""
        count, n = shape
        centre = np.concatenate([np.zeros((1, count)), *(x.sum(axis=-1) / n for x in terms)]).T
        matrix = _centred(terms, centre, n)
        if not (is_finite := np.isfinite(centre).all(axis=1)).all():
            matrix[~is_finite, 1:] = centre[~is_finite] = 0
        gram = matrix @ matrix.mT
        sd = np.sqrt(np.einsum("rii->ri", gram) / n)
        scale = 1 / np.where(sd > 1e-13 * np.abs(centre), sd, np.abs(centre) + (centre == 0))
        matrix *= scale[:, :, None]
        gram *= scale[:, :, None] * scale[:, None]
        design = cls(matrix, gram, scale[:, :, None] * _identity(gram), centre, None, is_finite)
        hard = np.flatnonzero(
            ~(n * np.einsum("rii->ri", np.abs(design.inverse)).max(axis=1) < _INFLATION)
        )
        return design._orthogonalised(hard) if len(hard) else design

    def _orthogonalised(self, which: Array) -> Design:
        """Rotate some replicates' centred terms onto their principal axes."""
        terms, n = self.matrix[which, 1:], self.matrix.shape[-1]
        _, found, axes = np.linalg.svd(np.linalg.qr(terms.mT, mode="r") / np.sqrt(n))
        spread = np.zeros(terms.shape[:2])
        spread[:, : found.shape[1]] = found
        redundant = np.zeros(self.gram.shape[:2], dtype=bool)
        redundant[which, 1:] = is_null = spread <= _REDUNDANT * np.maximum(spread[:, :1], 1)
        rotation = axes / np.where(is_null, 1, spread)[:, :, None]
        self.matrix[which, 1:] = np.where(is_null[:, :, None], 0, rotation @ terms)
        self.transform[which, 1:, 1:] = rotation @ self.transform[which, 1:, 1:]
        self.gram[which] = self.matrix[which] @ self.matrix[which].mT
        return attrs.evolve(self, redundant=redundant if redundant.any() else None)

    def at(self, terms: Sequence[Array]) -> tuple[Design, Array]:
        """The design at other values of its terms, and where they leave the span of its own."""
        matrix = self.transform @ _centred(terms, self.centre, self.matrix.shape[-1])
        if self.redundant is None:
            return Design(matrix, self.gram), np.zeros(len(matrix), dtype=bool)
        is_outside = ((np.abs(matrix).max(axis=2) > 1e-5) & self.redundant).any(axis=1)
        return Design(np.where(self.redundant[:, :, None], 0, matrix), self.gram), is_outside

    def coefficient(self, index: int) -> tuple[Array, Array]:
        """The contrast for a term's coefficient (0 is the intercept), and if it is aliased."""
        contrast = self.transform[:, :, index]
        if index == 0:
            contrast = contrast - times(self.transform, self.centre)
        if self.redundant is None:
            return contrast, np.zeros(len(contrast), dtype=bool)
        aliased = np.abs(contrast * self.redundant).max(axis=1) > 1e-6 * np.abs(contrast).max(
            axis=1
        )
        return contrast * ~self.redundant, aliased

    @cached_property
    def null(self) -> Array | None:
        return None if self.redundant is None else self.redundant[:, :, None] * _identity(self.gram)

    @cached_property
    def rank(self) -> Array:
        return self.gram.shape[-1] - (0 if self.redundant is None else self.redundant.sum(axis=1))

    @cached_property
    def inverse(self) -> Array:
        return inverted(self.gram, self.null)

    def inverse_under(self, weights: Array | None) -> tuple[Array, Array | None, Array]:
        """For weighted rows: the inverse Gram matrix, its null space, and where that has grown."""
        if weights is None:
            return self.inverse, self.null, np.zeros(len(self.gram), dtype=bool)
        gram = self.weighted_gram(weights)
        inverse, null = inverted(gram, self.null), self.null
        singular = ~(
            np.einsum("rii->ri", np.abs(inverse)).max(axis=1) * _trace(gram)[:, 0, 0] < _SINGULAR
        )
        if singular.any():
            values, vectors = np.linalg.eigh(gram[singular])
            lost = vectors * (values <= 100 / _SINGULAR * values[:, -1:])[:, None]
            null = np.broadcast_to(0.0 if null is None else null, gram.shape).copy()
            null[singular] = lost @ lost.mT
            inverse = inverted(gram, null)
        return inverse, null, singular

    def is_shared(self, rows: Array) -> bool:
        return len(self.matrix) == 1 < len(rows)

    def linear(self, coefficients: Array) -> Array:
        if self.is_shared(coefficients):
            return coefficients @ self.matrix[0]
        if self.matrix.shape[1] == 1:
            return coefficients * self.matrix[:, 0]
        return (coefficients[:, None] @ self.matrix)[:, 0]

    def cross_product(self, values: Array) -> Array:
        return values @ self.matrix[0].T if self.is_shared(values) else times(self.matrix, values)

    def weighted_gram(self, weights: Array) -> Array:
        _, p, n = self.matrix.shape
        if self.is_shared(weights) and p * p * n < 4_000_000 and p < 4 * len(weights):
            return (weights @ self._products).reshape(-1, p, p)
        if p == 1:
            return times(self.matrix, self.matrix[:, 0] * weights)[:, None]
        return (self.matrix * weights[:, None]) @ self.matrix.mT

    @cached_property
    def _products(self) -> Array:
        rows = self.matrix[0].T
        return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)

    def leverage(self, inverse: Array) -> Array:
        return np.einsum("rpn,rpn->rn", inverse @ self.matrix, self.matrix)

    def take(self, which: Array) -> Design:
        return self if len(self.matrix) == 1 else Design(self.matrix[which], self.gram[which])


def _centred(terms: Sequence[Array], centre: Array, n: int) -> Array:
    matrix = np.empty((*centre.shape, n))
    matrix[:, 0], start = 1, 1
    for term in terms:
        rows = slice(start, start := start + len(term))
        np.subtract(term.transpose(1, 0, 2), centre[:, rows, None], out=matrix[:, rows])
    return matrix
