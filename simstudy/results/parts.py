"""The format of a part: one Parquet file of stored fits.

A part's name holds its sequence number and checksum, so shards may take the same number and yet
never the same name. Its footer lists its segments, so that what is missing can be told without
decoding a row.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.data import AnyArray, IntArray
from simstudy.data.columns import OK, TEXTS, TIMEOUT
from simstudy.results.segment import Segment, stacked, stacked_text
from simstudy.tables.atomic import write_whole

_FOOTER_KEY = "simstudy"
_CHECKSUM_DIGITS = 16
#: Parquet decodes a group of rows whole, so small groups let a few rows be read cheaply.
_ROW_GROUP_SIZE = 20_000

#: Replicates as `[start, stop]` pairs, each of which stands for `range(start, stop)`.
Ranges = list[list[int]]


class Entry(NamedTuple):
    """One segment in a part's footer, which stores these fields in this order.

    Attributes:
        cell: The cell's key.
        estimand: The estimand's name.
        start: The segment's first row in the part.
        length: Its number of rows.
        columns: The columns that it has.
        replicates: The replicates that it holds.
        failed: Those whose fits failed, for any reason.
        timed_out: Those whose fits outlasted `timeout`.
        timeout: The time limit of a fit, in seconds, when they were computed.
    """

    cell: str
    estimand: str
    start: int
    length: int
    columns: list[str]
    replicates: Ranges
    failed: Ranges
    timed_out: Ranges
    timeout: float | None


@attrs.frozen(eq=False)
class DecodedPart:
    """A part's rows, or a run of them.

    Attributes:
        numbers: The columns of numbers, each of shape (rows,).
        texts: The columns of text, each as codes of shape (rows,) and the codes' texts.
        start: The position in the part of the first of these rows.
    """

    numbers: dict[str, AnyArray]
    texts: dict[str, tuple[IntArray, list[str]]]
    start: int = 0

    def __len__(self) -> int:
        return len(self.numbers["replicate"])

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> DecodedPart:
        """The part that holds these segments, one after another."""
        number_names = dict.fromkeys(name for segment in segments for name in segment.numbers)
        text_names = dict.fromkeys(name for segment in segments for name in segment.texts)
        return cls(
            {name: stacked(segments, name) for name in number_names},
            {name: stacked_text(segments, name) for name in text_names},
        )

    @classmethod
    def read(cls, path: Path, start: int = 0, stop: int = sys.maxsize) -> DecodedPart:
        """Decode the rows from `start` up to `stop`, or to the end of the file."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        from simstudy.tables.arrow import to_numbers

        with pq.ParquetFile(path.absolute()) as file:  # "run-11:30/x" would be an address.
            size = file.metadata.row_group(0).num_rows
            stop = min(stop, file.metadata.num_rows)
            groups = range(start // size, math.ceil(stop / size))
            table = file.read_row_groups(groups, use_threads=False)
        table = table.slice(start % size, stop - start)
        part = cls({}, {}, start)
        for name, chunks in zip(table.column_names, table.columns):
            column = pa.concat_arrays(chunks.chunks)  # A copy, which frees the other rows.
            if name in TEXTS:
                part.texts[name] = (to_numbers(column.indices), column.dictionary.to_pylist())
            else:
                part.numbers[name] = to_numbers(column)
        return part

    def holds(self, entry: Entry) -> bool:
        """Whether all the rows that an entry of the footer describes are among these."""
        return self.start <= entry.start and entry.start + entry.length <= self.start + len(self)

    def segment(self, entry: Entry) -> Segment:
        """A copy of the rows that an entry of the footer describes."""
        first = entry.start - self.start
        rows = slice(first, first + entry.length)
        segment = Segment(entry.cell, entry.estimand, {})
        for name in entry.columns:
            if name in TEXTS:
                segment.texts[name] = self._texts_by_replicate(name, rows)
            else:
                segment.numbers[name] = self.numbers[name][rows].copy()
        return segment

    def _texts_by_replicate(self, name: str, rows: slice) -> dict[int, str]:
        codes, texts = self.texts[name]
        pairs = zip(self.numbers["replicate"][rows].tolist(), codes[rows].tolist())
        return {replicate: texts[code] for replicate, code in pairs if texts[code]}


def load_arrow() -> None:
    """Import what writes parts, which is slow, ahead of need."""
    import pyarrow.parquet  # noqa: F401


def part_files(folder: Path) -> list[Path]:
    """The parts in a folder, from the oldest to the newest."""
    return sorted(folder.glob("[0-9]*-*.parquet"))


def sequence_number(path: Path) -> int:
    """A part's place in the order of writing, from 1."""
    return int(path.name.partition("-")[0])


def read_footer(path: Path) -> list[Entry] | None:
    """A part's entries, or None if the file does not match its checksum."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()[:_CHECKSUM_DIGITS]
        if not path.stem.endswith(checksum):
            return None
        footer = pq.read_metadata(file).metadata[_FOOTER_KEY.encode()]
    return [Entry(*fields) for fields in json.loads(footer)]


def write_part(
    folder: Path, number: int, segments: Sequence[Segment], timeout: float | None
) -> tuple[Path, list[Entry], DecodedPart]:
    """Write segments as the part with this sequence number. Gives its path, footer and columns."""
    entries = []
    start = 0
    for segment in segments:
        entries.append(_entry(segment, start, timeout))
        start += len(segment)
    part = DecodedPart.of(segments)
    content = _encoded(part, entries)
    checksum = hashlib.sha256(content).hexdigest()[:_CHECKSUM_DIGITS]
    path = folder / f"{number:08d}-{checksum}.parquet"
    write_whole(path, content)
    return path, entries, part


def _entry(segment: Segment, start: int, timeout: float | None) -> Entry:
    replicate, status = segment.replicate, segment.status
    failed: Ranges = []
    timed_out: Ranges = []
    if (status != OK).any():
        failed = as_ranges(replicate[status != OK])
        timed_out = as_ranges(replicate[status == TIMEOUT])
    return Entry(
        cell=segment.cell,
        estimand=segment.estimand,
        start=start,
        length=len(segment),
        columns=[*segment.numbers, *segment.texts],
        replicates=as_ranges(replicate),
        failed=failed,
        timed_out=timed_out,
        timeout=timeout,
    )


def as_ranges(replicates: IntArray) -> Ranges:
    """Increasing numbers as ranges: 1, 2, 3, 7 is `[[1, 4], [7, 8]]`."""
    if not len(replicates):
        return []
    first, last = int(replicates[0]), int(replicates[-1])
    if last - first + 1 == len(replicates):
        return [[first, last + 1]]
    before_gaps = np.flatnonzero(np.diff(replicates) != 1)
    firsts = [first, *replicates[before_gaps + 1].tolist()]
    lasts = [*replicates[before_gaps].tolist(), last]
    return [[start, end + 1] for start, end in zip(firsts, lasts)]


def _encoded(part: DecodedPart, entries: Sequence[Entry]) -> bytes:
    """The content of the file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from simstudy.tables import arrow

    columns = {name: arrow.from_numbers(values) for name, values in part.numbers.items()}
    for name, (codes, texts) in part.texts.items():
        columns[name] = arrow.from_codes(codes, texts)
    table = pa.Table.from_arrays(list(columns.values()), list(columns))

    sink = io.BytesIO()
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="lz4",
        use_dictionary=["status", *TEXTS],
        write_statistics=False,
    ) as writer:
        writer.write_table(table, row_group_size=_ROW_GROUP_SIZE)
        writer.add_key_value_metadata({_FOOTER_KEY: json.dumps(entries, separators=(",", ":"))})
    return sink.getvalue()
