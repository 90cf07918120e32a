"""Each kind of file as a grid, by its suffix and through its own library."""

from __future__ import annotations

import gzip
import io
import warnings
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from simstudy.data import Batch, Column
from simstudy.errors import InputError, suggest
from simstudy.tables.cells import cell_text
from simstudy.tables.grid import HEAD_ROWS, Grid, find_header, trim
from simstudy.tables.text import MAX_BYTES

_SECONDS_A_DAY = 86_400
_READSTAT = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_grid(content: bytes, name: str, sheet: str | None, encoding: str | None) -> Grid:
    """The table in the file called `name`. An unknown suffix means text."""
    suffix = Path(name).suffix.lower()
    try:
        if suffix == ".gz":
            return read_grid(_unzipped(content, name), Path(name).stem, sheet, encoding)
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return _read_workbook(content, name, sheet)
        if suffix in (".parquet", ".pq"):
            import pandas as pd

            return frame_grid(pd.read_parquet(io.BytesIO(content)), name)
        if suffix in _READSTAT:
            import pyreadstat

            read = getattr(pyreadstat, _READSTAT[suffix])
            frame, metadata = read(
                io.BytesIO(content), **({"encoding": encoding} if encoding else {})
            )
            return attrs.evolve(
                frame_grid(frame, name), value_labels=metadata.variable_value_labels
            )
        if suffix in (".rds", ".rda", ".rdata"):
            return frame_grid(_read_r(content, name, sheet, encoding), name)
        from simstudy.tables.delimited import read_delimited

        return read_delimited(content, name, encoding)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"cannot read the table: {error}", place=name) from None


def frame_grid(frame: Any, name: str) -> Grid:
    """A data frame's columns, with its index among them if that has a name."""
    if frame.empty:
        raise InputError("the table has no rows", place=name)
    named_levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(named_levels).reset_index(drop=True)
    return Grid([str(key) for key in frame.columns], [series for _, series in frame.items()])


def sample_grid(batch: Batch) -> Grid:
    """A generator's first data set, with a column for each component of a vector variable."""
    schema = batch.schema
    columns = {}
    covariates = {name: [name] for name in schema.covariates}
    for name, column in schema.columns.items():
        if column.width is None:
            columns[name] = column, batch[name][0]
            continue
        terms = schema.terms([name])
        columns |= {
            x: (Column.of_numbers(values), values) for x, values in zip(terms, batch[name][:, 0])
        }
        if name in covariates:
            covariates[name] = terms
    roles = {**schema.roles, "covariates": tuple(x for terms in covariates.values() for x in terms)}
    return Grid(list(columns), list(columns.values()), roles=roles)


def _read_workbook(content: bytes, name: str, sheet: str | None) -> Grid:
    import pandas as pd
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = {key: book.get_sheet_by_name(key, load_merged_cells=False) for key in book.sheet_names}
    tables = [key for key, cells in sheets.items() if cells.width > 1 and cells.height > 1]
    chosen = sheets[_choose(sheet, list(sheets), tables or book.sheet_names[:1], name)]
    rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)

    texts = [[cell_text(cell) for cell in row] for row in rows]
    position = find_header(texts[:HEAD_ROWS], name)
    columns = [pa.array(cells[1:], pa.string()) for cells in zip(*texts[position:])]
    lines = np.arange(position + 2, len(rows) + 1)
    grid = trim(Grid(texts[position], columns, lines, {"title": range(1, position + 1)}), name)
    # The texts only show the layout: each cell keeps the type that the sheet gave it.
    cells = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object).loc[grid.lines]
    return attrs.evolve(grid, columns=frame_grid(cells, name).columns)


def _choose(sheet: str | None, keys: list[str], tables: list[str], name: str) -> str:
    """The sheet or R object that the study names, or else the only one that is a table."""
    if sheet is None and len(tables) > 1:
        raise InputError(
            f'there are several tables ({", ".join(tables)}); set "sheet:"', place=name
        )
    if sheet is not None and sheet not in keys:
        raise InputError(f'no sheet "{sheet}"{suggest(sheet, keys)}', place=name)
    return sheet or tables[0]


def _unzipped(content: bytes, name: str) -> bytes:
    unzipped = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    if len(unzipped) > MAX_BYTES:
        raise InputError(f"{name} unzips to over the limit of {MAX_BYTES >> 30} GiB for a table")
    return unzipped


def _read_r(content: bytes, name: str, sheet: str | None, encoding: str | None) -> Any:
    """The data frame that `saveRDS` or `save` wrote. R's dates are already days since 1970."""
    import pandas as pd
    import rdata

    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    classes["POSIXct"] = lambda seconds, _: seconds / _SECONDS_A_DAY
    with warnings.catch_warnings(action="ignore"):  # It warns of each class, such as a tibble's.
        stored = rdata.read_rds(
            io.BytesIO(content), constructor_dict=classes, default_encoding=encoding or "utf-8"
        )
    objects = stored if isinstance(stored, dict) else {name: stored}
    frames = [str(key) for key, value in objects.items() if isinstance(value, pd.DataFrame)]
    if not frames:
        raise InputError("there is no data frame in it", place=name)
    return objects[_choose(sheet, frames, frames, name)]
