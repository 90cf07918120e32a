"""Tables as points, and the distances between them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import Array, Batch

#: The most rows of each table that a criterion based on distances looks at.
MOST_ROWS = 5000
_CHUNK = 2_000_000


def points(tables: Sequence[Batch]) -> list[Array]:
    """`(n, p)` for each table. Categories are indicators, and a gap has one of its own."""
    pieces = []
    for name, column in tables[0].schema.columns.items():
        values = np.concatenate([table[name][0] for table in tables])
        gaps = np.isnan(values)
        if len(column.labels) > 2:
            pieces += [values == code for code in range(len(column.labels))]
        else:
            pieces.append(np.where(gaps, 0 if gaps.all() else np.median(values[~gaps]), values))
        pieces += [gaps] * bool(gaps.any())
    return np.split(np.column_stack(pieces).astype(float), np.cumsum([x.n for x in tables])[:-1])


def scaled(by: Array, *others: Array) -> list[Array]:
    """Standardised by the mean and SD of `by`. A constant column keeps its units."""
    centre, sd = by.mean(axis=0), by.std(axis=0, ddof=1)
    return [(each - centre) / np.where(sd > 1e-12 * np.abs(centre), sd, 1) for each in others]


def squared_distances(queries: Array, references: Array) -> Array:
    squares = np.vecdot(references, references) - 2 * queries @ references.T
    return np.maximum(squares + np.vecdot(queries, queries)[:, None], 0)


def nearest(queries: Array, references: Array, count: int = 1) -> tuple[Array, Array]:
    """The distances to each query's nearest references, and their positions, `(n, count)`."""
    count = min(count, len(references))
    if references.shape[1] <= 10:
        from scipy.spatial import KDTree

        distances, positions = KDTree(references).query(queries, list(range(1, count + 1)))
        return distances, positions
    found = []
    for chunk in np.array_split(queries, 1 + len(queries) * len(references) // _CHUNK):
        index = np.argpartition(squared_distances(chunk, references), count - 1)[:, :count]
        distances = np.linalg.norm(
            chunk[:, None] - references[index], axis=2
        )  # Exactly 0 for a copy.
        order = np.argsort(distances)
        found.append([np.take_along_axis(each, order, 1) for each in (distances, index)])
    distances, positions = (np.concatenate(each) for each in zip(*found))
    return distances, positions


def row_ids(*tables: Array) -> list[Array]:
    """One number for each distinct row, in single precision so that a copy survives a file."""
    rows = np.ascontiguousarray(np.vstack(tables), np.float32) + np.float32(0)
    ids = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_inverse=True)[1]
    return np.split(ids, np.cumsum([len(table) for table in tables])[:-1])
