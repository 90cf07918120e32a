"""Fits on disk: parts that are added by atomic rename and never rewritten."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from simstudy.data import IntArray
from simstudy.data.columns import ANY_ESTIMAND, ERROR, OK
from simstudy.results.parts import (
    DecodedPart,
    Entry,
    Ranges,
    part_files,
    read_footer,
    sequence_number,
    write_part,
)
from simstudy.results.segment import Segment, merge_alike

#: The outcome of a fit that is yet to be computed.
MISSING = -1
#: Rows are written once they have waited this long, or are this many.
FLUSH_SECONDS = 2.0
FLUSH_ROWS = 250_000
#: Up to a store's `longest_wait`, rows may wait for this fraction of the time since it opened.
_WAIT_FRACTION = 0.1
_CACHED_ROWS = 600_000
#: Of the rows decoded around a cell, these precede it: the reference estimator is read early.
_FRACTION_BEHIND = 0.2


class Store:
    """The fits in a folder of parts. Where parts hold the same fit, the later one counts.

    Attributes:
        folder: Where the parts are.
        timeout: The study's time limit for a fit, in seconds.
        parts: The sound parts, from the oldest to the newest.
        damaged: The parts that do not match their checksums. Their fits count as missing.
        longest_wait: The seconds for which rows may come to wait, if longer than `FLUSH_SECONDS`.
    """

    def __init__(self, folder: Path, timeout: float | None = None) -> None:
        self.folder = folder
        self.timeout = timeout
        self.parts: list[Path] = []
        self.damaged: list[Path] = []
        self.longest_wait = 0.0
        self._footers: dict[Path, list[Entry] | None] = {}
        self._entries: dict[str, dict[Path, list[Entry]]] = {}  # By cell, then part.
        self._cache = _PartCache()
        self._unwritten: list[Segment] = []
        self._unwritten_rows = 0
        self._opened_at = self._flushed_at = time.monotonic()
        self._last_number = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in the parts that other processes have written since it last looked."""
        paths = part_files(self.folder)
        new_paths = [path for path in paths if path not in self._footers]
        with ThreadPoolExecutor() as pool:  # Hashing frees the interpreter's lock.
            self._footers.update(zip(new_paths, pool.map(read_footer, new_paths)))
        self._last_number = max(map(sequence_number, paths), default=0)
        self.parts = []
        self.damaged = []
        self._entries = {}
        for path in paths:
            entries = self._footers[path]
            if entries is None:
                self.damaged.append(path)
            else:
                self._register(path, entries)

    def _register(self, path: Path, entries: Iterable[Entry]) -> None:
        self.parts.append(path)
        for entry in entries:
            self._entries.setdefault(entry.cell, {}).setdefault(path, []).append(entry)

    def add(self, segments: Sequence[Segment]) -> None:
        """Take in rows, and write what has gathered if it is time to."""
        self._unwritten += segments
        self._unwritten_rows += sum(map(len, segments))
        now = time.monotonic()
        wait = max(FLUSH_SECONDS, min(_WAIT_FRACTION * (now - self._opened_at), self.longest_wait))
        if self._unwritten_rows > FLUSH_ROWS or now - self._flushed_at > wait:
            self.flush()

    def flush(self) -> None:
        """Write the rows that have gathered as a new part. Only then can they be read."""
        if not self._unwritten:
            return
        self._last_number += 1
        segments = merge_alike(self._unwritten)
        path, entries, part = write_part(self.folder, self._last_number, segments, self.timeout)
        self._cache.keep(path, part)
        self._footers[path] = entries
        self._register(path, entries)
        self._unwritten = []
        self._unwritten_rows = 0
        self._flushed_at = time.monotonic()

    def entries(self, cell: str) -> list[Entry]:
        """What the parts' footers say about a cell, from the oldest part to the newest."""
        return [entry for entries in self._entries.get(cell, {}).values() for entry in entries]

    def outcomes(self, cell: str, count: int, estimand: str | None = None) -> IntArray:
        """`OK`, `ERROR` or `MISSING` for replicates 1 to `count`, of shape (count,).

        Without an `estimand`, a fit that failed for any estimand is an `ERROR`. A fit that
        outlasted a shorter time limit than this store's counts as missing.
        """
        outcomes = np.full(count, MISSING, dtype=np.int8)
        for entries in self._entries.get(cell, {}).values():
            if estimand is not None:
                entries = [entry for entry in entries if entry.estimand in (estimand, ANY_ESTIMAND)]
            for entry in entries:
                _fill(outcomes, entry.replicates, OK)
            for entry in entries:
                _fill(outcomes, entry.failed, ERROR)
            for entry in entries:
                if entry.timed_out and self._allows_longer_than(entry.timeout):
                    _fill(outcomes, entry.timed_out, MISSING)
        return outcomes

    def _allows_longer_than(self, timeout: float | None) -> bool:
        return not self.timeout or self.timeout > (timeout or 0)

    def read(self, cell: str, count: int) -> list[Segment]:
        """A cell's rows for replicates 1 to `count`, in a segment for each estimand."""
        parts = self._entries.get(cell, {})
        # For each replicate, the last part that holds it. The extra place stands for every
        # replicate beyond `count`, and matches no part.
        last_part = np.full(count + 1, -1, dtype=np.int32)
        for position, entries in enumerate(parts.values()):
            for entry in entries:
                _fill(last_part, entry.replicates, position)
        last_part[count] = -1

        # Shards, or rounds of replicates, spread each cell over many parts. All must stay cached.
        window = _CACHED_ROWS // (len(parts) + 1)
        segments = []
        for position, (path, entries) in enumerate(parts.items()):
            for entry in entries:
                first_replicate = entry.replicates[0][0]
                if first_replicate > count:
                    continue
                segment = self._cache.segment(path, entry, window)
                is_current = last_part.take(segment.replicate - 1, mode="clip") == position
                segments.append(segment.where(is_current))
        return merge_alike([segment for segment in segments if len(segment)], consume=True)


def _fill(by_replicate: IntArray, ranges: Ranges, value: int) -> None:
    """Set the places of these replicates, in an array that starts with replicate 1."""
    for start, stop in ranges:
        by_replicate[start - 1 : stop - 1] = value


class _PartCache:
    """The rows that were last written or read. Cells tend to be read in the order of writing."""

    def __init__(self) -> None:
        self._parts: OrderedDict[Path, DecodedPart] = OrderedDict()
        self._rows = 0

    def segment(self, path: Path, entry: Entry, window: int) -> Segment:
        """An entry's rows. If they must be decoded, so are those around them, `window` in all."""
        if path not in self._parts or not self._parts[path].holds(entry):
            spare_rows = max(window - entry.length, 0)
            start = max(entry.start - int(_FRACTION_BEHIND * spare_rows), 0)
            self.keep(path, DecodedPart.read(path, start, start + entry.length + spare_rows))
        self._parts.move_to_end(path)
        return self._parts[path].segment(entry)

    def keep(self, path: Path, part: DecodedPart) -> None:
        """Hold these rows in place of any others of that part."""
        if path in self._parts:
            self._rows -= len(self._parts.pop(path))
        while self._rows > _CACHED_ROWS:
            _, least_recent = self._parts.popitem(last=False)
            self._rows -= len(least_recent)
        self._parts[path] = part
        self._rows += len(part)
