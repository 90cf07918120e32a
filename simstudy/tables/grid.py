"""The cells of a CSV file or a sheet, as text: finding the header and the rows under it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simstudy.data import Array
from simstudy.errors import InputError, suggest
from simstudy.tables.text import decode, tidy

_HEAD = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)


@attrs.frozen
class Grid:
    """Named columns of Arrow text or pandas series. `lines` places each row in its file."""

    names: list[str]
    columns: list[Any]
    lines: Array | None = None


def read_delimited(content: bytes, name: str) -> Grid:
    import clevercsv

    text = io.StringIO(decode(content, name), newline=None)
    before, null, _ = text.getvalue().partition("\0")
    if null:
        line = before.count("\n") + 1
        raise InputError(
            "a NUL character is not text; is the file damaged?", place=f"{name}:{line}"
        )
    head = list(islice(text, _HEAD))
    delimiters = [",", ";", "\t", "|", *([" "] if name.endswith((".txt", ".dat")) else [])]
    sample = "".join(head[: max(8, 20_000 // max(map(len, head), default=1))])
    dialect = clevercsv.Detector().detect(sample, delimiters=delimiters) if sample.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    try:
        rows, ends = zip(*[(row, reader.line_num) for row in reader]) if head else ((), ())
    except csv.Error as error:
        raise InputError(str(error), place=f"{name}:{reader.line_num}") from None
    position = _find_header(rows, name)
    body = ("".join(head[ends[position] :]) + text.read()).rstrip("\n\x1a") + "\n"
    widths = [len(row) for row in rows[position + 1 :] if _filled(row)] or [len(rows[position])]
    width = max(widths, key=widths.count)
    header = list(rows[position])
    if len(header) == width - 1 and all(row[-1].strip() for row in rows[position + 1 :] if row):
        header.insert(0, "")  # R writes no name over its row names.
    width = max(width, len(header))
    header += [""] * (width - len(header))
    columns, lines = _split(body, delimiter, width, ends[position] + 1, name)
    return _trimmed(header, columns, lines, name)


def _split(body: str, delimiter: str, width: int, first: int, name: str) -> tuple[list[Any], Array]:
    """Columns of text, and each row's line. Arrow splits the rows that have `width` cells."""
    odd: list[tuple[int, str]] = []

    def set_aside(row: Any) -> str:
        odd.append((row.number - 1, row.text))
        return "skip"

    keys = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot split the rows: {error}", place=name) from None
    lines = first + np.delete(np.arange(len(table) + len(odd)), [index for index, _ in odd])
    for index, text in odd:
        cells = next(csv.reader([text], delimiter=delimiter), [])
        is_note = _filled(cells) == 1 and not _numbers(cells) and "\n" not in text
        if _filled(cells) and not (is_note and (text[0] == "#" or (first + index > lines).all())):
            cause = f"this row has {len(cells)} cells, but the table has {width} columns"
            raise InputError(cause, place=f"{name}:{first + index}")
    return [column.combine_chunks() for column in table.columns], lines


def read_sheet(content: bytes, name: str, sheet: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f'no sheet "{sheet}"{suggest(sheet, book.sheet_names)}', place=name)
        keys = [sheet] if sheet else book.sheet_names
        sheets = [book.get_sheet_by_name(key, load_merged_cells=False) for key in keys]
    except CalamineError as error:
        raise InputError(f"cannot read the workbook: {error}", place=name) from None
    tables = [each for each in sheets if each.width > 1 and each.height > 1] or sheets[:1]
    if len(tables) > 1:
        titles = ", ".join(each.name for each in tables)
        raise InputError(f'several sheets hold tables ({titles}); set "sheet:"', place=name)
    rows = [list(map(_cell_text, row)) for row in tables[0].to_python(skip_empty_area=False)]
    position = _find_header(rows[:_HEAD], name)
    columns = [pa.array(cells[1:], pa.string()) for cells in zip(*rows[position:])]
    return _trimmed(rows[position], columns, np.arange(position + 2, len(rows) + 1), name)


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _numbers(row: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in row)


def _find_header(rows: Sequence[Sequence[str]], name: str) -> int:
    """The first row that spans most of the table, unless a fuller row of names follows it."""
    filled = [(position, row) for position, row in enumerate(rows) if _filled(row)]
    if len(filled) < 2:
        raise InputError("the table needs a header and at least one row", place=name)
    span = max(_filled(row) for _, row in filled[len(filled) // 2 :])
    for index, (position, row) in enumerate(filled[:-1]):
        if _filled(row) + (not row[0].strip() and span == 2) < 0.6 * span:
            continue
        later = [other for _, other in filled[index + 1 :]]
        names = next((i for i, other in enumerate(later) if _filled(other) > _filled(row)), None)
        is_title = names is not None and not _numbers(later[names]) and _numbers(later[-1])
        if not is_title and not (row[0].startswith("# ") and not _numbers(later[0])):
            if _numbers(row) == _filled(row):
                cause = "the first row holds numbers; the table needs a row of column names"
                raise InputError(cause, place=f"{name}:{position + 1}")
            return position
    raise InputError("cannot find the row of column names", place=name)


def _trimmed(header: Sequence[str], columns: list[Any], lines: Array, name: str) -> Grid:
    """Without padding, empty rows and columns, a row of units, and notes and totals at the end."""
    columns = [pc.utf8_trim(column, " \t\r\n\u00a0\u202f\u200b") for column in columns]
    filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
    keep: Array = filled.any(axis=0)
    for row in np.flatnonzero(keep)[::-1]:
        cells = np.flatnonzero(filled[:, row])
        text = columns[cells[0]][row].as_py()
        is_note = len(cells) == 1 and len(columns) > 1 and (" " in text or not keep[row - 1])
        if not (_TOTAL.match(text) and _is_once(columns[cells[0]], text)) and not is_note:
            break
        keep[row] = False
    if len(rows := np.flatnonzero(keep)[:2]) == 2:
        first, second = ([column[row].as_py() for column in columns] for row in rows)
        are_units = [_NUMBER.fullmatch(below) for cell, below in zip(first, second) if cell]
        keep[rows[0]] = bool(_numbers(first)) or not all(are_units) or _is_gap(first)
    if not keep.any():
        raise InputError("the table has no rows", place=name)
    names = [tidy(title) for title in header]
    used = [j for j, title in enumerate(names) if title or filled[j, keep].any()]
    kept = [columns[j] if keep.all() else columns[j].filter(keep) for j in used]
    return Grid([names[j] for j in used], kept, lines[keep])


def _is_gap(row: Sequence[str]) -> bool:
    return all(cell in ("", "NA", "NaN", ".") for cell in row)


def _is_once(column: Any, text: str) -> bool:
    return bool(pc.sum(pc.equal(column, text)).as_py() == 1)
