"""The clusters of a block: their totals, and the degrees of freedom that they leave."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import Batch, BoolArray, FloatArray, IntArray, cached_on_batch

#: Clusters are stacked with others up to this many times their size, to be worked on together.
_SIZE_RATIO = 3
#: A sum this many times smaller than its terms has lost too many digits.
_MOST_CANCELLATION = 1e4


@attrs.frozen(eq=False, slots=False)
class Clusters:
    """The clusters of a block. G is the most that any of its replicates has.

    Attributes:
        codes: Each row's cluster, `(replicates, n)`. Those of replicate r are numbered from r G.
            Padding has the code after the last, and is in no cluster.
        counts: The number of clusters in each replicate, `(replicates,)`.
    """

    codes: IntArray
    counts: IntArray

    @cached_property
    def sizes(self) -> IntArray:
        """The number of rows that have each code, `(replicates * G,)`."""
        slots = len(self.counts) * self.counts.max()
        return np.bincount(self.codes.ravel(), minlength=slots)[:slots]

    @cached_property
    def size_table(self) -> FloatArray:
        """The same by replicate, `(replicates, G)`. A cluster that a replicate lacks has 0."""
        return self.sizes.reshape(len(self.counts), -1).astype(float)

    def totals(self, values: FloatArray) -> FloatArray:
        """Sums by cluster: from `(replicates, n)` to `(replicates, G)`, padded with zeros."""
        slots = len(self.sizes)
        totals = np.bincount(self.codes.ravel(), values.ravel(), minlength=slots)[:slots]
        return totals.reshape(len(self.counts), -1).astype(float)

    def in_each_row(self, values: FloatArray) -> FloatArray:
        """Each cluster's value in its rows, and 0 in padding: from `(replicates, G)`."""
        in_rows: FloatArray = np.append(values, 0.0).take(self.codes)
        return in_rows

    def column_totals(self, columns: FloatArray) -> FloatArray:
        """The same for several columns: from `(replicates, p, n)` to `(replicates, G, p)`."""
        return np.stack([self.totals(column) for column in columns.swapaxes(0, 1)], axis=-1)

    def columns_in_each_row(self, columns: FloatArray) -> FloatArray:
        """`in_each_row` for several columns: from `(replicates, G, p)` to `(replicates, p, n)`."""
        return np.stack([self.in_each_row(x) for x in columns.transpose(2, 0, 1)], axis=1)

    def take(self, which: BoolArray) -> Clusters:
        """The clusters of some of the replicates."""
        codes = self.codes[which]
        return _numbered(codes % self.counts.max(), is_padding=codes == len(self.sizes))

    def stacks(self) -> Iterator[IntArray]:
        """The rows of clusters of similar size, `(clusters, rows)`, as positions in the flat block.

        A cluster is padded with -1, to a length that depends on its own size alone.
        """
        by_cluster = np.append(np.argsort(self.codes.ravel(), kind="stable"), -1)
        starts = np.cumsum(self.sizes) - self.sizes
        shorter, length = 0, _SIZE_RATIO
        while shorter < self.sizes.max():
            members = np.flatnonzero((shorter < self.sizes) & (self.sizes <= length))
            if len(members):
                within = np.arange(length)
                is_row = within < self.sizes[members, None]
                yield by_cluster[np.where(is_row, starts[members, None] + within, -1)]
            shorter, length = length, length * _SIZE_RATIO


@cached_on_batch
def clusters_of(batch: Batch) -> Clusters:
    """The clusters of a block whose data have a cluster column."""
    is_padding = None if batch.present is None else batch.present == 0
    return _numbered(_ranks(batch.role("cluster")), is_padding)


def _numbered(ranks: IntArray, is_padding: BoolArray | None) -> Clusters:
    """From each row's cluster within its replicate, counted from 0, `(replicates, n)`."""
    counts = ranks.max(axis=1) + 1
    codes = ranks + counts.max() * np.arange(len(ranks))[:, None]
    if is_padding is not None:
        codes[is_padding] = counts.max() * len(ranks)
    return Clusters(codes, counts)


def _ranks(ids: FloatArray) -> IntArray:
    """Each id's position among the distinct ones of its replicate, `(replicates, n)`."""
    steps = np.diff(ids, axis=1, prepend=ids[:, :1])
    if (steps >= 0).all():
        return np.cumsum(steps > 0, axis=1)
    return np.array([np.unique(row, return_inverse=True)[1] for row in ids])


def cluster_sizes(batch: Batch) -> IntArray:
    """The size of each row's cluster, `(replicates, n)`. For padding it is 1."""
    clusters = clusters_of(batch)
    sizes: IntArray = np.append(clusters.sizes, 1).take(clusters.codes)
    return sizes


def satterthwaite_df(diagonal: FloatArray, left: FloatArray, right: FloatArray) -> FloatArray:
    """The degrees of freedom of a sum of squares of the clusters' totals, `(replicates,)`.

    With P the totals' covariance they are tr(P)^2 / tr(P^2) (Bell and McCaffrey, 2002), which is
    at least 1. P = diag(diagonal) - left right' is not formed, since it is G by G.

    Args:
        diagonal: `(replicates, G)`.
        left, right: `(replicates, G, k)`.
    """
    trace = (diagonal - np.vecdot(left, right)).sum(axis=1)
    trace_of_square = _trace_of_square(diagonal, left, right)
    has_cancelled = np.vecdot(diagonal, diagonal) > _MOST_CANCELLATION * trace_of_square
    for r in np.flatnonzero(has_cancelled):
        trace_of_square[r] = _careful_trace_of_square(diagonal[r], left[r], right[r])
    df: FloatArray = np.fmax(trace**2 / trace_of_square, 1)
    return df


def _trace_of_square(diagonal: FloatArray, left: FloatArray, right: FloatArray) -> FloatArray:
    clusters, k = left.shape[-2:]
    # The squares of right' left and of left right' have the same trace, so the smaller will do.
    inner = right.mT @ left if k <= clusters else left @ right.mT
    trace: FloatArray = np.vecdot(diagonal, diagonal - 2 * np.vecdot(left, right))
    trace += (inner * inner.mT).sum(axis=(-2, -1))
    return trace


def _careful_trace_of_square(diagonal: FloatArray, left: FloatArray, right: FloatArray) -> float:
    """That of one replicate, with the rows of P written out for its clusters of high leverage."""
    is_high = np.vecdot(left, right) > diagonal / 2
    rows = -left[is_high] @ right.T
    among_high = rows[:, is_high] + np.diag(diagonal[is_high])
    among_others = _trace_of_square(diagonal[~is_high], left[~is_high], right[~is_high])
    return float((among_high**2).sum() + 2 * (rows[:, ~is_high] ** 2).sum() + among_others)
