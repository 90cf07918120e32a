"""A working regression of the treatment or the outcome, and score tests of terms that it lacks."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.confounding.fluctuation import linked_mean, solve_shifts
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.numerics import Family, inverse_link, variance_function

#: A term is in the model's span if less than this fraction of its sum of squares lies outside it.
_LEAST_NEW_FRACTION = 1e-4
#: Directions of the design with a singular value under this fraction of the largest are rounding.
_RANK_TOLERANCE = 1e-6
#: Residuals with a smaller mean square are rounding, since a number is standardised.
_LEAST_DISPERSION = 1e-6
_TINY = 1e-20
#: Terms are worked on in groups of about this many numbers, which stay in the processor's cache.
_NUMBERS_AT_ONCE = 2**19
#: A group is a multiple of this many terms, so that a matrix product rounds as it would for all.
_LEAST_TERMS_AT_ONCE = 8


@attrs.frozen(eq=False)
class Regression:
    """A linear or logistic regression at its fit, as weighted least squares.

    Attributes:
        coefficients: `(terms,)`.
        root_weights: The square roots of the working weights, 0 where the response is missing.
        residuals: Pearson's, `(n,)`.
        basis: Orthonormal rows that span the weighted design, `(rank, n)`.
    """

    coefficients: FloatArray
    root_weights: Float32Array
    residuals: Float32Array
    basis: Float32Array

    @classmethod
    def fit(cls, design: FloatArray, response: FloatArray) -> Regression:
        """Regress a response on a design of `(terms, n)`: by the logit if it is all 0 or 1."""
        is_seen = ~np.isnan(response)
        family: Family = "logistic"
        if not np.isin(response[is_seen], (0, 1)).all():
            family = "linear"
            response = (response - np.nanmean(response)) / (np.nanstd(response) or 1)
        coefficients = solve_shifts(design, response, linked_mean(family))
        mean = inverse_link(family, coefficients @ design)
        root_weights = np.sqrt(variance_function(family, mean) + _TINY) * is_seen
        residuals = np.divide(response - mean, root_weights, np.zeros_like(mean), where=is_seen)

        weighted = design * root_weights
        squares, vectors = np.linalg.eigh(weighted @ weighted.T)
        is_kept = squares > _RANK_TOLERANCE**2 * squares[-1]
        basis = (vectors[:, is_kept] / np.sqrt(squares[is_kept])).T @ weighted
        # The ridge leaves a little of the residuals in the design's span.
        residuals -= basis @ residuals @ basis
        return cls(coefficients, *(x.astype(np.float32) for x in (root_weights, residuals, basis)))

    def rough_statistics(self, left: Float32Array, right: Float32Array) -> Float32Array:
        """Score statistics of all products of two sets of terms, `(left, right)`, to screen them.

        A product's variance is taken beyond its left factor only, so they are mostly too small.
        """
        weighted = left * self.root_weights
        scores = (weighted * self.residuals) @ right.T
        squares = np.square(weighted, out=weighted)
        totals = squares @ (right**2).T
        along_left = (squares @ right.T) ** 2 / (squares.sum(axis=1, keepdims=True) + _TINY)
        variances = np.maximum(totals - along_left, _LEAST_NEW_FRACTION * totals)
        dispersion = max(np.mean(self.residuals**2), _LEAST_DISPERSION)
        statistics: Float32Array = scores**2 / (dispersion * variances + _TINY)
        return statistics


class ScoreTests:
    """Tests of adding each of some terms, `(terms, n)`, to a regression that then takes some in."""

    def __init__(self, regression: Regression, terms: Float32Array) -> None:
        parts, basis = terms * regression.root_weights, regression.basis
        self._groups = _groups(*terms.shape)
        sums_of_squares = np.concatenate([(parts[some] ** 2).sum(axis=1) for some in self._groups])
        self._least_squares = _LEAST_NEW_FRACTION * sums_of_squares
        parts -= parts @ basis.T @ basis
        self._new_parts = parts
        self._statistics: FloatArray | None = None
        self._residuals = regression.residuals
        self._rows = np.count_nonzero(regression.root_weights)

    def statistics(self) -> FloatArray:
        """Each term's chi-squared on one degree of freedom.

        The variance is the larger of the model's and the sandwich's, so that neither an outlier
        nor a few rows of a rare response can make a term look real.
        """
        if self._statistics is None:
            by_group = [self._chi_squareds(some) for some in self._groups]
            self._statistics = np.concatenate(by_group)
        return self._statistics.copy()

    def _chi_squareds(self, some: slice) -> FloatArray:
        squares = self._new_parts[some] ** 2
        sums_of_squares = squares.sum(axis=1)
        squared_residuals = self._residuals**2
        dispersion = max(squared_residuals.sum() / self._rows, _LEAST_DISPERSION)
        variances = np.maximum(dispersion * sums_of_squares, squares @ squared_residuals)
        statistics = (self._new_parts[some] @ self._residuals) ** 2 / (variances + _TINY)
        return np.where(sums_of_squares > self._least_squares[some], statistics, 0).astype(float)

    def include(self, index: int) -> None:
        """Take a term into the regression, by a step of Gram and Schmidt."""
        new_part = self._new_parts[index]
        sum_of_squares = new_part @ new_part
        if sum_of_squares <= self._least_squares[index]:
            return
        direction = new_part / np.sqrt(sum_of_squares)
        self._residuals = self._residuals - (direction @ self._residuals) * direction
        for some in self._groups:
            self._new_parts[some] -= np.outer(self._new_parts[some] @ direction, direction)
        self._statistics = None


def _groups(terms: int, n: int) -> list[slice]:
    """Runs of the terms. The last takes any that are left over."""
    step = _LEAST_TERMS_AT_ONCE * max(_NUMBERS_AT_ONCE // (_LEAST_TERMS_AT_ONCE * n), 1)
    starts = range(0, max(terms - step, 0) + 1, step)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], terms])]
