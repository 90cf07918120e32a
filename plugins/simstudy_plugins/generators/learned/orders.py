"""Finding orders and ties between columns: no one relapses after they die.

Dates are days, and so are numbers like any other. `bounds.py` keeps what is found here.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray
from simstudy_plugins.generators.learned.encoding import FEW_VALUES

#: An order or a rule is believed only if its log-probability by chance is under this, after
#: Bonferroni's correction.
_LOG_CHANCE = -5.0
#: Most pairs of columns are ruled out by this many rows, at a fraction of the cost.
_SCREENED_ROWS = 200
#: A value with more than this fraction of the rows is a heap. Two columns meet there by chance.
_HEAP_FRACTION = 0.1
#: Tied columns are equal in at least this many rows and this fraction of them, and this many times
#: as often as they differ by any other one amount.
_LEAST_TIES, _LEAST_TIED_FRACTION, _TIE_MULTIPLE = 10, 0.05, 4


class Order(NamedTuple):
    """`low <= high` in every row that has both."""

    low: str
    high: str

    def __str__(self) -> str:
        return f"{self.low} <= {self.high}"


def find_orders(columns: Mapping[str, FloatArray]) -> list[Order]:
    """The orders among columns, each `(n,)`, that chance does not explain, and those they imply."""
    names = list(columns)
    if len(names) < 2:
        return []
    screened = _screened_rows(columns)
    threshold = _LOG_CHANCE - math.log(len(names) * (len(names) - 1))
    holds = np.zeros((len(names), len(names)), dtype=bool)
    is_believed = holds.copy()
    for i, low in enumerate(names):
        for j in np.flatnonzero(~(screened[i] > screened).any(axis=1)):
            high = names[j]
            if high != low and not (columns[low] > columns[high]).any():
                holds[i, j] = True
                is_believed[i, j] = _log_chance_of_order(columns[low], columns[high]) < threshold
    # Without a <= c, a draw could leave no room for a <= b <= c.
    for middle in range(len(names)):
        is_believed |= holds & is_believed[:, [middle]] & is_believed[middle]
    return [Order(names[i], names[j]) for i, j in np.argwhere(is_believed)]


def _log_chance_of_order(low: FloatArray, high: FloatArray) -> float:
    """The log-probability that no row has low > high, were the two paired at random.

    Taken from the greatest down, each low may have any high not below it that is still free.
    """
    has_both = ~np.isnan(low + high)
    low, high = np.sort(low[has_both]), np.sort(high[has_both])
    free = np.arange(1, len(low) + 1)
    return float(np.log1p(-np.searchsorted(high, low) / free).sum())


def find_ties(columns: Mapping[str, FloatArray]) -> list[frozenset[str]]:
    """The pairs of columns that are equal far more often than they are nearly equal."""
    off_heap = {name: _without_heaps(column) for name, column in columns.items()}
    names = list(columns)
    if len(names) < 2:
        return []
    screened = _screened_rows(off_heap)
    least_screened = _LEAST_TIED_FRACTION * screened.shape[1] / 2
    ties = []
    for i, name in enumerate(names):
        for j in np.flatnonzero((screened[i] == screened[:i]).sum(axis=1) >= least_screened):
            if _is_heaped_at_zero(off_heap[name] - off_heap[names[j]]):
                ties.append(frozenset({name, names[j]}))
    return ties


def _is_heaped_at_zero(differences: FloatArray) -> bool:
    ties = np.count_nonzero(differences == 0)
    if ties < max(_LEAST_TIES, _LEAST_TIED_FRACTION * len(differences)):
        return False
    _, counts = np.unique(differences[np.abs(differences) > 0], return_counts=True)
    return bool(ties > _TIE_MULTIPLE * counts.max(initial=0))


def _without_heaps(column: FloatArray) -> FloatArray:
    _, positions, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.where(counts[positions] > _HEAP_FRACTION * len(column), np.nan, column)


def is_spread_out(column: FloatArray) -> bool:
    """Whether a column has many values and no heap, so that it loses nothing as a difference."""
    observed = column[~np.isnan(column)]
    _, counts = np.unique(observed, return_counts=True)
    return len(counts) > FEW_VALUES and bool(counts.max() <= _HEAP_FRACTION * len(observed))


def find_tie_conditions(
    is_tied: BoolArray, columns: Mapping[str, FloatArray]
) -> list[dict[str, float]]:
    """The values of one or two few-valued columns at which a tie always holds. All are `(n,)`."""
    keys = [
        (name, float(value))
        for name, column in columns.items()
        for value in np.unique(column[~np.isnan(column)])
    ]
    if not keys:
        return []
    indicators = np.array([columns[name] == value for name, value in keys], dtype=np.float32)
    has_exception = indicators[:, ~is_tied] @ indicators[:, ~is_tied].T > 0
    threshold = _LOG_CHANCE - 2 * math.log(len(keys))
    conditions: list[dict[str, float]] = []
    while is_tied.any():
        covered = np.where(has_exception, 0, indicators @ indicators.T)
        # Half a row more makes one condition win over a pair that covers the same rows.
        i, j = divmod(int((covered + np.eye(len(keys)) / 2).argmax()), len(keys))
        if covered[i, j] * math.log(is_tied.mean()) >= threshold:
            break
        conditions.append(dict([keys[i], keys[j]]))
        is_left = indicators[i] * indicators[j] == 0
        indicators, is_tied = indicators[:, is_left], is_tied[is_left]
    return conditions


def _screened_rows(columns: Mapping[str, FloatArray]) -> FloatArray:
    """Rows from all through the table, which may be sorted: `(columns, rows)`."""
    return np.array(
        [column[:: math.ceil(len(column) / _SCREENED_ROWS)] for column in columns.values()]
    )
