"""Giving a metric rows of its own, which it may sort or change without harm to any other."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np

from simstudy.data import BoolArray, IntArray
from simstudy.interfaces import Measure, Metric, Rows
from simstudy.plugins.origin import is_built_in


def guarded(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """The metrics, so that none can alter the rows. Built-in ones never do, and need no copy."""
    return {
        label: metric if is_built_in(metric) else OnCopies(metric)
        for label, metric in metrics.items()
    }


@attrs.frozen
class OnCopies(Metric):
    """A metric that is computed on a copy of its rows."""

    metric: Metric

    @property
    def needs(self) -> tuple[str, ...]:
        """The metric's own."""
        return self.metric.needs

    @property
    def paired(self) -> bool:
        """The metric's own."""
        return self.metric.paired

    @property
    def proportion(self) -> bool:
        """The metric's own."""
        return self.metric.proportion

    @property
    def least(self) -> int:
        """The metric's own."""
        return self.metric.least

    def compute(self, rows: Rows) -> Measure:
        """The metric, on a copy."""
        return self.metric.compute(_copied(rows))


@attrs.frozen(eq=False, slots=False)
class _CopiedRows(Rows):
    """The bootstrap of a metric's error resamples after the metric has run, so from `original`."""

    original: Rows = attrs.field(kw_only=True)

    def take(self, index: IntArray | BoolArray | slice) -> Rows:
        taken = self.original.take(index)
        return _copied(taken) if isinstance(index, slice) else taken  # A slice alone is a view.


def _copied(rows: Rows) -> Rows:
    columns = {name: np.array(values) for name, values in rows.columns.items()}
    reference = None if rows.reference is None else _copied(rows.reference)
    return _CopiedRows(columns, rows.failed, rows.alpha, reference, rows.simulators, original=rows)
