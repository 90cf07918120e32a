"""The table of estimates, which has a row for each fit and estimand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.data.columns import FIT, NUMBERS, RESERVED, STATUSES
from simstudy.results.segment import Segment, stacked, stacked_text
from simstudy.spec.sharing import without_paths
from simstudy.tables import arrow

_ROW_GROUP_SIZE = 100_000
#: Columns that seldom repeat a value, so that Parquet's dictionary encoding would only cost time.
_VARIED_COLUMNS = ("estimate", "se", "lower", "upper", "p_value", "replicate")

#: A scenario's keys, an estimator's label, and some of its rows in that scenario.
LabelledSegment = tuple[Mapping[str, Any], str, Segment]


def estimates_table(
    labelled: Sequence[LabelledSegment],
    diagnostics: Sequence[str] | None = None,
    *,
    with_paths: bool = False,
) -> pa.Table:
    """The segments as one table.

    Args:
        labelled: The segments.
        diagnostics: The columns besides the fixed ones. The default is all that they have.
        with_paths: Whether messages and tracebacks keep their absolute paths.
    """
    scenario_keys, estimators, segments = zip(*labelled)
    lengths = [len(segment) for segment in segments]
    if diagnostics is None:
        names = dict.fromkeys(name for segment in segments for name in segment.numbers)
        diagnostics = [name for name in names if name not in FIT]

    def numbers(name: str) -> pa.Array:
        return arrow.from_numbers(stacked(segments, name), nullable=True)

    def texts(name: str) -> pa.Array:
        codes, distinct = stacked_text(segments, name)
        return arrow.from_codes(
            codes, distinct if with_paths else list(map(without_paths, distinct))
        )

    columns = {}
    for name in scenario_keys[0]:
        columns[name] = arrow.from_values([keys[name] for keys in scenario_keys], repeats=lengths)
    columns["replicate"] = numbers("replicate")
    columns["estimator"] = arrow.from_values(estimators, repeats=lengths)
    columns["estimand"] = arrow.from_values([x.estimand for x in segments], repeats=lengths)
    for name in NUMBERS:
        columns[name] = numbers(name)
    columns["status"] = arrow.from_codes(stacked(segments, "status"), STATUSES)
    columns["message"] = texts("message")
    columns["seconds"] = numbers("seconds")
    for name in diagnostics:
        is_taken = name in RESERVED or name in columns
        columns[f"diagnostic_{name}" if is_taken else name] = numbers(name)
    columns["warning"] = texts("warning")
    columns["traceback"] = texts("traceback")
    return pa.Table.from_arrays(list(columns.values()), list(columns))


class EstimatesFile:
    """Writes `estimates.parquet` a row group at a time, so that memory does not limit a study.

    Args:
        path: The file to write.
        example_keys: Any one scenario's keys, which give the names and types of those columns.
        diagnostics: The columns that the fits have besides the fixed ones.
    """

    def __init__(
        self, path: Path, example_keys: Mapping[str, Any], diagnostics: Sequence[str]
    ) -> None:
        self._diagnostics = diagnostics
        self._unwritten: list[LabelledSegment] = []
        self._unwritten_rows = 0
        self._thread = ThreadPoolExecutor(1)  # Arrow encodes a group while the next is summarised.
        self._writing: Future[None] | None = None

        no_rows = Segment(
            "", "", {"replicate": np.zeros(0, np.int64), "status": np.zeros(0, np.int8)}
        )
        schema = estimates_table([(example_keys, "", no_rows)], diagnostics).schema
        varied = {*_VARIED_COLUMNS, *diagnostics}
        self._writer = pq.ParquetWriter(
            path,
            schema,
            use_dictionary=[name for name in schema.names if name not in varied],
            write_statistics=[*example_keys, "estimator"],
            store_schema=False,  # So that text is read back as text, and not as categories.
        )

    def add(self, scenario_keys: Mapping[str, Any], estimator: str, segment: Segment) -> None:
        """Append one estimator's rows for one scenario and estimand."""
        for start in range(0, len(segment), _ROW_GROUP_SIZE):
            piece = segment.rows(slice(start, start + _ROW_GROUP_SIZE))
            self._unwritten.append((scenario_keys, estimator, piece))
            self._unwritten_rows += len(piece)
            if self._unwritten_rows >= _ROW_GROUP_SIZE:
                self._flush()

    def close(self) -> None:
        """Write the last rows, and finish the file."""
        with self._writer, self._thread:
            self._flush()
            self._finish_writing()

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _flush(self) -> None:
        if self._unwritten:
            table = estimates_table(self._unwritten, self._diagnostics)
            self._finish_writing()
            self._writing = self._thread.submit(self._writer.write_table, table)
        self._unwritten = []
        self._unwritten_rows = 0
