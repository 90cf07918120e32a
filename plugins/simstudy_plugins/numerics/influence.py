"""An influence function in, a standard error out."""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import Array, Batch


def cluster_codes(batch: Batch) -> tuple[Array, Array]:
    """Each row's cluster, numbered across the whole block, and each replicate's first number."""

    def compute() -> tuple[Array, Array]:
        codes = np.array([np.unique(row, return_inverse=True)[1] for row in batch.role("cluster")])
        starts = np.concatenate([[0], np.cumsum(codes.max(axis=1) + 1)])
        return codes + starts[:-1, None], starts

    return batch.shared("clusters", compute)


def cluster_sizes(batch: Batch) -> Array:
    """The size of each row's cluster."""
    codes, _ = cluster_codes(batch)
    return np.bincount(codes.ravel())[codes]


def standard_error(batch: Batch, influence: Array, ddof: int = 0) -> tuple[Array, Array | None]:
    """sqrt(sum of squares) / n, and its degrees of freedom where they are few.

    With G clusters, the squares are of clusters' totals, times G / (G - 1), on G - 1 degrees.
    """
    n = batch.n
    if "cluster" not in batch.schema.roles:
        return np.sqrt(np.vecdot(influence, influence) / (n * max(n - ddof, 1))), None
    codes, starts = cluster_codes(batch)
    totals, count = np.bincount(codes.ravel(), influence.ravel()), np.diff(starts)
    return np.sqrt(np.add.reduceat(totals**2, starts[:-1]) * count / (count - 1)) / n, count - 1.0
