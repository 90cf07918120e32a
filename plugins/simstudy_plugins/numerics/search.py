"""The closest points to each query, exactly: by a k-d tree, or else by a scan of every pair.

A tree is quick while it can pass over most of the points. In many dimensions it cannot, and a
matrix product is then some ten times as quick.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, IntArray

if TYPE_CHECKING:
    from scipy.spatial import KDTree

#: A scan holds this many distances at a time, which fit in a processor's cache.
_PAIRS_AT_ONCE = 2**17
_LEAST_QUERIES_AT_ONCE = 16
#: The points are dealt into this many groups or more, whose minima bound the distances wanted.
_GROUPS = 128
#: This many points show how crowded a neighbourhood is.
_PROBES = 16
#: A tree is used if fewer than this fraction of the points crowd a point's nearest neighbours.
_MOST_CROWDING = 0.03
#: With no more dimensions or points than these, a tree is always quick.
_FEW_DIMENSIONS = 3
_FEW_POINTS = 500
#: More queries than this are worth putting in order first.
_MANY_QUERIES = 5000


class Closest(NamedTuple):
    """Each query's closest points, from the nearest: two arrays of `(queries, count)`."""

    distances: FloatArray
    positions: IntArray


@attrs.frozen(eq=False, slots=False)
class Search:
    """Searches distinct `points`, `(points, p)`, by Euclidean distance."""

    points: FloatArray

    def closest(self, queries: FloatArray, count: int) -> Closest:
        """The `count` closest to each of `(queries, p)`. There must be that many points."""
        if self._suits_tree:
            return self._descend(queries, count)
        step = max(_PAIRS_AT_ONCE // len(self.points), _LEAST_QUERIES_AT_ONCE)
        parts = [self._scan(queries[i : i + step], count) for i in range(0, len(queries), step)]
        return Closest(*map(np.concatenate, zip(*parts)))

    @cached_property
    def _suits_tree(self) -> bool:
        """Whether few points are within twice the distance of a point's second neighbour.

        That measures the dimensions which the points fill, and those may be far fewer than p.
        """
        size, p = self.points.shape
        if p <= _FEW_DIMENSIONS or size <= _FEW_POINTS:
            return True
        probes = self.points[:: size // _PROBES]
        squares = self._relative_squares(probes) + (probes**2).sum(axis=1)[:, None]
        second_neighbor = np.partition(squares, 2, axis=1)[:, 2:3]
        return bool(np.mean(squares <= 2**2 * second_neighbor) < _MOST_CROWDING)

    @cached_property
    def _tree(self) -> KDTree:
        from scipy.spatial import KDTree

        return KDTree(self.points, balanced_tree=False)

    def _descend(self, queries: FloatArray, count: int) -> Closest:
        """Queries that lie together are asked together, so that their leaves stay in the cache."""
        order = np.arange(len(queries))
        if len(queries) > _MANY_QUERIES:
            order = Search(queries)._tree.indices
        distances, positions = self._tree.query(queries[order], list(range(1, count + 1)))
        distances[order], positions[order] = distances.copy(), positions.copy()
        return Closest(distances, positions)

    @cached_property
    def _expansion(self) -> FloatArray:
        """-2 x above |x|^2 for each point x, `(p + 1, points)`."""
        return np.vstack([-2 * self.points.T, (self.points**2).sum(axis=1)])

    def _relative_squares(self, queries: FloatArray) -> FloatArray:
        """|q - x|^2 - |q|^2 = |x|^2 - 2 q'x for every pair, `(queries, points)`."""
        squares: FloatArray = np.column_stack([queries, np.ones(len(queries))]) @ self._expansion
        return squares

    def _scan(self, queries: FloatArray, count: int) -> Closest:
        """The expansion loses digits, so it only picks candidates, which are then measured."""
        squares = self._relative_squares(queries)
        bound = _upper_bound(squares, count) + self._rounding_error(queries)
        query, point = np.divmod(np.flatnonzero(squares <= bound), len(self.points))

        distances = np.linalg.norm(queries[query] - self.points[point], axis=1)
        order = np.lexsort((distances, query))
        starts = np.searchsorted(query, np.arange(len(queries)))
        chosen = order[starts[:, None] + np.arange(count)]
        return Closest(distances[chosen], point[chosen])

    def _rounding_error(self, queries: FloatArray) -> FloatArray:
        """More than rounding can put between two of a query's squares, `(queries, 1)`."""
        size = (queries**2).sum(axis=1, keepdims=True) + self._largest_square
        error: FloatArray = 8 * len(self._expansion) * np.finfo(float).eps * size
        return error

    @cached_property
    def _largest_square(self) -> float:
        return float(self._expansion[-1].max())


def _upper_bound(values: FloatArray, count: int) -> FloatArray:
    """For each row, a value that `count` of its own are within, and seldom many more: `(rows, 1)`.

    The least values of `count` groups will do, and are much quicker to find than the least of all.
    """
    rows, columns = values.shape
    groups = min(max(_GROUPS, 4 * count), columns)
    minima = values[:, : columns - columns % groups].reshape(rows, -1, groups).min(axis=1)
    return np.partition(minima, count - 1, axis=1)[:, count - 1, None]
