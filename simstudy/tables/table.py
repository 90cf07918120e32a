"""A table of data whose columns are typed when they are asked for."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from simstudy.data import Batch, Column, FloatArray
from simstudy.errors import InputError, suggest
from simstudy.tables.spreadsheet import unguard
from simstudy.tables.text import MAX_BYTES, tidy

if TYPE_CHECKING:
    from simstudy.tables.grid import Grid

#: What pandas and R call a column that has no name.
_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__")


@attrs.frozen
class TableFile:
    """A file of data, and how to read it.

    Attributes:
        path: A CSV, Excel, Parquet, Stata, SPSS, SAS or R file, which may be gzipped.
        sheet: The sheet of a workbook, or the data frame of an R workspace, if it has several.
        decimal: The decimal mark of a text file, for when "1,234" could be read either way.
        encoding: The encoding of its text, such as cp1250. By default it is detected.
        na: Further numbers or texts that stand for a missing value, such as -99.
    """

    path: str
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    na: tuple[str | float, ...] = ()

    def read(self, located: Path) -> Table:
        """The table at `located`, which is where `path` leads. It is parsed on first use."""
        try:
            if located.stat().st_size > MAX_BYTES:
                raise InputError(f"{located} is over the limit of {MAX_BYTES >> 30} GiB")
            content = located.read_bytes()
        except OSError as error:
            siblings = [path.name for path in located.parent.glob("*" + located.suffix)]
            near = suggest(located.name, siblings)
            raise InputError(f"cannot read {located}: {error.strerror}{near}") from None

        def load() -> Grid:
            from simstudy.tables.formats import read_grid

            return read_grid(content, located.name, self.sheet, self.encoding)

        options = [str(x) for x in (self.sheet, self.decimal, self.encoding, self.na) if x]
        is_windows_text = b"\r" in content and b"\0" not in content
        any_line_endings = content.replace(b"\r\n", b"\n") if is_windows_text else content
        digest = hashlib.sha256(any_line_endings).hexdigest() + ";".join(options)
        return Table(located.name, digest, load, self.decimal, self.na)


class _CellsOnDemand(Sequence[Any]):
    """A grid's columns, which are loaded when one is first asked for."""

    def __init__(self, load: Callable[[], Grid]) -> None:
        self._load = load

    @cached_property
    def _columns(self) -> Sequence[Any]:
        return self._load().columns

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int | slice) -> Any:
        return self._columns[position]


@attrs.define(slots=False, eq=False, repr=False)
class Table:
    """Named columns, from a file, a data frame or a generator's sample.

    A column is typed when it is asked for, so one that a study does not use never stops it.
    `name` is what messages call the table, and `digest` names its content.
    """

    name: str
    digest: str
    _load: Callable[[], Grid]
    _decimal: str | None = None
    _na: Sequence[str | float] = ()
    _unseen: Table | None = None
    _typed: dict[tuple[str, bool], tuple[Column, FloatArray]] = attrs.field(factory=dict)

    @staticmethod
    def read(path: Path, **options: Any) -> Table:
        """The table in a file, with the options of `TableFile`."""
        return TableFile(str(path), **options).read(path)

    @staticmethod
    def of_frame(frame: Any, name: str = "the data frame", na: Sequence[str | float] = ()) -> Table:
        """The table in a pandas data frame."""
        import pandas as pd

        from simstudy.tables.formats import frame_grid

        grid = frame_grid(frame, name)
        digest = hashlib.sha256(repr((grid.names, na)).encode())
        for series in grid.columns:
            cells = series.map(repr) if series.dtype == object else series
            hashes = pd.util.hash_pandas_object(cells, index=False)
            digest.update(repr(series.dtype).encode() + hashes.to_numpy().tobytes())
        return Table(name, digest.hexdigest(), lambda: grid, na=na)

    @staticmethod
    def of_draw(name: str, digest: str, draw: Callable[[str], Batch]) -> Table:
        """One data set of a generator, which `draw(purpose)` makes when it is first needed."""
        from simstudy.tables.formats import sample_grid

        unseen = Table(name, digest, lambda: sample_grid(draw("test")))
        return Table(name, digest, lambda: sample_grid(draw("train")), unseen=unseen)

    def for_testing(self) -> Table:
        """The table as test rows. A generator's sample is drawn afresh, so that it is unseen."""
        return self._unseen or self

    @cached_property
    def grid(self) -> Grid:
        """The cells as the file has them, and what was skipped."""
        return self._load()

    def release_cells(self) -> None:
        """Free the cells' memory, but keep the typed columns. Another column reads them again."""
        self.grid = attrs.evolve(self.grid, columns=_CellsOnDemand(self._load))

    @cached_property
    def _header(self) -> list[str]:
        return [unguard(tidy(name)) for name in self.grid.names]

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns that have one."""
        return [name for name in self._header if not _UNNAMED.fullmatch(name)]

    def place(self, row: int) -> str:
        """The file and line of the row at a position, for a message."""
        lines = self.grid.lines
        return f"{self.name}, row {row + 1}" if lines is None else f"{self.name}:{lines[row]}"

    def own_name(self, name: str) -> str:
        """The table's spelling of a name, which may differ in case."""
        if name in self.names:
            return name
        alike = [own for own in self.names if own.casefold() == name.casefold()]
        if len(alike) != 1:
            raise InputError(f'{self.name} has no column "{name}"{suggest(name, self.names)}')
        return alike[0]

    def require(self, names: Iterable[str]) -> None:
        """Raise `InputError` unless each of `names` is a column."""
        for name in names:
            self.own_name(name)

    def column(self, name: str, categorical: bool = False) -> tuple[Column, FloatArray]:
        """A column's type, and its stored values of shape (rows,)."""
        from simstudy.tables.cells import ColumnReader

        name = self.own_name(name)
        if self.names.count(name) > 1:
            raise InputError(f'two columns are called "{name}"', place=self.name)
        if (name, categorical) not in self._typed:
            reader = ColumnReader(
                name, self.place, categorical, self._na, self._decimal, self.grid.points_may_group
            )
            cells = self.grid.columns[self._header.index(name)]
            self._typed[name, categorical] = reader.read(
                cells, self.grid.value_labels.get(name, {})
            )
        return self._typed[name, categorical]

    def numbers(self, name: str) -> FloatArray:
        """A column that must hold numbers, of shape (rows,)."""
        column, values = self.column(name)
        if any(isinstance(label, str) for label in column.labels):
            raise InputError(f'column "{name}" holds text, not numbers', place=self.name)
        return column.decode(values).astype(float)
