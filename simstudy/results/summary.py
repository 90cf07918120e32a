"""Applying metrics to one cell's rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import Array
from simstudy.interfaces import Measure, Metric, Rows
from simstudy.interfaces.metric import mean_of

EMPTY = Measure(math.nan, math.nan)


@attrs.frozen
class ScoreMean(Metric):
    name: str

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.name,)

    def compute(self, rows: Rows) -> Measure:
        return mean_of(rows[self.name])


class Selector:
    """Gives each metric the rows that it can use, and finds each such set once."""

    def __init__(self, rows: Rows, reference: Rows | None) -> None:
        self.rows, self.reference = rows, reference
        self._chosen: dict[tuple[tuple[str, ...], bool], Rows] = {}
        self._gaps: dict[str, Array] = {}

    def rows_for(self, metric: Metric) -> Rows:
        key = metric.needs, metric.paired
        if key not in self._chosen:
            self._chosen[key] = self._paired(key[0]) if metric.paired else self._having(key[0])
        return self._chosen[key]

    def _having(self, needs: Sequence[str]) -> Rows:
        rows = self.rows
        for name in needs:
            if name not in self._gaps:
                gaps = np.isnan(rows.error if name == "error" else rows[name])
                self._gaps[name] = gaps if gaps.any() else None
        lacking: Array = [self._gaps[name] for name in needs if self._gaps[name] is not None]
        return rows.take(~np.logical_or.reduce(lacking)) if lacking else rows

    def _paired(self, needs: Sequence[str]) -> Rows:
        own = self._having(needs)
        if self.reference is None:
            return own.take(slice(0))
        other = Selector(self.reference, None)._having(needs)
        if not np.array_equal(own.replicate, other.replicate):
            _, mine, theirs = np.intersect1d(own.replicate, other.replicate, True, True)
            own, other = own.take(mine), other.take(theirs)
        return attrs.evolve(own, reference=other)


def measure_all(
    metrics: Mapping[str, Metric], rows: Rows, reference: Rows | None, problems: dict[str, str]
) -> Iterator[tuple[str, float, float, int, int]]:
    """Each metric's label, value, Monte Carlo error, and the rows used and failed."""
    selector = Selector(rows, reference)
    for label, metric in metrics.items():
        usable, measure = selector.rows_for(metric), EMPTY
        count = len(usable)
        try:
            measure = metric.compute(usable) if count >= metric.least else EMPTY
        except Exception as error:  # A user's metric must not cost the rest of the summary.
            problems.setdefault(label, f'metric "{label}" failed, and is left empty: {error!r}')
        yield label, *measure, count, rows.failed
