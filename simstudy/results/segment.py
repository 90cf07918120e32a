"""Rows of one cell and estimand. A cell is one estimator on one law at one sample size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import AnyArray, BoolArray, IntArray
from simstudy.data.columns import ANY_ESTIMAND


@attrs.define
class Segment:
    """The rows of some replicates of one cell and estimand, in order of replicate.

    Attributes:
        cell: The cell's key.
        estimand: The estimand's name, or `ANY_ESTIMAND` for fits that failed as a whole.
        numbers: Columns of shape (rows,). `replicate` and `status` are always among them.
        texts: Columns of text, such as `message`, by replicate. Most rows have no entry.
    """

    cell: str
    estimand: str
    numbers: dict[str, AnyArray]
    texts: dict[str, dict[int, str]] = attrs.field(factory=dict)

    def __len__(self) -> int:
        return len(self.replicate)

    @property
    def replicate(self) -> IntArray:
        """Each row's replicate, counted from 1."""
        return self.numbers["replicate"]

    @property
    def status(self) -> IntArray:
        """Each row's status, as a position in `STATUSES`."""
        return self.numbers["status"]

    @classmethod
    def failure(
        cls, cell: str, replicates: Sequence[int], status: int, texts: Mapping[str, str]
    ) -> Segment:
        """The rows of fits that all failed with this status and these texts."""
        numbers: dict[str, AnyArray] = {
            "replicate": np.array(replicates, dtype=np.int64),
            "status": np.full(len(replicates), status, dtype=np.int8),
        }
        repeated = {name: dict.fromkeys(replicates, text) for name, text in texts.items() if text}
        return cls(cell, ANY_ESTIMAND, numbers, repeated)

    def where(self, keep: BoolArray) -> Segment:
        """The rows where `keep` is true. Nothing is copied if that is all of them."""
        return self if keep.all() else self.rows(keep)

    def rows(self, index: slice | BoolArray | IntArray) -> Segment:
        """The rows that a NumPy index selects."""
        numbers = {name: values[index] for name, values in self.numbers.items()}
        texts = {}
        if self.texts:
            kept = set(numbers["replicate"].tolist())
            for name, column in self.texts.items():
                texts[name] = {replicate: column[replicate] for replicate in column.keys() & kept}
        return Segment(self.cell, self.estimand, numbers, texts)


def merge(segments: Sequence[Segment], consume: bool = False) -> Segment:
    """Join segments of one cell and estimand. `consume` empties them, to spare memory."""
    first = segments[0]
    if len(segments) == 1:
        return first
    replicate = stacked(segments, "replicate")
    is_in_order = (replicate[1:] > replicate[:-1]).all()
    order = slice(None) if is_in_order else np.argsort(replicate)

    numbers = {}
    for name in dict.fromkeys(name for segment in segments for name in segment.numbers):
        numbers[name] = stacked(segments, name)[order]
        if consume and name != "replicate":  # That column tells `stacked` a segment's length.
            for segment in segments:
                segment.numbers.pop(name, None)

    texts: dict[str, dict[int, str]] = {}
    for segment in segments:
        for name, column in segment.texts.items():
            texts.setdefault(name, {}).update(column)
    return Segment(first.cell, first.estimand, numbers, texts)


def merge_alike(segments: Sequence[Segment], consume: bool = False) -> list[Segment]:
    """One segment for each cell and estimand among these, by `merge`."""
    groups: dict[tuple[str, str], list[Segment]] = defaultdict(list)
    for segment in segments:
        groups[segment.cell, segment.estimand].append(segment)
    return [merge(group, consume) for group in groups.values()]


def stacked(segments: Sequence[Segment], name: str) -> AnyArray:
    """One column of numbers over all the segments, with NaN from those that lack it."""
    pieces = [
        segment.numbers[name] if name in segment.numbers else np.full(len(segment), np.nan)
        for segment in segments
    ]
    return np.concatenate(pieces)


def stacked_text(segments: Sequence[Segment], name: str) -> tuple[IntArray, list[str]]:
    """One column of text over all the segments, as a code for each row and the codes' texts."""
    code_of = {"": 0}
    codes = np.zeros(sum(map(len, segments)), dtype=np.int32)
    start = 0
    for segment in segments:
        if column := segment.texts.get(name):
            rows = start + np.searchsorted(segment.replicate, list(column))
            codes[rows] = [code_of.setdefault(text, len(code_of)) for text in column.values()]
        start += len(segment)
    return codes, list(code_of)
