"""Opening a folder's tables as they are. Nothing here writes, and nothing needs the store."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from simstudy.errors import InputError, suggest
from simstudy.results.folder import ESTIMATES
from simstudy.results.table import DerivedTable, DerivedTables

if TYPE_CHECKING:
    import pyarrow as pa

    from simstudy.results.estimates_reader import EstimatesReader

#: A table's file is read into memory if it is no larger than this, and otherwise kept open.
_MOST_BYTES_IN_MEMORY = 32 * 2**20
_OPEN_FILES_CAN_BE_REPLACED = os.name != "nt"


def has_tables(folder: Path) -> bool:
    """Whether the folder has any table to open."""
    paths = [ESTIMATES, *DerivedTables.empty([]).file_names()]
    return any((folder / path).exists() for path in paths)


class StoredTables:
    """A folder's tables at one moment. They stay readable when other files take their place.

    Args:
        folder: The folder that holds them.
        key_names: The columns that name a scenario.
    """

    def __init__(self, folder: Path, key_names: Sequence[str]) -> None:
        self._folder = folder
        self._tables = {table.name: table for table in DerivedTables.empty(key_names)}
        self._parquet_files: dict[str, pa.NativeFile] = {}
        self._csv_files: dict[str, pa.NativeFile] = {}
        if (folder / ESTIMATES).exists():
            self._parquet_files["estimates"] = _snapshot(folder / ESTIMATES)
        for name, table in self._tables.items():
            if table.parquet_file(folder).exists():
                self._parquet_files[name] = _snapshot(table.parquet_file(folder))
            elif table.csv_file(folder).exists():
                self._csv_files[name] = _snapshot(table.csv_file(folder))

    @property
    def has_estimates(self) -> bool:
        """False if `estimates.parquet` was left out of a copy of the folder."""
        return self.has("estimates")

    def has(self, name: str) -> bool:
        """Whether one of the tables has a file."""
        return name in self._parquet_files or name in self._csv_files

    def arrow(self, name: str) -> pa.Table:
        """One of the tables. One that has no file has no rows."""
        import pyarrow.parquet as pq

        if name == "estimates":
            return pq.ParquetFile(self._estimates_file()).read(use_threads=False)
        if name not in self._tables:
            names = ["estimates", *self._tables]
            raise InputError(f'there is no table "{name}"{suggest(name, names)}')
        if name in self._parquet_files:
            return pq.ParquetFile(self._parquet_files[name]).read(use_threads=False)
        if name in self._csv_files:
            return self._read_csv(self._tables[name])
        return self._tables[name].to_arrow()

    @cached_property
    def estimates(self) -> EstimatesReader:
        """The estimates, to read a cell at a time."""
        from simstudy.results.estimates_reader import EstimatesReader

        return EstimatesReader(self._estimates_file())

    def _estimates_file(self) -> pa.NativeFile:
        if not self.has_estimates:
            raise InputError(f"{self._folder} has no {ESTIMATES}, and no stored fits to make it")
        return self._parquet_files["estimates"]

    def _read_csv(self, table: DerivedTable) -> pa.Table:
        """The estimates tell the factors' types, which CSV loses: the level "01" is not 1."""
        import pyarrow.parquet as pq

        key_types = {}
        if self.has_estimates:
            schema = pq.read_schema(self._estimates_file())
            key_types = {name: schema.field(name).type for name in self.estimates.key_names}
        file = self._csv_files[table.name]
        file.seek(0)
        return table.read_csv(file, key_types)


def _snapshot(path: Path) -> pa.NativeFile:
    import pyarrow as pa

    if path.stat().st_size <= _MOST_BYTES_IN_MEMORY:
        return pa.BufferReader(path.read_bytes())
    if _OPEN_FILES_CAN_BE_REPLACED:
        return pa.OSFile(str(path))
    copy = tempfile.TemporaryFile()  # noqa: SIM115  (Arrow closes it)
    with path.open("rb") as file:
        shutil.copyfileobj(file, copy)
    return pa.PythonFile(copy, mode="r")
