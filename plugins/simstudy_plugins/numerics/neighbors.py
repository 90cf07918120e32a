"""Nearest neighbours among one group of rows, with every tie kept."""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.numerics.search import Search

#: Distances that agree to this share, or to this much, are tied.
_RELATIVE_TIE, _ABSOLUTE_TIE = 1e-9, 1e-12


class Matches(NamedTuple):
    """Pairs of a query's position and one of the points that it is matched to, each `(pairs,)`."""

    query: IntArray
    point: IntArray


class Moments(NamedTuple):
    """For each query: the number of rows that it is matched to, and their mean and variance."""

    size: FloatArray
    mean: FloatArray
    variance: FloatArray


@attrs.frozen
class Neighbors:
    """A group's rows, gathered at their distinct points so that ties cost nothing.

    Attributes:
        rows: The group's rows in the data set, `(size,)`.
        point_of: Each of those rows' point, `(size,)`.
        counts: The number of rows at each point, `(points,)`.
        search: Finds the closest of the points.
    """

    rows: IntArray
    point_of: IntArray
    counts: IntArray
    search: Search

    @classmethod
    def of(cls, x: FloatArray, rows: IntArray) -> Neighbors:
        """From the coordinates of all the rows of a data set, `(n, p)`."""
        own = np.ascontiguousarray(x[rows] + 0.0)  # Adding 0 turns -0.0 into 0.0.
        as_bytes = own.view(f"V{own.strides[0]}").ravel()
        _, first, point_of, counts = np.unique(
            as_bytes, return_index=True, return_inverse=True, return_counts=True
        )
        return cls(rows, point_of, counts, Search(own[first]))

    @property
    def points(self) -> FloatArray:
        """The distinct points, `(points, p)`."""
        return self.search.points

    def nearest(self, queries: FloatArray, wanted: int) -> Matches:
        """For each of `(queries, p)`: the points of its `wanted` nearest rows, and of all ties."""
        pieces, unsettled, searched = [], np.arange(len(queries)), wanted + 1
        while len(unsettled):
            searched = min(searched, len(self.counts))
            distances, points = self.search.closest(queries[unsettled], searched)
            rows_within = self.counts[points].cumsum(axis=1)
            last = (rows_within < wanted).sum(axis=1).clip(max=searched - 1)
            radius = np.take_along_axis(distances, last[:, None], 1)
            is_match = distances <= radius * (1 + _RELATIVE_TIE) + _ABSOLUTE_TIE
            # Where even the farthest point searched is a tie, there may be more beyond it.
            is_settled = ~is_match[:, -1] | (searched == len(self.counts))
            query, rank = np.nonzero(is_match & is_settled[:, None])
            pieces.append((unsettled[query], points[query, rank]))
            unsettled, searched = unsettled[~is_settled], 4 * searched
        return Matches(*map(np.concatenate, zip(*pieces)))

    def moments(self, matches: Matches, values: FloatArray) -> Moments:
        """Those of each query's matches, from a value for each row of the data set, `(n,)`."""
        centre = values[self.rows].mean()
        centred = values[self.rows] - centre

        def total(power: int) -> FloatArray:
            by_point = np.bincount(self.point_of, centred**power)
            return np.bincount(matches.query, by_point[matches.point]).astype(float)

        count = total(0)
        mean = total(1) / count
        return Moments(count, centre + mean, np.maximum(total(2) / count - mean**2, 0))
