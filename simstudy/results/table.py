"""A derived table, whose rows come in runs that share a scenario."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from simstudy.results.folder import DERIVED
from simstudy.tables.atomic import replacing
from simstudy.tables.spreadsheet import write_csv


class KeyedTable:
    def __init__(self, columns: Sequence[str], keys: Iterable[str] = ()) -> None:
        self.columns, self.key_names = columns, list(keys)
        self.keys: list[Mapping[str, Any]] = []
        self.runs: list[Sequence[tuple[Any, ...]]] = []
        self.partial = False

    def add(self, keys: Mapping[str, Any], rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            self.keys.append(keys)
            self.runs.append(rows)

    def carry_over(self, path: Path, metrics: Collection[str]) -> None:
        """Keep an earlier summary's rows for metrics that cannot be computed now."""
        for row in read_rows(path):
            if row["metric"] in metrics:
                keys = {name: row[name] for name in self.key_names}
                self.add(keys, [tuple(row[name] for name in self.columns)])

    def arrow(self) -> Any:
        import pyarrow as pa

        from simstudy.tables.arrow import from_runs

        lengths = [len(run) for run in self.runs]
        names = self.keys[0] if self.keys else self.key_names
        columns = {name: from_runs([keys[name] for keys in self.keys], lengths) for name in names}
        rows = list(itertools.chain.from_iterable(self.runs))
        for index, name in enumerate(self.columns):
            columns[name] = from_runs([row[index] for row in rows])
        if self.partial:
            columns["partial"] = from_runs([True], len(rows))
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def write(self, folder: Path, name: str, even_if_empty: bool) -> None:
        """A CSV file for people, and a Parquet file that keeps the types and texts exact."""
        import pyarrow.parquet as pq

        shown, exact = folder / f"{name}.csv", folder / DERIVED / f"{name}.parquet"
        table = self.arrow()
        with replacing(exact) as draft:
            pq.write_table(table, draft, store_schema=False)
        if self.runs or even_if_empty:
            write_csv(shown, table)
        else:
            shown.unlink(missing_ok=True)


def read_rows(path: Path, limit: int | None = None) -> list[dict[str, Any]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        rows: list[dict[str, Any]] = file.read(use_threads=False).slice(0, limit).to_pylist()
    return rows
