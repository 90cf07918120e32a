"""What a careful analyst looks for in a new table: identifiers, totals and missing codes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.data import BoolArray, Column, FloatArray, IntArray
from simstudy.errors import InputError
from simstudy.tables.table import Table

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|seqn|index|row(names?)?|record|subject|participant|patient|key)|.*[a-z]I[Dd]"
)
#: Fewer rows than this can all differ by chance.
_FEW_ROWS = 10
_TOTAL = re.compile(r"((grand )?totals?|sum(me)?|mean|average|overall|all|gesamt):?", re.IGNORECASE)
#: Such as a total, a mean and a standard deviation.
_MOST_SUMMARY_ROWS = 3
_MOST_DECIMALS = 8
#: The relative error that adding up a column may leave.
_SUM_ROUNDING = 1e-9
_MISSING_CODES = (-9, -88, -98, -99, -888, -999, -9999, -99999, 99, 888, 998, 999, 9999, 99999)
_MOST_LINES_LISTED = 20


def is_identifier(table: Table, name: str) -> bool:
    """Whether a column only names its rows, or is empty. Their order plays no part."""
    is_named_so = _IDENTIFIER.fullmatch(name) is not None
    try:
        column, values = table.column(name)
    except InputError:
        if not is_named_so:
            raise
        column, values = table.column(name, categorical=True)  # Such as 128, 129 and 129b.
    if np.isnan(values).all():
        return True
    if len(values) < _FEW_ROWS or (values > np.floor(values)).any():
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if is_named_so or column.kind == "category":
        return len(distinct) > max(len(values) / 2, _FEW_ROWS)
    return any(np.array_equal(distinct, first + np.arange(len(values))) for first in (0, 1))


def refuse_totals(table: Table, numbers: Mapping[str, FloatArray]) -> None:
    """Refuse a row at the foot of a file whose `numbers` are the sums or means of those above.

    Since a genuine row can equal a rounded mean by chance, it must also be called a total, or
    hold a number that is unlike those above it.
    """
    if table.grid.lines is None or not numbers:
        return
    count = len(table.grid.lines)
    by_column = np.array(list(numbers.values()))
    first = max(count - _MOST_SUMMARY_ROWS, 2)
    if first >= count:
        return
    are_summaries = _are_summaries(by_column[:, first:], above=by_column[:, :first])
    is_mostly_so = are_summaries.sum(axis=0) > (~np.isnan(by_column[:, first:])).sum(axis=0) / 2
    for row in (first + np.flatnonzero(is_mostly_so)).tolist():
        columns, is_summary = by_column[:, : row + 1], are_summaries[:, row - first]
        summaries = [(x[-1], x[:-1][np.isfinite(x[:-1])]) for x in columns[is_summary]]
        is_called_so = any(_is_called_total(cells, row) for cells in table.grid.columns)
        if is_called_so or any(_is_unlike(value, above) for value, above in summaries):
            cause = "this row holds the sums or means of those above; delete it, or move it up"
            raise InputError(f"{cause} if it is data", place=table.place(row))


def _is_called_total(cells: Any, row: int) -> bool:
    """A word that other rows have too, such as a method called "mean", is a label."""
    word = str(cells[row])
    return _TOTAL.fullmatch(word) is not None and [str(x) for x in cells].count(word) == 1


def _decimals(values: FloatArray) -> IntArray:
    """How many decimals each number has, up to the most that are told apart."""
    scales = 10.0 ** np.arange(_MOST_DECIMALS)
    is_enough = np.round(values[..., None] * scales) / scales == values[..., None]
    return np.where(is_enough.any(axis=-1), is_enough.argmax(axis=-1), _MOST_DECIMALS)


@np.errstate(all="ignore")
def _are_summaries(last: FloatArray, above: FloatArray) -> BoolArray:
    """Whether each of the `last` numbers is the rounded sum or mean of all before it in its column.

    Each array is `(columns, rows)`.
    """
    is_number, is_number_above = np.isfinite(last[:, :-1]), np.isfinite(above)
    counts = np.column_stack([np.count_nonzero(is_number_above, axis=1), is_number]).cumsum(axis=1)
    sum_above = above.sum(axis=1, where=is_number_above)
    sums = np.column_stack([sum_above, np.where(is_number, last[:, :-1], 0)]).cumsum(axis=1)
    summaries = np.array([sums, sums / counts])
    rounding = 0.5 * 10.0 ** -_decimals(last) + _SUM_ROUNDING * np.abs(summaries)
    is_close: BoolArray = (np.abs(last - summaries) <= rounding).any(axis=0) & (counts >= 2)
    return is_close


def _is_unlike(value: float, above: FloatArray) -> bool:
    """Whether a number has more decimals than any above it, or is far larger."""
    decimals = int(_decimals(np.asarray(value)))
    is_finer = decimals > 0 and np.array_equal(above.round(decimals - 1), above)
    return is_finer or bool(abs(value) > 2 * np.abs(above).max())


def reading_notes(table: Table, columns: Mapping[str, tuple[Column, FloatArray]]) -> list[str]:
    """How a table was read, and what in the `columns` that are used deserves a second look."""
    grid = table.grid
    if grid.roles:
        return []
    notes = [f"{table.name} is in {grid.encoding}"] if grid.encoding else []
    for reason, lines in grid.skipped.items():
        if len(lines):
            notes.append(f"skipped in {table.name} ({reason}): {_line_ranges(sorted(lines))}")
    for position, name in enumerate(grid.names):
        if not name.strip() and any(str(cell) for cell in grid.columns[position][:_FEW_ROWS]):
            notes.append(f"column {position + 1} of {table.name} has no name, and is left out")
    for name, (column, values) in columns.items():
        for code in _likely_missing_codes(column, values, grid.value_labels.get(name, {})):
            notes.append(
                f'"{name}" holds {code}: if that means missing, add na: [{code}] to the data'
            )
        if len({str(label).casefold() for label in column.labels}) < len(column.labels):
            notes.append(f'"{name}" has labels that differ only in case, which are kept apart')
    return notes


def _likely_missing_codes(
    column: Column, values: FloatArray, value_labels: Mapping[float, str]
) -> list[str]:
    """Labels such as NA, labelled numbers, and codes such as -99 that lie far from the rest."""
    if column.kind == "category":
        return [str(label) for label in column.labels if label in ("NA", "N/A", "NULL", -99, -999)]
    if column.kind == "binary":
        return []
    known = [*_MISSING_CODES, *(x for x in value_labels if not isinstance(x, str))]
    least, greatest = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    known = [code for code in known if least <= code <= greatest]
    if not known:
        return []
    is_code = np.isin(values, known)
    others = values[~is_code & np.isfinite(values)]
    if not is_code.any() or not others.size:
        return []
    low, high = others.min(), others.max()
    codes = np.unique(values[is_code])
    is_far = (codes > high + (high - low) / 2) | (codes < low - (high - low) / 2)
    return [f"{code:.10g}" for code in codes[is_far | ((codes < 0) & (low >= 0))]]


def _line_ranges(lines: list[int]) -> str:
    """Such as "lines 1-3, 7"."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(ranges) > _MOST_LINES_LISTED:
        ranges[_MOST_LINES_LISTED:] = [f"... ({len(lines)} in all)"]
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(ranges)}"
