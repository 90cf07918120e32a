"""Finding the table among a file's rows: its header, and which lines are not data."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow.compute as pc

from simstudy.data import BoolArray, IntArray
from simstudy.errors import InputError
from simstudy.tables.arrow import to_numbers

#: The header is looked for among this many rows.
HEAD_ROWS = 100
#: A header names at least this part of the columns, and a title fills less.
_HEADER_SPAN = 0.6
_PADDING = " \t\r\n\0\u00a0\u202f\u200b"
_NUMBER = re.compile(r"\W*\d[\d.,\s]*(e[-+]?\d+)?\W*", re.IGNORECASE)
_UNIT = re.compile(
    r"[-%$€£¥]|\(\D+\)|\[\D+\]|(x ?)?10\^\d+/\w+|([kcdmµμunp]?(g|m|l|mol|s|eq|i?u|pa|cal|j|hz)"
    r"|mm ?hg|bpm|°[cf]|lbs?|in|ft|usd|eur|gbp|min|h|d|y|(hr|yr|hour|day|week|month|year)s?"
    r"|points|cells)\^?[23²³]?(/[\w.^]+)*",
    re.IGNORECASE,
)


@attrs.frozen
class Grid:
    """A table's cells, before any column has a type.

    Attributes:
        names: The header, with "" over a column that has no name.
        columns: Arrow text, pandas series with types, or a generator's `Column` and values.
        lines: The line of each row in its file, if the file has lines.
        skipped: The lines that are not data, by the reason why.
        empty_rows: How many of those are rows of empty cells.
        value_labels: What Stata or SPSS calls a column's codes, by the column's name.
        encoding: That of a text file.
        points_may_group: Whether the file's style leaves "1.234" open to being 1234.
        roles: Those that the columns had in the generator that drew them.
    """

    names: list[str]
    columns: Sequence[Any]
    lines: IntArray | None = None
    skipped: Mapping[str, Sequence[int]] = attrs.field(factory=dict)
    empty_rows: int = 0
    value_labels: Mapping[str, Mapping[Any, str]] = attrs.field(factory=dict)
    encoding: str | None = None
    points_may_group: bool = False
    roles: Mapping[str, Any] = attrs.field(factory=dict)


def count_filled(row: Sequence[str]) -> int:
    """The number of cells that are not blank."""
    return len(list(filter(str.strip, row)))


def count_numbers(row: Sequence[str]) -> int:
    """The number of cells that are numbers, however they are written."""
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def find_header(rows: Sequence[Sequence[str]], name: str) -> int:
    """The position of the first row that spans the table and has no fuller names below it."""
    # The first cell always counts, since the one over row names is blank.
    spans = {i: 1 + count_filled(row[1:]) for i, row in enumerate(rows) if any(map(str.strip, row))}
    if len(spans) < 2:
        raise InputError("the table needs a header and at least one row", place=name)
    table_span = max(list(spans.values())[len(spans) // 2 :])
    has_numbers = any(count_numbers(row) for row in rows[1:])
    for position, span in spans.items():
        fuller = [rows[i] for i in spans if i > position and spans[i] > span]
        is_title = has_numbers and fuller and not count_numbers(fuller[0])
        below = next((rows[i] for i in spans if i > position), ())
        is_comment = rows[position][0].startswith("# ") and not count_numbers(below)
        if span < _HEADER_SPAN * table_span or is_title or is_comment:
            continue
        if count_numbers(rows[position]) < count_filled(rows[position]):
            return position
        name = f"{name}:{position + 1}"
        break
    raise InputError("the table needs a row of column names above its numbers", place=name)


def trim(grid: Grid, name: str) -> Grid:
    """A grid of text without padding, empty rows, a row of units, and notes at its foot."""
    assert grid.lines is not None
    columns = [_without_padding(column) for column in grid.columns]
    is_filled = np.array([to_numbers(pc.binary_length(column)) > 0 for column in columns])
    is_empty = ~is_filled.any(axis=0)
    is_note = _footnotes(columns, is_filled, grid.lines)
    rows = np.flatnonzero(~is_empty & ~is_note)
    if not rows.size:
        raise InputError("the table has no rows", place=name)

    skipped = dict(grid.skipped)
    skipped["empty"] = [*skipped.get("empty", ()), *grid.lines[is_empty]]
    skipped["notes"] = [*skipped.get("notes", ()), *grid.lines[is_note]]
    top = [[column[row].as_py() for column in columns] for row in rows[:2]]
    if len(top) == 2 and _are_units(top[0], below=top[1]):
        skipped["units"] = [grid.lines[rows[0]]]
        rows = rows[1:]
    if len(rows) < len(grid.lines):
        columns = [column.take(rows) for column in columns]
    empty_rows = int(is_empty.sum())
    return attrs.evolve(
        grid, columns=columns, lines=grid.lines[rows], skipped=skipped, empty_rows=empty_rows
    )


def _without_padding(cells: Any) -> Any:
    """Most columns have only printed ASCII, which is much quicker to see than to trim."""
    # As signed numbers, the bytes beyond ASCII are negative.
    content = np.frombuffer(cells.buffers()[-1] or b"", dtype=np.int8)
    if content.size == 0 or content.min() > ord(" "):
        return cells
    return pc.utf8_trim(cells, _PADDING)


def _footnotes(columns: list[Any], is_filled: BoolArray, lines: IntArray) -> BoolArray:
    """The last rows that hold one text, a phrase or set apart, which no other row has."""
    is_note = np.zeros(len(lines), dtype=bool)
    filled_rows = np.flatnonzero(is_filled.any(axis=0))
    for row, previous in zip(filled_rows[::-1], filled_rows[-2::-1]):
        filled = np.flatnonzero(is_filled[:, row])
        if len(filled) > 1 or len(columns) == 1:
            break
        text = columns[filled[0]][row].as_py()
        stands_apart = " " in text or lines[row] > lines[previous] + 1
        if (
            count_numbers([text])
            or not stands_apart
            or columns[filled[0]].index(text).as_py() < row
        ):
            break
        is_note[row] = True
    return is_note


def _are_units(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row has only units, over numbers. Dashes all across are missing values."""
    pairs = [(cell, value) for cell, value in zip(row, below) if cell]
    are_units = all(_UNIT.fullmatch(cell) and _NUMBER.fullmatch(x or "0") for cell, x in pairs)
    return are_units and set(row) != {"-"}
