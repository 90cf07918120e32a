"""A design in which a category of many levels is held as codes.

Its columns are X = [Z, G], where G has an indicator for every level, and Z is the intercept and
the other terms less their means within levels. G'WG is diagonal, so

    X'WX = [ A   B ]        A = Z'WZ,  B = Z'WG,  D = G'WG
           [ B'  D ]

is inverted through the Schur complement S = A - M B', where M = B D^-1 holds the levels' weighted
means of Z (Frisch and Waugh, 1933). Time and memory are then linear in the rows and the levels.

With q columns in Z and p in all, X'WX and its inverse are held in arrays `(replicates, q + 1, p)`:

    X'WX:  [ A  B       ]        its inverse:  [ S^-1  M          ]
           [ 0  diag(D) ]                      [ 0     diag(D^-1) ]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.clusters import Clusters
from simstudy_plugins.numerics.design import Design, estimable
from simstudy_plugins.numerics.levels import Levels
from simstudy_plugins.numerics.matrices import (
    generalised_inverse,
    inverted,
    inverted_diagonal,
    is_negligible,
    square_root,
    times,
)
from simstudy_plugins.numerics.whitened import WhitenedColumns, WhitenedLevels


class _Blocks(NamedTuple):
    """X'WX as A, B and D, or its inverse as S^-1, M and D^-1.

    Attributes:
        corner: `(replicates, q, q)`.
        border: `(replicates, q, levels)`.
        diagonal: `(replicates, levels)`.
    """

    corner: FloatArray
    border: FloatArray
    diagonal: FloatArray

    @classmethod
    def of(cls, packed: FloatArray) -> _Blocks:
        q = packed.shape[1] - 1
        return cls(packed[:, :q, :q], packed[:, :q, q:], packed[:, q, q:])

    def packed(self) -> FloatArray:
        replicates, q, levels = self.border.shape
        packed = np.zeros((replicates, q + 1, q + levels))
        for view, block in zip(_Blocks.of(packed), self):
            view[:] = block
        return packed


@attrs.frozen(eq=False, slots=False)
class CategoryDesign:
    """It has the methods by which a `Design` is fitted, and gives the same fit.

    The indicators sum to the intercept, so no solution moves the intercept's coefficient. A level
    whose rows all have a weight of 0 is therefore predicted to be average.

    Attributes:
        within: Z.
        levels: G.
        level_means: Those of the other terms less their `centre`, `(replicates, q, levels)`.
        position: The index of the category's first term, where the intercept has index 0. Its
            terms are the indicators of each level but the first.
        names: The terms' names, in the order of their indices.
    """

    within: Design
    levels: Levels
    level_means: FloatArray
    position: int
    names: tuple[str, ...]

    @classmethod
    def of_terms(
        cls,
        others: Sequence[FloatArray],
        levels: Levels,
        position: int,
        names: Sequence[str],
        present: FloatArray | None = None,
    ) -> CategoryDesign:
        """An intercept, a category, and the `others` terms, each `(width, replicates, n)`."""
        # They are scaled first, so that a term which the levels determine is left as rounding.
        scaled = Design.standardised(others, levels.codes.shape, present=present)
        means = levels.column_totals(scaled.matrix) / np.maximum(levels.sizes, 1)[:, None]
        means[:, 0] = 0
        within = scaled.with_matrix(scaled.matrix - levels.columns_in_each_row(means))
        is_complete = levels.sizes.sum(axis=1) == scaled.sizes
        within = attrs.evolve(within, is_finite=within.is_finite & is_complete)
        level_means = means / scaled.transform.diagonal(axis1=1, axis2=2)[:, :, None]
        return cls(within.conditioned(), levels, level_means, position, tuple(names))

    def at(self, others: Sequence[FloatArray], levels: Levels) -> tuple[CategoryDesign, BoolArray]:
        """As `Design.at`, for other values of the category and of the other terms."""
        means = levels.columns_in_each_row(self.level_means).swapaxes(0, 1)
        within, is_outside = self.within.at([np.concatenate(others) - means[1:]] if others else [])
        has_new_level = (self._is_empty & (levels.sizes > 0)).any(axis=1)
        return attrs.evolve(self, within=within, levels=levels), is_outside | has_new_level

    def take(self, which: BoolArray | IntArray) -> CategoryDesign:
        """The designs of some replicates. One data set's design serves them all, and stays."""
        if len(self.level_means) == 1:
            return self
        return attrs.evolve(
            self,
            within=self.within.take(which),
            levels=self.levels.take(which),
            level_means=self.level_means[which],
        )

    @property
    def in_single_precision(self) -> CategoryDesign:
        """Itself, since sums by level are no quicker with fewer digits."""
        return self

    @property
    def is_finite(self) -> BoolArray:
        """Whether every value of every term is finite, `(replicates,)`."""
        return self.within.is_finite

    @property
    def sizes(self) -> FloatArray | int:
        """The number of rows: n, or in a padded block each replicate's own, `(replicates,)`."""
        return self.within.sizes

    @property
    def null(self) -> FloatArray | None:
        """The projection on the redundant columns of Z, `(replicates, q, q)`, if there are any."""
        return self.within.null

    @cached_property
    def rank(self) -> IntArray:
        """The number of columns that are not redundant, `(replicates,)`."""
        rank: IntArray = np.count_nonzero(~self._redundant, axis=1) - 1
        return rank

    def without_padding(self, weights: FloatArray | None) -> FloatArray | None:
        """The rows' weights, `(replicates, n)`, with 0 for padding. None means ones."""
        return self.within.without_padding(weights)

    def is_shared(self, weightings: FloatArray) -> bool:
        """Whether this is one data set's design, and `weightings` has a row for each of several."""
        return self.within.is_shared(weightings)

    def linear_predictor(self, coefficients: FloatArray) -> FloatArray:
        """The linear predictor Xb: from `(replicates, p)` to a new array, `(replicates, n)`."""
        slopes, effects = self._split(coefficients)
        return self.within.linear_predictor(slopes) + self.levels.in_each_row(effects)

    def cross_product(self, values: FloatArray) -> FloatArray:
        """X'v for each replicate: from `(replicates, n)` to `(replicates, p)`."""
        return np.hstack([self.within.cross_product(values), self.levels.totals(values)])

    def cluster_products(self, values: FloatArray, clusters: Clusters) -> FloatArray:
        """As `Design.cluster_products`."""
        of_columns = self.within.cluster_products(values, clusters)
        return np.concatenate([of_columns, self.levels.cluster_totals(values, clusters)], axis=-1)

    @cached_property
    def gram(self) -> FloatArray:
        """X'X, in its blocks. Within each level, every column of Z but the intercept sums to 0."""
        border = np.zeros(self.level_means.shape)
        border[:, 0] = self.levels.sizes
        return _Blocks(self.within.gram, border, self.levels.sizes).packed()

    def weighted_gram(self, weights: FloatArray) -> FloatArray:
        """X'WX, in its blocks, for weights of shape `(replicates, n)`."""
        border = self.levels.column_totals(self.within.matrix * weights[:, None])
        return _Blocks(self.within.weighted_gram(weights), border, border[:, 0]).packed()

    def gram_times(self, gram: FloatArray, vector: FloatArray) -> FloatArray:
        """X'WXb, for b of shape `(..., replicates, p)`."""
        a, b, d = _Blocks.of(gram)
        slopes, effects = self._split(vector)
        of_columns = times(a, slopes) + times(b, effects)
        return np.concatenate([of_columns, _left_times(slopes, b) + d * effects], axis=-1)

    @cached_property
    def inverse(self) -> FloatArray:
        """The inverse of X'X, in its blocks."""
        return self.inverted(self.gram, self.null)

    def inverted(self, gram: FloatArray, null: FloatArray | None) -> FloatArray:
        """The inverse of X'WX, where `null` projects on the directions in which S is 0."""
        schur, means, reciprocal = _eliminate_levels(gram)
        return _packed_inverse(inverted(schur, null), means, reciprocal)

    def inverse_under(
        self, weights: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None, BoolArray]:
        """As `Design.inverse_under`. The null space is that of S."""
        if weights is None:
            return self.inverse, self.null, np.zeros(len(self.level_means), dtype=bool)
        gram = self.weighted_gram(weights)
        schur, means, reciprocal = _eliminate_levels(gram)
        inverse, null, is_singular = generalised_inverse(schur, self.null)
        has_lost_level = (~self._is_empty & is_negligible(_Blocks.of(gram).diagonal)).any(axis=1)
        return _packed_inverse(inverse, means, reciprocal), null, is_singular | has_lost_level

    def solved(self, gram: FloatArray, vector: FloatArray, null: FloatArray | None) -> FloatArray:
        """The solution b of X'WXb = v, `(replicates, p)`, from X'WX itself."""
        return self.inverse_times(self.inverted(gram, null), vector)

    def inverse_times(self, inverse: FloatArray, vector: FloatArray) -> FloatArray:
        """The solution b of X'WXb = v, `(..., replicates, p)`, from the inverse of X'WX."""
        schur_inverse, means, reciprocal = _Blocks.of(inverse)
        of_columns, of_levels = self._split(vector)
        slopes = times(schur_inverse, of_columns - times(means, of_levels))
        effects = reciprocal * of_levels - _left_times(slopes, means)
        return np.concatenate([slopes, effects], axis=-1)

    def leverage(self, inverse: FloatArray) -> FloatArray:
        """x'(X'WX)^-1 x for each row x, `(replicates, n)`: (z - m)' S^-1 (z - m) + 1 / d."""
        schur_inverse, means, reciprocal = _Blocks.of(inverse)
        deviations = self.within.matrix - self.levels.columns_in_each_row(means)
        leverage: FloatArray = np.einsum("rqn,rqn->rn", schur_inverse @ deviations, deviations)
        return leverage + self.levels.in_each_row(reciprocal)

    def whitened(self, inverse: FloatArray, clusters: Clusters) -> WhitenedLevels:
        """X R, where R R' is the inverse of X'WX."""
        schur_inverse, means, reciprocal = _Blocks.of(inverse)
        deviations = self.within.matrix - self.levels.columns_in_each_row(means)
        root = square_root(schur_inverse)
        others = WhitenedColumns(root, deviations.mT @ root)
        return WhitenedLevels(others, clusters, self.levels, means, np.sqrt(reciprocal))

    def coefficient(self, index: int) -> tuple[FloatArray, BoolArray]:
        """As `Design.coefficient`. A level's is its difference from the first level."""
        level, column = self._locate(index)
        on_levels = np.zeros(self.levels.sizes.shape)
        on_terms = np.zeros(self.within.centre.shape)
        if level is not None:
            on_levels[:, [0, level]] = -1, 1
        else:
            on_terms[:, column] = 1
        if index == 0:
            on_levels[:, 0] = 1
            on_terms -= self.within.centre
        on_terms -= times(self.level_means, on_levels)

        on_columns = times(self.within.transform, on_terms)
        return estimable(np.hstack([on_columns, on_levels]), self._redundant)

    @cached_property
    def centre(self) -> FloatArray:
        """As `Design.centre`, but 0 for the category's terms, `(replicates, p - 1)`."""
        centre = self.within.centre
        return self._in_order(centre, np.zeros((len(centre), self.levels.count - 1)))

    def term_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """As `Design.term_coefficients`. An empty level has the coefficient 0."""
        slopes, effects = self._split(coefficients)
        slopes = self.within.term_coefficients(slopes)
        effects = effects - _left_times(slopes, self.level_means)
        # An empty first level lies where the standardised coefficients of the others are least.
        sizes = self.levels.sizes
        spread = sizes * np.maximum(sizes.sum(axis=1, keepdims=True) - sizes, 1)
        average = np.vecdot(spread, effects) / np.maximum(spread.sum(axis=1), 1)
        first = np.where(self._is_empty[:, 0], average, effects[:, 0])
        slopes[:, 0] += first
        differences = np.where(self._is_empty, 0, effects - first[:, None])
        return self._in_order(slopes, differences[:, 1:])

    def term(self, index: int) -> FloatArray:
        """A term less its `centre`, in its own units, `(replicates, n)`."""
        level, column = self._locate(index)
        if level is not None:
            indicator: FloatArray = (self.levels.codes == level).astype(np.float64)
            return indicator
        return self._other_terms[:, column - 1]

    def term_extremes(self, rows: BoolArray) -> tuple[FloatArray, FloatArray]:
        """As `Design.term_extremes`."""
        others = self._other_terms[:, :, rows]
        counts = self.levels.totals(rows[None].astype(np.float64))[:, 1:]
        intercept = np.ones((len(others), 1))
        least = self._in_order(np.hstack([intercept, others.min(axis=2)]), counts == rows.sum())
        greatest = self._in_order(np.hstack([intercept, others.max(axis=2)]), counts > 0)
        return least[:, 1:], greatest[:, 1:]

    @cached_property
    def _other_terms(self) -> FloatArray:
        """The other terms less their `centre`, `(replicates, q - 1, n)`."""
        return self.within.centred_terms + self.levels.columns_in_each_row(self.level_means)[:, 1:]

    @cached_property
    def _is_empty(self) -> BoolArray:
        """Which levels have no row, `(replicates, levels)`."""
        is_empty: BoolArray = self.levels.sizes == 0
        return is_empty

    @cached_property
    def _redundant(self) -> BoolArray:
        """Which columns are 0 in every row, `(replicates, p)`."""
        redundant = self.within.redundant
        if redundant is None:
            redundant = np.zeros(self.within.centre.shape, dtype=bool)
        return np.hstack([redundant, self._is_empty])

    def _split(self, vector: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The parts of a vector, `(..., replicates, p)`, that belong to Z and to G."""
        return vector[..., : -self.levels.count], vector[..., -self.levels.count :]

    def _locate(self, index: int) -> tuple[int | None, int]:
        """The level that a term indicates, or else None and its index among the other terms."""
        level = index - self.position + 1
        if level < 1:
            return None, index
        if level < self.levels.count:
            return level, 0
        return None, index - (self.levels.count - 1)

    def _in_order(self, of_others: FloatArray, of_levels: FloatArray | BoolArray) -> FloatArray:
        """Values for the intercept and other terms, and for the category's, by the terms' index."""
        before, after = of_others[:, : self.position], of_others[:, self.position :]
        return np.hstack([before, of_levels, after])


#: A design of either kind. Its `gram` and inverses have a form that only its own methods know.
AnyDesign = Design | CategoryDesign


def _left_times(vector: FloatArray, matrix: FloatArray) -> FloatArray:
    """v'M, `(..., replicates, levels)`, for M of shape `(replicates, q, levels)`."""
    return (vector[..., None, :] @ matrix)[..., 0, :]


def _eliminate_levels(gram: FloatArray) -> _Blocks:
    """S, M and D^-1, from X'WX."""
    a, b, d = _Blocks.of(gram)
    reciprocal = inverted_diagonal(d)
    means = b * reciprocal[:, None]
    schur = a - means @ b.mT
    # The levels leave nothing of the intercept. Its entry is the scale that S is judged by.
    schur[:, 0] = schur[:, :, 0] = 0
    schur[:, 0, 0] = a[:, 0, 0]
    return _Blocks(schur, means, reciprocal)


def _packed_inverse(
    schur_inverse: FloatArray, means: FloatArray, reciprocal: FloatArray
) -> FloatArray:
    inverse = _Blocks(schur_inverse, means, reciprocal).packed()
    inverse[:, 0, 0] = 0  # So that no solution moves the intercept.
    return inverse
