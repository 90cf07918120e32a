"""Differences between a table's columns, in which orders and ties show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import Batch, BoolArray, FloatArray

#: Differences are rounded to this many decimals of their SD, so that a classifier cannot tell
#: 0.3 - 0.1 from 0.2, or single precision from double.
_DECIMALS = 3
#: Other pairs' differences would only distract a classifier from the columns themselves.
_LEAST_CLOSENESS = 0.5
#: A pair is taken for ordered if it is so in this many of the first rows.
_ORDER_ROWS = 200


def column_differences(tables: Sequence[Batch], most_pairs: int) -> list[FloatArray]:
    """Each table's differences, `(n, pairs)`, for the closest pairs of numbers in the first table.

    A difference keeps its sign however small it is, and a missing one is put below the others.
    """
    types = tables[0].schema.columns
    names = [name for name, column in types.items() if not (column.labels or column.is_binary)]
    if len(names) < 2:
        return [np.zeros((table.n, 0)) for table in tables]
    stacked = np.array([np.concatenate([table[name][0] for table in tables]) for name in names])
    first, second = _closest_pairs(stacked[:, : tables[0].n], most_pairs)

    differences = np.ma.masked_invalid(stacked[first] - stacked[second])
    sds = differences.std(axis=1, keepdims=True).filled(0)
    scaled = (differences / np.where(sds > 0, sds, 1)).round(_DECIMALS) + np.sign(differences)
    filled = np.where(scaled.mask, scaled.min(axis=1, keepdims=True).filled(0) - 1, scaled.data)
    return np.split(filled.T, np.cumsum([table.n for table in tables])[:-1])


def _closest_pairs(columns: FloatArray, count: int) -> tuple[list[int], list[int]]:
    """The positions of the two members of each pair, among columns of `(columns, n)`.

    A pair's closeness is 1 - var(x - y) / (var(x) + var(y)), and 1 more if it is ordered.
    """
    masked = np.ma.masked_invalid(columns)
    centred = (masked - masked.mean(axis=1, keepdims=True)).filled(0)
    is_seen = (~np.isnan(columns)).astype(float)
    squares = centred**2 @ is_seen.T
    totals = squares + squares.T
    closeness = 2 * (centred @ centred.T) / np.where(totals > 0, totals, np.inf)
    closeness += _are_ordered(columns[:, :_ORDER_ROWS])
    first, second = np.triu_indices(len(columns), k=1)
    closest = np.argsort(-closeness[first, second], kind="stable")[:count]
    closest = closest[closeness[first, second][closest] > _LEAST_CLOSENESS]
    return first[closest].tolist(), second[closest].tolist()


def _are_ordered(columns: FloatArray) -> BoolArray:
    """Whether one of two columns never exceeds the other, though their ranges overlap."""
    exceeds = np.array([(column > columns).any(axis=1) for column in columns])
    could_exceed = np.fmax.reduce(columns, axis=1)[:, None] > np.fmin.reduce(columns, axis=1)
    is_below = could_exceed & ~exceeds
    are_ordered: BoolArray = is_below | is_below.T
    return are_ordered
