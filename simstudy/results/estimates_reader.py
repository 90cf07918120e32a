"""Reading single cells of `estimates.parquet`, which is all that a shared folder may have."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.data import IntArray
from simstudy.data.columns import STATUSES, TEXTS
from simstudy.results.parts import DecodedPart, Entry
from simstudy.results.segment import Segment, merge
from simstudy.tables.arrow import from_numbers, to_numbers

_CACHED_ROW_GROUPS = 3


class _Span(NamedTuple):
    """Rows `start` to `stop` of one row group."""

    row_group: int
    start: int
    stop: int


#: What a segment's rows share: the value of each key column, the estimator and the estimand.
SegmentName = tuple[tuple[Any, ...], str, str]


class EstimatesReader:
    """Decodes a row group at a time, so that memory does not limit a report.

    Attributes:
        key_names: The columns that name a scenario.
    """

    def __init__(self, file: pa.NativeFile) -> None:
        text_columns = ["estimator", "estimand", "status", *TEXTS]
        self._file = pq.ParquetFile(file, read_dictionary=text_columns)
        names: list[str] = self._file.schema_arrow.names
        self.key_names = names[: names.index("replicate")]
        self._naming_columns = [*self.key_names, "estimator", "estimand"]
        self._columns = [name for name in names if name not in self._naming_columns]
        self._decoded = lru_cache(_CACHED_ROW_GROUPS)(self._decode)

    @property
    def names(self) -> list[SegmentName]:
        """Every segment's name, in the order of the file."""
        return list(self._spans)

    def segment(self, name: SegmentName, most: int | None = None) -> Segment | None:
        """The rows of this name, if there are any, or only those up to replicate `most`."""
        _, _, estimand = name
        pieces = []
        for row_group, start, stop in self._spans.get(name, ()):
            if most is not None:
                stop = min(stop, start + most)
            entry = Entry("", estimand, start, stop - start, self._columns, [], [], [], None)
            pieces.append(self._decoded(row_group).segment(entry))
            if most is not None and pieces[-1].replicate[-1] >= most:
                break
        if not pieces:
            return None
        segment = merge(pieces)
        return segment if most is None else segment.where(segment.replicate <= most)

    @cached_property
    def _spans(self) -> Mapping[SegmentName, list[_Span]]:
        spans = defaultdict(list)
        for row_group in range(self._file.num_row_groups):
            for name, start, stop in self._runs_of_equal_names(row_group):
                spans[name].append(_Span(row_group, start, stop))
        return dict(spans)

    def _runs_of_equal_names(self, row_group: int) -> Iterator[tuple[SegmentName, int, int]]:
        table = self._file.read_row_group(row_group, self._naming_columns, use_threads=False)
        columns = [_coded(table[name]) for name in self._naming_columns]
        changes = np.logical_or.reduce([codes[1:] != codes[:-1] for codes, _ in columns])
        edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(table)]
        for start, stop in itertools.pairwise(edges):
            *scenario, estimator, estimand = (values[codes[start]] for codes, values in columns)
            yield (tuple(scenario), estimator, estimand), start, stop

    def _decode(self, row_group: int) -> DecodedPart:
        table = self._file.read_row_group(row_group, self._columns, use_threads=False)
        not_a_number = from_numbers(np.array([np.nan]))[0]
        decoded = DecodedPart({}, {})
        for name in self._columns:
            column = table[name]
            if name in TEXTS:
                decoded.texts[name] = _coded(column)
            elif name == "status":
                codes, statuses = _coded(column)
                decoded.numbers[name] = np.array([STATUSES.index(x) for x in statuses])[codes]
            else:
                filled = column.fill_null(not_a_number) if column.null_count else column
                decoded.numbers[name] = to_numbers(filled.combine_chunks())
        return decoded


def _coded(column: pa.ChunkedArray) -> tuple[IntArray, list[Any]]:
    """A code for each row, and the value of each code."""
    coded = column.combine_chunks()
    if not pa.types.is_dictionary(coded.type):
        coded = coded.dictionary_encode(null_encoding="encode")
    return to_numbers(coded.indices), coded.dictionary.to_pylist()
