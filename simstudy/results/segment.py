"""Rows of one cell and estimand. A cell is one estimator on one law at one sample size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import Array
from simstudy.data.columns import ANY_ESTIMAND


@attrs.define
class Segment:
    """`numbers` always has `replicate` and `status`. `texts` are sparse, by replicate."""

    cell: str
    estimand: str
    numbers: dict[str, Array]
    texts: dict[str, dict[int, str]] = attrs.field(factory=dict)

    def __len__(self) -> int:
        return len(self.replicate)

    @property
    def replicate(self) -> Array:
        return self.numbers["replicate"]

    @property
    def status(self) -> Array:
        return self.numbers["status"]

    @classmethod
    def failure(
        cls, cell: str, replicates: Sequence[int], status: int, texts: Mapping[str, str]
    ) -> Segment:
        numbers = {
            "replicate": np.array(replicates, dtype=np.int64),
            "status": np.full(len(replicates), status, dtype=np.int8),
        }
        sparse = {name: dict.fromkeys(replicates, text) for name, text in texts.items() if text}
        return cls(cell, ANY_ESTIMAND, numbers, sparse)

    def where(self, keep: Array) -> Segment:
        return self if keep.all() else self.rows(keep)

    def rows(self, index: Array) -> Segment:
        numbers = {name: values[index] for name, values in self.numbers.items()}
        kept = set(numbers["replicate"].tolist()) if self.texts else set()
        texts = {k: {r: v[r] for r in v.keys() & kept} for k, v in self.texts.items()}
        return Segment(self.cell, self.estimand, numbers, texts)


def merge(segments: Sequence[Segment], consume: bool = False) -> Segment:
    """One segment, in order of replicate. `consume` empties the others, to spare memory."""
    first = segments[0]
    if len(segments) == 1:
        return first
    replicate = np.concatenate([segment.replicate for segment in segments])
    order = slice(None) if (replicate[1:] > replicate[:-1]).all() else np.argsort(replicate)
    names = dict.fromkeys(name for segment in segments for name in segment.numbers)
    texts: dict[str, dict[int, str]] = {}
    for segment in segments:
        for name, sparse in segment.texts.items():
            texts.setdefault(name, {}).update(sparse)
    numbers = {}
    for name in names:
        numbers[name] = stacked(segments, name)[order]
        for segment in segments if consume and name != "replicate" else ():
            segment.numbers.pop(name, None)
    return Segment(first.cell, first.estimand, numbers, texts)


def merge_alike(segments: Sequence[Segment], consume: bool = False) -> list[Segment]:
    groups: dict[tuple[str, str], list[Segment]] = {}
    for segment in segments:
        groups.setdefault((segment.cell, segment.estimand), []).append(segment)
    return [merge(group, consume) for group in groups.values()]


def stacked(segments: Sequence[Segment], name: str) -> Array:
    """One column of numbers, with NaN from the segments that lack it."""
    return np.concatenate(
        [s.numbers[name] if name in s.numbers else np.full(len(s), np.nan) for s in segments]
    )


def stacked_text(segments: Sequence[Segment], name: str) -> tuple[Array, list[str]]:
    """One column of text, as codes and the texts that they stand for."""
    labels = {"": 0}
    codes = np.zeros(sum(map(len, segments)), dtype=np.int32)
    start = 0
    for segment in segments:
        if sparse := segment.texts.get(name):
            rows = start + np.searchsorted(segment.replicate, list(sparse))
            codes[rows] = [labels.setdefault(text, len(labels)) for text in sparse.values()]
        start += len(segment)
    return codes, list(labels)


def as_ranges(replicates: Array) -> list[list[int]]:
    """Sorted numbers as `[start, stop]` runs."""
    if not len(replicates):
        return []
    first, last = int(replicates[0]), int(replicates[-1])
    if last - first + 1 == len(replicates):
        return [[first, last + 1]]
    breaks = np.flatnonzero(np.diff(replicates) != 1)
    starts, lasts = np.r_[first, replicates[breaks + 1]], np.r_[replicates[breaks], last]
    return np.column_stack([starts, lasts + 1]).tolist()  # type: ignore[no-any-return]
