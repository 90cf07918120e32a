"""Applying metrics to one estimator's rows for one scenario and estimand."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import BoolArray
from simstudy.interfaces import Measure, Metric, Rows
from simstudy.interfaces.metric import mean_of
from simstudy.plugins.isolation import CallError

_NO_MEASURE = Measure(math.nan, math.nan)

#: A metric's label, value and Monte Carlo error, and how many fits were used and how many failed.
#: It is a plain tuple because a large grid has millions.
MetricRow = tuple[str, float, float, int, int]


@attrs.frozen
class ColumnMean(Metric):
    """The mean of the score or diagnostic called `name`, over the fits that have it."""

    name: str

    @property
    def needs(self) -> tuple[str, ...]:
        """That column."""
        return (self.name,)

    def compute(self, rows: Rows) -> Measure:
        """The mean, with its standard error."""
        return mean_of(rows[self.name])


class Selector:
    """Gives each metric the rows that it can use, and finds each such set once.

    Args:
        rows: An estimator's successful rows.
        reference: Those of the reference estimator, if there is one.
    """

    def __init__(self, rows: Rows, reference: Rows | None) -> None:
        self._rows = rows
        self._reference = reference
        self._selections: dict[tuple[tuple[str, ...], bool], Rows] = {}
        self._missing_by_column: dict[str, BoolArray | None] = {}

    def rows_for(self, metric: Metric) -> Rows:
        """The rows with a value in each column that the metric needs.

        For a paired metric, those of the replicates where the reference has the values too.
        """
        key = (metric.needs, metric.paired)
        if key not in self._selections:
            select = self._paired if metric.paired else self._complete
            self._selections[key] = select(metric.needs)
        return self._selections[key]

    def _missing(self, column: str) -> BoolArray | None:
        """Which rows lack a value in this column, or None if all have one."""
        if column not in self._missing_by_column:
            missing = np.isnan(self._rows[column])
            self._missing_by_column[column] = missing if missing.any() else None
        return self._missing_by_column[column]

    def _complete(self, columns: Sequence[str]) -> Rows:
        masks = [mask for mask in map(self._missing, columns) if mask is not None]
        if not masks:
            return self._rows
        return self._rows.take(~np.logical_or.reduce(masks))

    def _paired(self, columns: Sequence[str]) -> Rows:
        rows = self._complete(columns)
        if self._reference is None:
            return rows.take(np.arange(0))
        reference = Selector(self._reference, None)._complete(columns)
        if not np.array_equal(rows.replicate, reference.replicate):
            _, in_rows, in_reference = np.intersect1d(
                rows.replicate, reference.replicate, assume_unique=True, return_indices=True
            )
            rows, reference = rows.take(in_rows), reference.take(in_reference)
        return attrs.evolve(rows, reference=reference)


def measure_all(
    metrics: Mapping[str, Metric], rows: Rows, reference: Rows | None, warnings: dict[str, str]
) -> list[MetricRow]:
    """A row for each metric. One that raises is left empty, and noted by label in `warnings`."""
    selector = Selector(rows, reference)
    measured = []
    for label, metric in metrics.items():
        usable = selector.rows_for(metric)
        used = len(usable)
        try:
            value, mcse = metric.compute(usable) if used >= metric.least else _NO_MEASURE
        except (Exception, SystemExit) as error:  # It must not cost the rest of the summary.
            value, mcse = _NO_MEASURE
            cause = error.cause if isinstance(error, CallError) else repr(error)
            warnings.setdefault(label, f'metric "{label}" failed, and is left empty: {cause}')
        measured.append((label, value, mcse, used, rows.failed))
    return measured
