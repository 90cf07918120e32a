"""Standard errors from influence functions, for independent rows or for clusters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simstudy.interfaces import Batch, FloatArray, IntArray, cached_on_batch

#: The end of a refusal by an estimator whose errors do not allow for clusters.
CLUSTER_ADVICE = 'add "clusters: ignore" to use it as if rows were independent'


class StandardError(NamedTuple):
    """Standard errors, `(replicates,)`, and their degrees of freedom where those are few."""

    se: FloatArray
    df: FloatArray | None = None


class Clusters(NamedTuple):
    """The clusters of a block, numbered from 0 across all of its replicates.

    Attributes:
        codes: Each row's cluster, `(replicates, n)`.
        starts: Each replicate's first cluster, and then the number of them all.
    """

    codes: IntArray
    starts: IntArray


@cached_on_batch
def clusters_of(batch: Batch) -> Clusters:
    """The clusters of a block whose data have a cluster column."""
    codes = np.array([np.unique(row, return_inverse=True)[1] for row in batch.role("cluster")])
    starts = np.concatenate([[0], np.cumsum(codes.max(axis=1) + 1)])
    return Clusters(codes + starts[:-1, None], starts)


def cluster_sizes(batch: Batch) -> IntArray:
    """The size of each row's cluster, `(replicates, n)`."""
    codes = clusters_of(batch).codes
    return np.bincount(codes.ravel())[codes]


def standard_error(batch: Batch, influence: FloatArray, ddof: int = 0) -> StandardError:
    """The error of an estimate that is the truth plus the mean of `influence`, `(replicates, n)`.

        se^2 = sum(influence^2) / (n (n - ddof))

    With G clusters, the squares are those of the clusters' totals, on G - 1 degrees of freedom:

        se^2 = G / (G - 1) sum(total^2) / n^2
    """
    n = batch.n
    if "cluster" not in batch.schema.roles:
        return StandardError(np.sqrt(np.vecdot(influence, influence) / (n * max(n - ddof, 1))))
    codes, starts = clusters_of(batch)
    totals = np.bincount(codes.ravel(), influence.ravel())
    squares, count = np.add.reduceat(totals**2, starts[:-1]), np.diff(starts)
    return StandardError(np.sqrt(squares * count / (count - 1)) / n, count - 1.0)


def row_mean(values: FloatArray) -> FloatArray:
    """Each replicate's mean over its rows: from `(replicates, n)` to `(replicates, 1)`."""
    totals: FloatArray = values.sum(axis=1, keepdims=True)
    return totals / float(values.shape[1])
