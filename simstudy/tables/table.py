"""A table of data whose columns are typed when they are asked for."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

from simstudy.data import Array, Batch, Column
from simstudy.data.schema import categorize
from simstudy.errors import InputError, suggest
from simstudy.tables.spreadsheet import unguard

if TYPE_CHECKING:
    from simstudy.tables.grid import Grid

MAX_BYTES = 2**31
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ROW_NAMES = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|seqn|index|row(names?)?|subject|patient|key))|.*[a-z]I[Dd]"
)


@attrs.frozen
class TableFile:
    """How a study names a file of data."""

    path: str
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    def read(self, located: Path) -> Table:
        return Table.read(located, self.sheet, self.decimal)


class Table:
    """`digest` names the content. Only the columns that a study uses can raise errors."""

    def __init__(self, name: str, digest: str) -> None:
        self.name, self.digest = name, digest

    @staticmethod
    def read(path: Path, sheet: str | None = None, decimal: str | None = None) -> Table:
        """A CSV, Excel, Parquet or Stata file, by its suffix."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table")
            content = path.read_bytes()
        except OSError as error:
            near = suggest(path.name, (each.name for each in path.parent.glob("*" + path.suffix)))
            raise InputError(f"cannot read {path}: {error.strerror}{near}") from None
        digest = hashlib.sha256(content).hexdigest() + "".join(filter(None, [sheet, decimal]))
        return _GridTable(path.name, digest, lambda: _parse(content, path.name, sheet), decimal)

    @staticmethod
    def of_frame(frame: Any, name: str = "the data frame") -> Table:
        import pandas as pd

        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()
        types = [(key, repr(dtype)) for key, dtype in frame.dtypes.items()]
        digest = hashlib.sha256(hashes + repr(types).encode()).hexdigest()
        return _GridTable(name, digest, lambda: _frame_grid(frame), None)

    @staticmethod
    def of_draw(name: str, digest: str, draw: Callable[[str], Batch]) -> Table:
        """One data set of a generator, drawn when it is first needed."""
        return _DrawnTable(name, digest, draw, "train")

    def for_testing(self) -> Table:
        """The table as test rows. A generator's sample is drawn afresh, so that it is unseen."""
        return self

    @property
    def names(self) -> list[str]:
        raise NotImplementedError

    @property
    def roles(self) -> dict[str, Any]:
        """The roles that the columns had in the generator that made the table."""
        return {}

    def column(self, name: str, categorical: bool = False) -> tuple[Column, Array]:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            self.own_name(name)

    def own_name(self, name: str) -> str:
        """The table's spelling of a name, which may differ in case."""
        if name in self.names:
            return name
        if len(alike := [x for x in self.names if x.casefold() == name.casefold()]) != 1:
            raise InputError(f'{self.name} has no column "{name}"{suggest(name, self.names)}')
        return alike[0]

    def spelt_as(self, wanted: Iterable[str]) -> list[str]:
        """The table's names, with the study's spelling of those that it mentions."""
        spelling = {self.own_name(name): name for name in wanted}
        return [spelling.get(name, name) for name in self.names]

    def numbers(self, name: str) -> Array:
        column, values = self.column(name)
        if column.kind == "category":
            if not all(isinstance(label, int | float) for label in column.labels):
                raise InputError(f'column "{name}" holds text, not numbers', place=self.name)
            return column.decode(values).astype(float)
        return values

    def is_identifier(self, name: str) -> bool:
        """Whether a column names its rows, or is empty, and so measures nothing."""
        column, values = self.column(name)
        if np.isnan(values).all():
            return True
        if column.kind == "category":
            return len(column.labels) > max(len(values) / 2, 10)
        if column.kind != "integer" or len(values) < 10:
            return False
        if _IDENTIFIER.fullmatch(name):
            return len(np.unique(values)) > len(values) / 2
        steps = np.diff(np.sort(values))
        return bool((steps == 1).all() or ((steps > 0).all() and (np.diff(values) > 0).all()))


class _GridTable(Table):
    def __init__(self, name: str, digest: str, load: Callable[[], Grid], mark: str | None) -> None:
        super().__init__(name, digest)
        self._load, self._mark = load, mark
        self._typed: dict[tuple[str, bool], tuple[Column, Array]] = {}

    @cached_property
    def _grid(self) -> Grid:
        return self._load()

    @cached_property
    def _all_names(self) -> list[str]:
        return [unguard(name) for name in self._grid.names]

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._all_names if not _ROW_NAMES.fullmatch(name)]

    @cached_property
    def _marks(self) -> set[str]:
        from simstudy.tables.cells import decimal_marks

        texts = (column for column in self._grid.columns if not hasattr(column, "dtype"))
        return {self._mark} if self._mark else decimal_marks(texts)

    def place(self, row: int) -> str:
        lines = self._grid.lines
        return super().place(row) if lines is None else f"{self.name}:{lines[row]}"

    def column(self, name: str, categorical: bool = False) -> tuple[Column, Array]:
        from simstudy.tables.cells import TextColumn, typed_series

        name = self.own_name(name)
        if (name, categorical) not in self._typed:
            if self.names.count(name) > 1:
                raise InputError(f'two columns are called "{name}"', place=self.name)
            cells = self._grid.columns[self._all_names.index(name)]
            self._typed[name, categorical] = (
                typed_series(name, cells, categorical, self.name)
                if hasattr(cells, "dtype")
                else TextColumn(name, cells, lambda: self._marks, self.place).typed(categorical)
            )
        return self._typed[name, categorical]


class _DrawnTable(Table):
    def __init__(self, name: str, digest: str, draw: Callable[[str], Batch], purpose: str) -> None:
        super().__init__(name, digest)
        self._draw, self._purpose = draw, purpose

    def for_testing(self) -> Table:
        return _DrawnTable(self.name, self.digest, self._draw, "test")

    @cached_property
    def _batch(self) -> Batch:
        return self._draw(self._purpose)

    @cached_property
    def _columns(self) -> dict[str, tuple[Column, Array]]:
        columns = {}
        for name, column in self._batch.schema.columns.items():
            if column.width is None:
                columns[name] = column, self._batch[name][0]
            else:
                parts = zip(self._batch.schema.terms([name]), self._batch[name][:, 0])
                columns |= {term: (Column.of_numbers(values), values) for term, values in parts}
        return columns

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @property
    def roles(self) -> dict[str, Any]:
        schema = self._batch.schema
        covariates = [
            term
            for name in schema.covariates
            for term in ([name] if name in self._columns else schema.terms([name]))
        ]
        return {**schema.roles, "covariates": tuple(covariates)}

    def column(self, name: str, categorical: bool = False) -> tuple[Column, Array]:
        column, values = self._columns[self.own_name(name)]
        return categorize(values) if categorical and not column.labels else (column, values)


def _parse(content: bytes, name: str, sheet: str | None) -> Grid:
    from simstudy.tables import grid

    suffix = Path(name).suffix.lower()
    if suffix in _SHEETS:
        return grid.read_sheet(content, name, sheet)
    if suffix not in (".parquet", ".pq", ".dta"):
        return grid.read_delimited(content, name)
    import pandas as pd

    try:
        frame = (pd.read_stata if suffix == ".dta" else pd.read_parquet)(io.BytesIO(content))
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise InputError(f"cannot read the table: {error}", place=name) from None
    return _frame_grid(frame)


def _frame_grid(frame: Any) -> Grid:
    import pyarrow as pa

    from simstudy.tables.grid import Grid

    if frame.empty:
        raise InputError("the table has no rows")
    columns = [
        pa.array(series.astype("string").str.strip().fillna("").tolist(), pa.string())
        if series.dtype.kind in "OUT" and series.dtype.name != "category"
        else series
        for _, series in frame.items()
    ]
    return Grid([str(name).strip() for name in frame.columns], columns)
