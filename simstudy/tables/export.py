"""Writing a table for the user, as CSV or Parquet."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.data import Batch
from simstudy.errors import InputError
from simstudy.tables.arrow import from_numbers, from_texts
from simstudy.tables.atomic import replacing
from simstudy.tables.spreadsheet import write_csv

#: CSV text under one of these suffixes would open nowhere.
_ONLY_READ = (".xlsx", ".xls", ".ods", ".dta", ".sav", ".xpt", ".sas7bdat", ".rds", ".rdata", ".gz")


def batch_table(batch: Batch) -> Any:
    """The first replicate of a block, with its labels."""
    columns = {}
    for name, values in batch.decoded():
        if values.dtype == object:
            codes = from_numbers(batch[name][0], nullable=True).cast(pa.int32(), safe=False)
            labels = from_texts(list(map(str, batch.schema.columns[name].labels)))
            columns[name] = pa.DictionaryArray.from_arrays(codes, labels)
        else:
            columns[name] = from_numbers(np.asarray(values), nullable=True)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def plain(table: Any) -> Any:
    """With text as text, and not as categories."""
    fields = [f.with_type(getattr(f.type, "value_type", f.type)) for f in table.schema]
    return table.cast(pa.schema(fields))


def write_table(path: Path, table: Any) -> None:
    """Write an Arrow table as Parquet if the suffix says so, and otherwise as CSV."""
    if path.suffix.lower() in _ONLY_READ:
        raise InputError(f"cannot write {path}: give a .csv or .parquet file")
    if path.suffix.lower() != ".parquet":
        write_csv(path, table)
        return
    with replacing(path) as draft:
        pq.write_table(table, draft, store_schema=False)
