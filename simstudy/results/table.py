"""The tables that are derived from the store: their columns and their files."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from simstudy.data.columns import RANKING, SUMMARY
from simstudy.results.folder import DERIVED
from simstudy.tables.atomic import replacing
from simstudy.tables.spreadsheet import unguard, write_csv

if TYPE_CHECKING:
    import pyarrow as pa

_SUMMARY = (*SUMMARY, "truth")
_COMPARISONS = ("estimand", "estimator", "versus", "metric", "value", "mcse", "used")
_RANKING = ("estimand", "estimator", *RANKING)
_CONVERGENCE = ("estimator", "estimand", "rate", "mcse", "sizes")
_ADJUSTMENTS = ("property", "asked", "achieved")
_CRITERIA = (
    "criterion",
    "column",
    "statistic",
    "value",
    "p_value",
    "p_adjusted",
    "genuine",
    "size",
    "setting",
)
_REAL_COLUMNS = {"value", "mcse", "truth", "rate", "achieved", "p_value", "p_adjusted", "genuine"}
_REAL_COLUMNS |= {"rmse", "rmse_ratio"}
_WHOLE_COLUMNS = {"used", "failed", "sizes", "size"}


def summary_header(folder: Path) -> list[str]:
    """The columns of a folder's `summary.csv`, or none if it has no such file."""
    path = folder / "summary.csv"
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header = list(map(unguard, next(csv.reader(file), [])))
    return header if set(SUMMARY) <= set(header) else []


class DerivedTable:
    """A table that is filled a scenario at a time. Each row starts with its scenario's keys.

    The keys are held once for each group of rows, and repeated by NumPy when the table is
    written. `pyarrow.Table.from_pylist` would need a dictionary for each row, and imports pandas.
    """

    def __init__(self, name: str, key_names: Sequence[str], columns: Sequence[str]) -> None:
        self.name = name
        self._key_names = key_names
        self._columns = columns
        self._keys: list[Mapping[str, Any]] = []
        self._groups: list[Sequence[tuple[Any, ...]]] = []

    def csv_file(self, folder: Path) -> Path:
        """The file for people to read."""
        return folder / f"{self.name}.csv"

    def parquet_file(self, folder: Path) -> Path:
        """The file that keeps the types and texts exact."""
        return folder / DERIVED / f"{self.name}.parquet"

    def add(self, keys: Mapping[str, Any], rows: Sequence[tuple[Any, ...]]) -> None:
        """Add rows that share these keys. Each has a value for each of the other columns."""
        if rows:
            self._keys.append(keys)
            self._groups.append(rows)

    def clear(self) -> None:
        """Drop every row."""
        self._keys, self._groups = [], []

    def carry_over(self, folder: Path, metrics: Collection[str]) -> None:
        """Add the rows that the folder's earlier copy of this summary has for these metrics."""
        import pyarrow.parquet as pq

        if not self.parquet_file(folder).exists():
            return
        with pq.ParquetFile(self.parquet_file(folder).absolute()) as file:
            earlier_rows = file.read(use_threads=False).to_pylist()
        truths = {
            (*keys.values(), *row[:2]): row[_SUMMARY.index("truth")]
            for keys, group in zip(self._keys, self._groups)
            for row in group
        }
        for row in earlier_rows:
            if row["metric"] in metrics:
                keys = {name: row[name] for name in self._key_names}
                if "truth" not in row:  # Format 1 has no such column.
                    row["truth"] = truths.get((*keys.values(), row["estimator"], row["estimand"]))
                self.add(keys, [tuple(row[name] for name in self._columns)])

    def write(self, folder: Path, *, partial: bool = False, even_if_empty: bool = False) -> None:
        """Write both files. `partial` adds a column that says so; no rows means no CSV file."""
        import pyarrow.parquet as pq

        table = self.to_arrow(partial)
        with replacing(self.parquet_file(folder)) as draft:
            pq.write_table(table, draft, store_schema=False)
        if self._groups or even_if_empty:
            write_csv(self.csv_file(folder), table)

    def read_csv(self, file: pa.NativeFile, key_types: Mapping[str, pa.DataType]) -> pa.Table:
        """The table from its CSV file, with the types and texts that it was written from."""
        import pyarrow as pa
        import pyarrow.csv

        types = dict.fromkeys(["generator", "failure", *self._columns], pa.string())
        real_columns = ["refit_sd", *_REAL_COLUMNS.intersection(self._columns)]
        types |= dict.fromkeys(real_columns, pa.float64())
        types |= dict.fromkeys(["n", *_WHOLE_COLUMNS.intersection(self._columns)], pa.int64())
        types |= {name: key_types[name] for name in key_types if name in self._key_names}
        table = pyarrow.csv.read_csv(
            file,
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
        )
        columns = [
            pa.array(map(unguard, column.to_pylist()), pa.string())
            if pa.types.is_string(column.type)
            else column
            for column in table.columns
        ]
        return pa.Table.from_arrays(columns, list(map(unguard, table.column_names)))

    def to_arrow(self, partial: bool = False) -> pa.Table:
        """The rows so far."""
        import pyarrow as pa

        from simstudy.tables.arrow import from_values

        group_sizes = [len(group) for group in self._groups]
        rows = list(itertools.chain.from_iterable(self._groups))
        columns = {}
        for name in self._key_names:
            columns[name] = from_values([keys[name] for keys in self._keys], repeats=group_sizes)
        for position, name in enumerate(self._columns):
            columns[name] = from_values([row[position] for row in rows])
        if partial:
            columns["partial"] = from_values([True], repeats=len(rows))
        return pa.Table.from_arrays(list(columns.values()), list(columns))


class DerivedTables(NamedTuple):
    """Every table of a results folder but the estimates."""

    summary: DerivedTable
    summary_common: DerivedTable
    comparisons: DerivedTable
    ranking: DerivedTable
    convergence: DerivedTable
    adjustments: DerivedTable
    criteria: DerivedTable

    @classmethod
    def empty(
        cls, key_names: Sequence[str], has_failed_criteria: bool = False, has_refits: bool = False
    ) -> DerivedTables:
        """Tables with no rows, for scenarios that are named by these columns."""
        keys_but_n = [name for name in key_names if name != "n"]
        criteria_columns = (*_CRITERIA, "failure") if has_failed_criteria else _CRITERIA
        spread = ("refit_sd",) if has_refits else ()
        return cls(
            DerivedTable("summary", key_names, (*_SUMMARY, *spread)),
            DerivedTable("summary_common", key_names, (*_SUMMARY, *spread)),
            DerivedTable("comparisons", key_names, (*_COMPARISONS, *spread)),
            DerivedTable("ranking", key_names, _RANKING),
            DerivedTable("convergence", keys_but_n, _CONVERGENCE),
            DerivedTable("adjustments", key_names, _ADJUSTMENTS),
            DerivedTable("criteria", ["generator"], criteria_columns),
        )

    def file_names(self) -> list[str]:
        """The paths of the tables' files, relative to the results folder."""
        here = Path()
        return [
            path.as_posix()
            for table in self
            for path in (table.csv_file(here), table.parquet_file(here))
        ]
