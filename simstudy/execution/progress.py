"""Telling the user, and installed packages, how a run is going."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from simstudy.execution.tasks import Task
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plugins.registry import Registry
from simstudy.results.segment import Segment, stacked

#: An estimator that has failed on this many replicates, and on none other, is reported at once.
_EARLY_FAILURES = 5


class Progress:
    """Counts a run's fits, moves its bar, and warns of an estimator that has only ever failed."""

    def __init__(self, plan: Plan, monitor: Monitor, registry: Registry) -> None:
        self._monitor = monitor
        self._registry = registry
        self._labels = {
            key: cell.estimator.label
            for scenario in plan.scenarios
            for key, cell in scenario.cells.items()
        }
        self._fits_done = 0
        self._fits_total = 0
        self._move_bar: Callable[[float], None] = lambda fraction: None
        self._failures: Counter[str] = Counter()
        #: The estimators that have neither succeeded nor been reported.
        self._unproven = set(self._labels.values())

    @contextmanager
    def shown_for(self, tasks: Sequence[Task]) -> Iterator[None]:
        """Show a bar while these tasks are computed, if there are any."""
        self._fits_total += sum(task.fits for task in tasks)
        if not tasks:
            yield
            return
        hidden = self._move_bar
        with self._monitor.bar("running") as self._move_bar:
            yield
        self._move_bar = hidden

    def update(self, segments: Sequence[Segment], fraction_done: float) -> None:
        """Take note of new rows, and of the fraction of the tasks' work that is done."""
        self._move_bar(fraction_done)
        if not segments:
            return
        by_cell: dict[str, list[Segment]] = defaultdict(list)
        for segment in segments:
            by_cell[segment.cell].append(segment)
        for cell, rows in by_cell.items():
            fits = _count_fits(rows)
            self._fits_done += fits
            if self._labels[cell] in self._unproven:
                self._watch_failures(self._labels[cell], rows, fits)
        self._registry.notify(
            "simstudy_study_progressed", done=self._fits_done, total=self._fits_total
        )

    def _watch_failures(self, label: str, segments: Sequence[Segment], fits: int) -> None:
        if not all(segment.status.all() for segment in segments):
            self._unproven.remove(label)
            return
        self._failures[label] += fits
        if self._failures[label] >= _EARLY_FAILURES:
            self._unproven.remove(label)
            cause = next(iter(segments[0].texts["message"].values()))
            self._monitor.warn(
                f'estimator "{label}" has failed on all of its first {self._failures[label]} '
                f"replicates: {cause}"
            )


def _count_fits(segments: Sequence[Segment]) -> int:
    """The fits behind one cell's segments. A fit has a row for each of its estimands."""
    if len(segments) == 1:
        return len(segments[0])
    return len(np.unique(stacked(segments, "replicate")))
