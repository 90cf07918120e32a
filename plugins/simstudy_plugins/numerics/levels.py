"""A category's indicators, held as each row's code."""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.clusters import Clusters


@attrs.frozen(eq=False, slots=False)
class Levels:
    """The indicators G of all the levels of a category, for a block of replicates.

    Those of one data set serve any number of weightings of its rows.

    Attributes:
        codes: Each row's level, `(replicates, n)`. A row in no level has the code `count`.
        count: The number of levels, some of which may have no row.
    """

    codes: IntArray
    count: int

    @classmethod
    def of_column(cls, values: FloatArray, count: int, present: FloatArray | None) -> Levels:
        """From a column of a batch. Padding and missing values are in no level."""
        is_in_none = np.isnan(values)
        if present is not None:
            is_in_none |= present == 0
        return cls(np.where(is_in_none, count, values).astype(np.intp), count)

    @cached_property
    def sizes(self) -> FloatArray:
        """The number of rows in each level, `(replicates, levels)`."""
        return self.totals(np.ones(self.codes.shape))

    def totals(self, values: FloatArray) -> FloatArray:
        """G'v, the sums by level: from `(replicates, n)` to `(replicates, levels)`."""
        slots = self._slots(len(values))
        values = np.broadcast_to(values, slots.shape)
        totals = np.bincount(slots.ravel(), values.ravel(), len(slots) * (self.count + 1))
        return totals.reshape(len(slots), -1)[:, :-1].astype(np.float64)

    def column_totals(self, columns: FloatArray) -> FloatArray:
        """The same for q columns: from `(replicates, q, n)` to `(replicates, q, levels)`."""
        return np.stack([self.totals(column) for column in columns.swapaxes(0, 1)], axis=1)

    def cluster_totals(self, values: FloatArray, clusters: Clusters) -> FloatArray:
        """`totals` in each cluster: from `(replicates, n)` to `(clusters, replicates, levels)`."""
        # The last row and column take the padding.
        rows, columns = len(clusters.sizes) + 1, self.count + 1
        table = np.bincount(self._cells(clusters).ravel(), values.ravel(), rows * columns)
        totals = table.reshape(rows, columns)[:-1, :-1].astype(np.float64)
        return totals.reshape(len(self.codes), -1, self.count).swapaxes(0, 1)

    def in_own_cluster(self, clusters: Clusters) -> IntArray:
        """The levels that each row's cluster has, `(replicates, n, most)`, padded with `count`."""
        cluster, level = np.divmod(np.unique(self._cells(clusters)), self.count + 1)
        rank = np.arange(len(cluster)) - np.searchsorted(cluster, cluster)
        table = np.full((cluster[-1] + 1, rank.max() + 1), self.count)
        table[cluster, rank] = level
        return table[clusters.codes]

    def in_each_row(self, values: FloatArray) -> FloatArray:
        """Gb, each level's value in its rows: from `(replicates, levels)` to `(replicates, n)`."""
        slots = self._slots(len(values))
        table = np.zeros((len(slots), self.count + 1))
        table[:, :-1] = values
        return table.take(slots)

    def columns_in_each_row(self, columns: FloatArray) -> FloatArray:
        """The same for q columns: from `(replicates, q, levels)` to `(replicates, q, n)`."""
        return np.stack([self.in_each_row(column) for column in columns.swapaxes(0, 1)], axis=1)

    def take(self, which: BoolArray | IntArray) -> Levels:
        """Those of some of the replicates."""
        return Levels(self.codes[which], self.count)

    def _cells(self, clusters: Clusters) -> IntArray:
        """Each row's place in the table of clusters by levels, `(replicates, n)`."""
        return clusters.codes * (self.count + 1) + self.codes

    def _slots(self, replicates: int) -> IntArray:
        """The codes, numbered on from one replicate to the next, so that one pass does them all."""
        if replicates <= len(self.codes):
            return self._own_slots
        return self.codes + (self.count + 1) * np.arange(replicates)[:, None]

    @cached_property
    def _own_slots(self) -> IntArray:
        return self.codes + (self.count + 1) * np.arange(len(self.codes))[:, None]
