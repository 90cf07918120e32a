"""Users' metrics, computed where one that hangs or crashes costs only its own value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from simstudy.interfaces import Measure, Metric, Rows
from simstudy.plugins.content import Fingerprints
from simstudy.plugins.files import installed_sources
from simstudy.plugins.isolation import CallError, Isolation
from simstudy.plugins.origin import is_built_in
from simstudy.results.manifest import Manifest
from simstudy.results.metric_copies import OnCopies

#: A metric that crashes or runs out of time this often in a row is not called again.
_MOST_PROCESS_ENDS = 3


@contextmanager
def isolated(metrics: Mapping[str, Metric], manifest: Manifest) -> Iterator[dict[str, Metric]]:
    """The same metrics, of which any that is not built in raises `CallError` for every fault."""
    users_metrics = {
        label: metric
        for label, metric in metrics.items()
        if isinstance(metric, OnCopies) and not is_built_in(metric.metric)
    }
    if not users_metrics:
        yield dict(metrics)
        return
    reach = Fingerprints({"simstudy"}).of(users_metrics).reach
    with Isolation(installed_sources(), reach, manifest.timeout) as isolation:
        yield {
            **metrics,
            **{label: _IsolatedMetric(users_metrics[label], isolation) for label in users_metrics},
        }


class _IsolatedMetric(Metric):
    def __init__(self, metric: Metric, isolation: Isolation) -> None:
        self._metric = metric
        self._isolation = isolation
        self._process_ends: list[CallError] = []

    @property
    def needs(self) -> tuple[str, ...]:
        return self._metric.needs

    @property
    def paired(self) -> bool:
        return self._metric.paired

    @property
    def proportion(self) -> bool:
        return self._metric.proportion

    @property
    def least(self) -> int:
        return self._metric.least

    def compute(self, rows: Rows) -> Measure:
        if len(self._process_ends) == _MOST_PROCESS_ENDS:
            raise CallError(self._process_ends[-1].cause)
        try:
            measure = self._isolation.call(partial(self._metric.compute, rows))
        except CallError as failure:
            if failure.ended_process:
                self._process_ends.append(failure)
            raise
        self._process_ends.clear()
        return measure
