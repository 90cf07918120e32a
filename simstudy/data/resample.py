"""Resamples of whole clusters, and resamples as weights."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.data.arrays import FloatArray, IntArray
from simstudy.data.batch import Batch, cached_on_batch
from simstudy.data.padding import padded_positions
from simstudy.data.schema import Column
from simstudy.streams import Streams


def resample_clusters(table: Batch, count: int | None, streams: Streams) -> Batch:
    """Draw `count` clusters of one table with replacement, by default as many as it has.

    Each copy becomes a cluster of its own. The result has a replicate for each stream, and is
    padded if those differ in length.
    """
    name, clusters = table.schema.role("cluster"), _table_clusters(table)
    chosen = clusters.choose(count, streams)
    sizes = clusters.sizes[chosen]

    # With the resamples end to end, each new row's copy of a cluster, and its position in that.
    copy = np.repeat(np.arange(sizes.size), sizes.ravel())
    member = np.arange(len(copy)) - (np.cumsum(sizes) - sizes.ravel())[copy]
    lengths = sizes.sum(axis=1)
    rows = padded_positions(np.cumsum(lengths) - lengths, lengths)
    copy, member = copy[rows], member[rows]

    origins = chosen.take(copy)
    drawn = table.rows(clusters.rows[clusters.starts[origins] + member], streams)
    types = dict(table.schema.columns)
    # A category stays one if it has labels enough, so that as a term it is still a fixed effect.
    if count is not None or types[name].kind != "category":
        types[name] = Column("integer")
    return attrs.evolve(
        drawn,
        schema=attrs.evolve(drawn.schema, columns=types),
        columns={**drawn.columns, name: (copy % chosen.shape[1]).astype(float)},
        origins=origins if drawn.origins is None else drawn.origins,
    ).padded_after(lengths)


def cluster_weights(table: Batch, streams: Streams) -> FloatArray:
    """The same resamples as each row's number of copies, scaled to mean 1, `(resamples, n)`."""
    clusters = _table_clusters(table)
    copies = count_copies(clusters.choose(None, streams))
    mean_copies = copies @ clusters.sizes / table.n
    weights: FloatArray = (copies / mean_copies[:, None]).take(clusters.codes, axis=1)
    return weights


def count_copies(drawn: IntArray) -> FloatArray:
    """How often each of k units is among each resample's k draws. Both are `(resamples, k)`."""
    resamples, units = drawn.shape
    cells = drawn + np.arange(resamples)[:, None] * units
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(drawn.shape).astype(float)


@attrs.frozen(eq=False)
class _TableClusters:
    """The G clusters of one table.

    Attributes:
        codes: Each row's cluster, from 0, `(n,)`.
        rows: The rows in the order of their clusters, `(n,)`.
        starts: Where each cluster begins among those, `(G,)`.
        sizes: `(G,)`.
    """

    codes: IntArray
    rows: IntArray
    starts: IntArray
    sizes: IntArray

    def choose(self, count: int | None, streams: Streams) -> IntArray:
        """`count` clusters, or else G, for each stream, `(streams, count)`."""
        total = len(self.sizes)
        return np.array([rng.integers(total, size=count or total) for rng in streams.generators()])


@cached_on_batch
def _table_clusters(table: Batch) -> _TableClusters:
    _, codes, sizes = np.unique(table.role("cluster")[0], return_inverse=True, return_counts=True)
    return _TableClusters(codes, np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes, sizes)
