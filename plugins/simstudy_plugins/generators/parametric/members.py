"""The rows on which the variables of a cluster's members are computed.

In a data set they are its rows. When a law is integrated, each point is one member of a cluster,
chosen at random. Its fellows are drawn too only if an expression such as `lag(x, 0)` reads them.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from simstudy.interfaces import MOST_PADDING, FloatArray, InputError, IntArray, padded_positions
from simstudy_plugins.numerics.noise import Kind, Noise, PopulationNoise, TooUnequalError

MAX_ROWS = 100_000_000


class Members:
    """One row for each cluster, or for each unit of a law with no clusters.

    Attributes:
        noise: That of the rows.
    """

    def __init__(self, noise: Noise) -> None:
        self.noise = noise

    def spread(self, values: FloatArray) -> FloatArray:
        """From a value for each cluster to one for each row."""
        return values

    def of_units(self, values: FloatArray) -> FloatArray:
        """From a value for each row to one for each unit of the data set, or point of the law."""
        return values


class ClusterRows(Members):
    """Clusters of these `sizes`, `(clusters,)`, laid end to end in each replicate."""

    def __init__(self, generators: list[np.random.Generator], sizes: FloatArray) -> None:
        if not sizes.sum() <= MAX_ROWS:
            raise InputError(f"a data set may have at most {MAX_ROWS:,} rows", "cluster", "size")
        self._sizes: IntArray = sizes.astype(np.intp)
        self._cluster = np.repeat(np.arange(len(sizes)), self._sizes)
        super().__init__(Noise(generators, len(self._cluster)))

    @cached_property
    def _starts(self) -> IntArray:
        return np.cumsum(self._sizes) - self._sizes

    @cached_property
    def position(self) -> FloatArray:
        """Each row's place in its cluster, from 0, `(1, rows)`."""
        place = np.arange(len(self._cluster)) - self._starts[self._cluster]
        return place[None].astype(float)

    def spread(self, values: FloatArray) -> FloatArray:
        """Each cluster's value, repeated for its members."""
        is_common = np.ndim(values) == 0 or values.shape[-1] == 1
        return values if is_common else values[..., self._cluster]

    def within_cluster(self, function: str, arguments: list[FloatArray]) -> FloatArray:
        """The value of `cluster_mean(x)`, `cumsum(x)` or `lag(x, first)` in each row."""
        x = np.broadcast_to(arguments[0], np.broadcast_shapes(arguments[0].shape, self.noise.shape))
        if function == "lag":
            return np.where(self.position == 0, arguments[1], np.roll(x, 1, axis=-1))
        if function == "cumsum":
            return self._cumulative_sums(x)
        has_members = self._sizes > 0
        sizes = self._sizes[has_members]
        means = np.add.reduceat(x, self._starts[has_members], axis=-1) / sizes
        return np.repeat(means, sizes, axis=-1)

    def _cumulative_sums(self, x: FloatArray) -> FloatArray:
        # One running sum over all the rows would carry a cluster's rounding into the next.
        sums = x.copy()
        for place in range(1, self._sizes.max(initial=0)):
            rows = self._starts[self._sizes > place] + place
            sums[..., rows] += sums[..., rows - 1]
        return sums


class UnequalClusters(Members):
    """Clusters of these `sizes`, `(replicates, clusters)`, in a padded block.

    Attributes:
        position: Each row's place in its cluster, from 0, `(replicates, n)`.
    """

    def __init__(self, generators: list[np.random.Generator], sizes: FloatArray) -> None:
        totals = sizes.sum(axis=1)
        if totals.min() == 0 or totals.max() > MOST_PADDING * totals.mean():
            raise TooUnequalError
        self._shape = sizes.shape
        self._end_to_end = ClusterRows(generators[:1], sizes.ravel())  # It draws nothing.
        lengths = totals.astype(np.intp)
        self._rows = padded_positions(np.cumsum(lengths) - lengths, lengths)
        self._cluster = self._end_to_end._cluster[self._rows]
        self.position: FloatArray = self._end_to_end.position[0, self._rows]
        super().__init__(Noise(generators, self._rows.shape[1], lengths))

    def spread(self, values: FloatArray) -> FloatArray:
        """Each cluster's value, repeated for its members."""
        if np.ndim(values) == 0 or values.shape[-1] == 1:
            return values
        by_cluster = np.broadcast_to(values, (*values.shape[:-2], *self._shape))
        return by_cluster.reshape(*values.shape[:-2], -1).take(self._cluster, axis=-1)

    def within_cluster(self, function: str, arguments: list[FloatArray]) -> FloatArray:
        """As for `ClusterRows`, on the replicates' own rows laid end to end."""
        end_to_end = []
        for argument in arguments:
            in_rows = np.broadcast_to(argument, (*argument.shape[:-2], *self.noise.shape))
            end_to_end.append(in_rows[..., ~self.noise.is_padding][..., None, :])
        return self._end_to_end.within_cluster(function, end_to_end)[..., 0, self._rows]


class WholeClusters(ClusterRows):
    """The clusters of all the points of a law, in one row. Each point is at its `position`."""

    def __init__(self, points: PopulationNoise, sizes: FloatArray, position: FloatArray) -> None:
        # A cluster with no members has no weight, but its point still needs a row.
        super().__init__([], np.fmax(sizes, 1).ravel())
        self._shape = points.shape
        self._row_of_point = self._starts.reshape(points.shape) + position.astype(np.intp)
        self.noise = _FellowsNoise(points, self._row_of_point, len(self._cluster))

    def spread(self, values: FloatArray) -> FloatArray:
        """Each point's value, repeated for the members of its cluster."""
        if np.shape(values)[-2:] in ((), (1, 1)):
            return values
        by_point = np.broadcast_to(values, (*values.shape[:-2], *self._shape))
        return by_point.reshape(*values.shape[:-2], 1, -1)[..., self._cluster]

    def of_units(self, values: FloatArray) -> FloatArray:
        """The value of the member that each point is."""
        if np.shape(values)[-2:] in ((), (1, 1)):
            return values
        return values[..., 0, self._row_of_point]


class _FellowsNoise(Noise):
    """The points' own noise in their rows, and plainly random noise for their fellow members."""

    is_population = True

    def __init__(self, points: PopulationNoise, row_of_point: IntArray, rows: int) -> None:
        super().__init__([np.random.default_rng([3, points.seeds.start, *points.shape])], rows)
        self.is_extreme = points.is_extreme
        self._points = points
        self._row_of_point = row_of_point

    def standard(self, kind: Kind, name: Hashable, width: int | None = None) -> FloatArray:
        is_new = name not in self.by_name
        values = super().standard(kind, name, width)
        if is_new:
            values[..., 0, self._row_of_point] = self._points.standard(kind, name, width)
        return values
