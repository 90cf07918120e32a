"""Writing `estimates.parquet` a few cells at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.data.columns import FIT, NUMBERS, RESERVED, STATUSES
from simstudy.results.segment import Segment, stacked, stacked_text
from simstudy.tables import arrow

_GROUP_ROWS = 200_000

Labelled = tuple[Mapping[str, Any], str, Segment]


def estimates_table(labelled: Sequence[Labelled], diagnostics: Sequence[str] | None = None) -> Any:
    """An Arrow table of segments, each given with its scenario's keys and its estimator."""
    keys, estimators, segments = zip(*labelled)
    lengths = [len(segment) for segment in segments]
    if diagnostics is None:
        diagnostics = list(
            {k: None for segment in segments for k in segment.numbers if k not in FIT}
        )
    columns = {name: arrow.from_runs([each[name] for each in keys], lengths) for name in keys[0]}
    columns["replicate"] = arrow.from_numbers(stacked(segments, "replicate"))
    columns["estimator"] = arrow.from_runs(estimators, lengths)
    columns["estimand"] = arrow.from_runs([segment.estimand for segment in segments], lengths)
    columns |= {name: arrow.from_numbers(stacked(segments, name), True) for name in NUMBERS}
    columns["status"] = arrow.from_codes(stacked(segments, "status"), STATUSES)
    columns["message"] = arrow.from_codes(*stacked_text(segments, "message"))
    columns["seconds"] = arrow.from_numbers(stacked(segments, "seconds"), True)
    for name in diagnostics:
        shown = f"diagnostic_{name}" if name in RESERVED or name in columns else name
        columns[shown] = arrow.from_numbers(stacked(segments, name), True)
    for name in ("warning", "traceback"):
        columns[name] = arrow.from_codes(*stacked_text(segments, name))
    return pa.Table.from_arrays(list(columns.values()), list(columns))


class EstimatesFile:
    def __init__(self, path: Path, keys: Mapping[str, Any], diagnostics: Sequence[str]) -> None:
        self.diagnostics = diagnostics
        nothing = {"replicate": np.zeros(0, np.int64), "status": np.zeros(0, np.int8)}
        schema = estimates_table([(keys, "", Segment("", "", nothing))], diagnostics).schema
        varied = ("estimate", "se", "lower", "upper", "p_value", "replicate", *diagnostics)
        self.writer = pq.ParquetWriter(
            path,
            schema,
            use_dictionary=[name for name in schema.names if name not in varied],
            write_statistics=[*keys, "estimator"],
            store_schema=False,  # So that text is read back as text, and not as categories.
        )
        self.waiting: list[Labelled] = []
        self.rows = 0

    def add(self, keys: Mapping[str, Any], estimator: str, segment: Segment) -> None:
        for start in range(0, len(segment), _GROUP_ROWS):
            piece = segment.rows(slice(start, start + _GROUP_ROWS))
            self.waiting.append((keys, estimator, piece))
            self.rows += len(piece)
            if self.rows >= _GROUP_ROWS:
                self._write()

    def _write(self) -> None:
        if self.waiting:
            self.writer.write_table(estimates_table(self.waiting, self.diagnostics))
        self.waiting, self.rows = [], 0

    def close(self) -> None:
        self._write()
        self.writer.close()
