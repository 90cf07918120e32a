"""Fits on disk: Parquet parts that are added by atomic rename and never rewritten.

A part's name holds its sequence number and checksum. Its footer lists its segments, so that
what is missing can be told without decoding a row. Where parts overlap, the later one counts.
"""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.data import Array
from simstudy.data.columns import ERROR, OK, TEXTS, TIMEOUT
from simstudy.results.segment import Segment, as_ranges, merge_alike, stacked, stacked_text
from simstudy.tables.atomic import write_whole

MISSING = -1
FLUSH_SECONDS = 2.0
FLUSH_ROWS = 250_000
_CACHED_ROWS = 600_000


class Entry(NamedTuple):
    """One segment in a footer. `ranges`, `failed` and `late` are runs of replicates."""

    cell: str
    estimand: str
    start: int
    length: int
    columns: list[str]
    ranges: list[list[int]]
    failed: list[list[int]]
    late: list[list[int]]
    timeout: float | None


def _checksum(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _footer(path: Path) -> bytes | None:
    """None if the part is damaged."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        if not hashlib.file_digest(file, "sha256").hexdigest().startswith(path.stem[-16:]):
            return None
        return bytes(pq.read_metadata(file).metadata[b"simstudy"])


class Store:
    def __init__(self, folder: Path, timeout: float | None = None) -> None:
        self.folder, self.timeout = folder, timeout
        self.parts: list[Path] = []
        self.damaged: list[Path] = []
        self._index: dict[str, dict[Path, list[Entry]]] = {}
        self._decoded: OrderedDict[Path, dict[str, Any]] = OrderedDict()
        self._buffer: list[Segment] = []
        self._buffered_rows = self._decoded_rows = 0
        self._flushed_at = time.monotonic()
        found = sorted(folder.glob("[0-9]*-*.parquet"))
        self._sequence = int(found[-1].name.partition("-")[0]) if found else 0
        with ThreadPoolExecutor() as pool:  # Hashing frees the interpreter's lock.
            for path, footer in zip(found, pool.map(_footer, found)):
                if footer is None:
                    self.damaged.append(path)
                else:
                    self._register(path, (Entry(*fields) for fields in json.loads(footer)))

    def _register(self, path: Path, entries: Iterable[Entry]) -> None:
        self.parts.append(path)
        for entry in entries:
            self._index.setdefault(entry.cell, {}).setdefault(path, []).append(entry)

    def add(self, segments: Sequence[Segment]) -> None:
        """Take in rows, and write what has gathered if it is time to."""
        self._buffer += segments
        self._buffered_rows += sum(map(len, segments))
        if self._buffered_rows > FLUSH_ROWS or time.monotonic() - self._flushed_at > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if not self._buffer:
            return
        segments = merge_alike(self._buffer)
        starts = np.cumsum([0, *map(len, segments)]).tolist()
        entries = [self._entry(segment, start) for segment, start in zip(segments, starts)]
        content = _encoded(segments, entries)
        self._sequence += 1
        path = self.folder / f"{self._sequence:08d}-{_checksum(content)}.parquet"
        write_whole(path, content)
        self._register(path, entries)
        self._buffer, self._buffered_rows, self._flushed_at = [], 0, time.monotonic()

    def _entry(self, segment: Segment, start: int) -> Entry:
        replicate, status = segment.replicate, segment.status
        failed = [replicate[status != OK], replicate[status == TIMEOUT]] if status.any() else []
        runs: Any = [as_ranges(each) for each in (replicate, *(failed or ((), ())))]
        columns = [*segment.numbers, *segment.texts]
        return Entry(
            segment.cell, segment.estimand, start, len(segment), columns, *runs, self.timeout
        )  # type: ignore[call-arg]

    def entries(self, cell: str) -> list[Entry]:
        return [entry for entries in self._index.get(cell, {}).values() for entry in entries]

    def outcomes(self, cell: str, count: int, estimand: str | None = None) -> Array:
        """`OK`, `ERROR` or `MISSING` for replicates 1 to `count`.

        A fit that outlasted a shorter time limit than this store's counts as missing.
        """
        state = np.full(count + 1, MISSING, dtype=np.int8)
        for entries in self._index.get(cell, {}).values():
            entries = [e for e in entries if estimand is None or e.estimand in (estimand, "")]
            expired = [
                e for e in entries if e.late and (self.timeout or math.inf) > (e.timeout or 0)
            ]
            for outcome, runs in (
                (OK, [run for entry in entries for run in entry.ranges]),
                (ERROR, [run for entry in entries for run in entry.failed]),
                (MISSING, [run for entry in expired for run in entry.late]),
            ):
                for start, stop in runs:
                    state[start:stop] = outcome
        return state[1:]

    def read(self, cell: str, count: int) -> list[Segment]:
        """A cell's rows for replicates 1 to `count`, in a segment for each estimand."""
        parts = self._index.get(cell, {})
        latest = np.full(count + 2, -1, dtype=np.int32)
        for number, entries in enumerate(parts.values()):
            for start, stop in (run for entry in entries for run in entry.ranges):
                latest[start : min(stop, count + 1)] = number
        segments = []
        for number, (path, entries) in enumerate(parts.items()):
            for entry in (entry for entry in entries if entry.ranges[0][0] <= count):
                segment = self._segment(path, entry)
                current = latest.take(segment.replicate, mode="clip") == number
                segments.append(segment.where(current))
        return merge_alike([segment for segment in segments if len(segment)], consume=True)

    def _segment(self, path: Path, entry: Entry) -> Segment:
        part, rows = self._part(path), slice(entry.start, entry.start + entry.length)
        numbers = {name: part[name][rows].copy() for name in entry.columns if name not in TEXTS}
        texts = {}
        for name in (name for name in entry.columns if name in TEXTS):
            codes, labels = part[name]
            pairs = zip(numbers["replicate"].tolist(), codes[rows].tolist())
            texts[name] = {replicate: labels[code] for replicate, code in pairs if labels[code]}
        return Segment(entry.cell, entry.estimand, numbers, texts)

    def _part(self, path: Path) -> dict[str, Any]:
        if path not in self._decoded:
            while self._decoded_rows > _CACHED_ROWS:
                self._decoded_rows -= len(self._decoded.popitem(last=False)[1]["replicate"])
            self._decoded[path] = _decoded(path)
            self._decoded_rows += len(self._decoded[path]["replicate"])
        self._decoded.move_to_end(path)
        return self._decoded[path]


def _encoded(segments: Sequence[Segment], entries: Sequence[Entry]) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from simstudy.tables import arrow

    names = dict.fromkeys(name for entry in entries for name in entry.columns)
    columns = [
        arrow.from_codes(*stacked_text(segments, name))
        if name in TEXTS
        else arrow.from_numbers(stacked(segments, name))
        for name in names
    ]
    table = pa.Table.from_arrays(columns, list(names))
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": ["status", *TEXTS], "write_statistics": False}
    with pq.ParquetWriter(sink, table.schema, compression="lz4", **options) as writer:
        writer.write_table(table, row_group_size=len(table))
        writer.add_key_value_metadata({"simstudy": json.dumps(entries, separators=(",", ":"))})
    return sink.getvalue()


def _decoded(path: Path) -> dict[str, Any]:
    import pyarrow.parquet as pq

    from simstudy.tables.arrow import to_numbers

    with pq.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    arrays = {name: column.combine_chunks() for name, column in zip(table.column_names, table)}
    return {
        name: (to_numbers(array.indices), array.dictionary.to_pylist())
        if name in TEXTS
        else to_numbers(array)
        for name, array in arrays.items()
    }
