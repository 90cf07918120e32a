"""Tables as points, and the distances between them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import AnyArray, Batch, Column, FloatArray, IntArray

#: The most rows of each table that a criterion based on distances looks at.
MOST_ROWS = 5000
#: In more dimensions than this, a k-d tree is slower than comparing every pair.
_MOST_TREE_DIMENSIONS = 10
#: A column whose standard deviation is this small beside its mean is constant but for rounding.
_CONSTANT = 1e-12


def points(tables: Sequence[Batch]) -> list[FloatArray]:
    """Each table's rows as points, `(n, p)`, with the same p coordinates for all the tables."""
    coordinates = []
    for name, column in tables[0].schema.columns.items():
        values = np.concatenate([table[name][0] for table in tables])
        coordinates += _coordinates(column, values)
    stacked = np.column_stack(coordinates).astype(float)
    return _unstacked(stacked, [table.n for table in tables])


def _coordinates(column: Column, values: FloatArray) -> list[AnyArray]:
    """A number as it is, or an indicator for each category. Being missing has an indicator too."""
    is_missing = np.isnan(values)
    coordinates: list[AnyArray]
    if len(column.labels) > 2:
        coordinates = [values == code for code in range(len(column.labels))]
    else:
        median = 0.0 if is_missing.all() else np.median(values[~is_missing])
        coordinates = [np.where(is_missing, median, values)]
    if is_missing.any():
        coordinates.append(is_missing)
    return coordinates


def _unstacked(stacked: AnyArray, lengths: Sequence[int]) -> list[AnyArray]:
    return np.split(stacked, np.cumsum(lengths)[:-1])


def standardised(*tables: FloatArray, by: FloatArray) -> list[FloatArray]:
    """Each table, `(n, p)`, on the means and SDs of `by`. A constant column keeps its units."""
    centre, sd = by.mean(axis=0), by.std(axis=0, ddof=1)
    scale = np.where(sd > _CONSTANT * np.abs(centre), sd, 1)
    return [(table - centre) / scale for table in tables]


def nearest(
    queries: FloatArray, references: FloatArray, count: int = 1
) -> tuple[FloatArray, IntArray]:
    """The `count` references, `(m, p)`, that are nearest to each of the queries, `(n, p)`.

    Returns:
        Their Euclidean distances in increasing order, and their positions, each `(n, count)`, or
        `(n, m)` if there are fewer references. The distance to a copy is exactly 0.
    """
    count = min(count, len(references))
    if references.shape[1] > _MOST_TREE_DIMENSIONS:
        return _nearest_of_all_pairs(queries, references, count)
    from scipy.spatial import KDTree

    distances, positions = KDTree(references).query(queries, k=range(1, count + 1))
    return distances, positions


def _nearest_of_all_pairs(
    queries: FloatArray, references: FloatArray, count: int
) -> tuple[FloatArray, IntArray]:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(references)
    positions = search.kneighbors(queries, return_distance=False)
    # The search expands |x - y|^2 into products, whose rounding leaves a copy about 1e-7 away.
    distances = np.column_stack(
        [np.linalg.norm(queries - references[neighbor], axis=1) for neighbor in positions.T]
    )
    order = np.argsort(distances)
    return np.take_along_axis(distances, order, 1), np.take_along_axis(positions, order, 1)


def nearest_one(queries: FloatArray, references: FloatArray) -> tuple[FloatArray, IntArray]:
    """The distance from each query to its nearest reference, and that one's position, `(n,)`."""
    distances, positions = nearest(queries, references)
    return distances[:, 0], positions[:, 0]


def pairwise_distances(rows: FloatArray) -> FloatArray:
    """The Euclidean distances among rows, from `(n, p)` to `(n, n)`, by one matrix product."""
    squared_norms = np.vecdot(rows, rows)
    squares: FloatArray = squared_norms - 2 * rows @ rows.T + squared_norms[:, None]
    return np.sqrt(np.maximum(squares, 0))


def row_ids(*tables: FloatArray) -> list[IntArray]:
    """For each table, `(n, p)`, an id that equal rows share across all the tables, `(n,)`.

    Rows are compared in single precision, so that a copy is still one after being saved as text.
    """
    rows = np.ascontiguousarray(np.vstack(tables), np.float32)
    rows += 0  # This turns -0 into 0, whose bytes differ.
    as_bytes = rows.view(f"V{rows.strides[0]}").ravel()
    _, ids = np.unique(as_bytes, return_inverse=True)
    return _unstacked(ids, [len(table) for table in tables])
