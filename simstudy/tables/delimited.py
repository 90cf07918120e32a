"""Splitting a text file into cells."""

from __future__ import annotations

import csv
import re
import statistics
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.csv

from simstudy.errors import InputError
from simstudy.tables.grid import HEAD_ROWS, Grid, count_filled, count_numbers, find_header, trim
from simstudy.tables.text import TABLE_ENCODINGS, decode, detect_encoding

_DIALECT_SAMPLE = 20_000
_BLOCK_BYTES = 1 << 24
_BLANK_LINE = re.compile(r"\n(?=\n)")


def read_delimited(content: bytes, name: str, encoding: str | None) -> Grid:
    """The table in a file of comma, semicolon, tab, bar or space separated values."""
    encoding = encoding or detect_encoding(content, TABLE_ENCODINGS)
    if encoding is None:
        formats = "CSV, Excel, Parquet, Stata, SPSS, SAS or R"
        raise InputError(f"this is not text, and its suffix is not that of {formats}", place=name)
    text = decode(content, name, encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\n\x1a") + "\n"
    head = [line + "\n" for line in text.split("\n", HEAD_ROWS)[:-1]]
    sample = "".join(head)[:_DIALECT_SAMPLE].replace("\0", "")
    delimiter = _delimiter(sample, name)

    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows, last_lines = zip(*[(row, reader.line_num) for row in reader])
    position = find_header(rows, name)
    names = _names(rows[position], rows[position + 1 :], f"{name}:{last_lines[position]}")
    grid = _split(text, delimiter, names, last_lines[position], name)
    has_decimal_commas = delimiter != "," and re.search(r"\d,\d", sample) is not None
    grid = attrs.evolve(
        grid,
        skipped={
            "title": range(1, last_lines[position - 1] + 1 if position else 1),
            **grid.skipped,
        },
        encoding=encoding,
        points_may_group=delimiter == ";" or has_decimal_commas,
    )
    return trim(grid, name)


def _delimiter(sample: str, name: str) -> str:
    """What separates the cells in a file's first lines. A table of one column gets a comma."""
    candidates = ",;\t| " if name.lower().endswith((".txt", ".dat")) else ",;\t|"
    present = [mark for mark in candidates if mark in sample]
    # Weighing the candidates takes longer than reading a small file, and most have only one.
    if present in ([], [","]):
        return ","
    if len(present) == 1 and all(present[0] in line for line in sample.split("\n")[:-1]):
        return present[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=list(candidates))
    return (dialect and dialect.delimiter) or ","


def _names(header: list[str], rows: Sequence[list[str]], place: str) -> list[str]:
    """A name for each column. R writes none over its row names, which never repeat."""
    if all(len(row) == len(header) for row in rows):
        return header
    widths = [len(row) for row in rows if count_filled(row) > 1] or [len(header)]
    width = statistics.mode(widths)
    whole_rows = [row for row in rows if len(row) == width]
    if not any(count_filled(row[len(header) :]) for row in whole_rows):
        return header + [""] * (width - len(header))
    row_names = {row[0] for row in whole_rows if not re.fullmatch(r"-?\d+[.,]\d+", row[0])}
    if width == len(header) + 1 and len(row_names) == len(whole_rows):
        return ["", *header]
    cause = f"the header names {len(header)} columns, but the rows have {width}; name them all"
    raise InputError(cause, place=place)


def _split(text: str, delimiter: str, names: list[str], header_line: int, name: str) -> Grid:
    """The rows under the header. One with another number of cells must be blank or a note."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    # Arrow would make a blank line a row of empty cells, which in results is a failed fit.
    content = _BLANK_LINE.sub("\n ", text).encode()
    keys = [str(index) for index in range(len(names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(
            column_names=keys, skip_rows=header_line, use_threads=False, block_size=_BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    last_line = header_line + len(table) + len(ragged)
    if '"' in text and text.count('"') % 2 and last_line < text.count("\n"):
        raise InputError("a quotation mark is never closed", place=f"{name}:{last_line}")
    lines = np.arange(header_line + 1, last_line + 1)
    if ragged:
        lines = lines[~np.isin(lines, list(ragged))]

    skipped: dict[str, list[int]] = {"empty": [], "notes": []}
    last_row_line = lines.max(initial=0)
    for line, cells in zip(ragged, csv.reader(ragged.values(), delimiter=delimiter)):
        is_footnote = line > last_row_line and count_filled(cells) == 1 and not count_numbers(cells)
        if count_filled(cells) and not is_footnote and not cells[0].startswith("#"):
            cause = f"this row has {len(cells)} cells, but the table has {len(names)} columns"
            raise InputError(cause, place=f"{name}:{line}")
        skipped["notes" if count_filled(cells) else "empty"].append(line)
    columns = [x.chunk(0) if x.num_chunks == 1 else x.combine_chunks() for x in table.columns]
    return Grid(names, columns, lines, skipped)
