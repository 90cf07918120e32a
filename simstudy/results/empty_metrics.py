"""Saying why a metric that a study asks for has no value."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.interfaces import Metric, Rows
from simstudy.results.manifest import Manifest
from simstudy.results.summary import ColumnMean, MetricRow

_UNDEFINED = "it is not defined for these fits, as when it would divide by 0"
#: What each column is called, where that is not its name.
_NOUNS = {
    "estimate": "estimate",
    "error": "estimate",
    "se": "standard error",
    "lower": "interval",
    "upper": "interval",
    "is_covered": "interval",
    "p_value": "p-value",
    "is_rejected": "p-value",
    "rank": "posterior rank",
}


class EmptyMetrics:
    """Gathers the estimators for which a requested metric is empty, by its label and the cause.

    A study requests the metrics and scores that it lists, and the metrics that it defines.
    """

    def __init__(self, manifest: Manifest, metrics: Mapping[str, Metric]) -> None:
        listed = manifest.metrics if manifest.study.get("metrics") else manifest.own_metrics
        requested = {*listed, *manifest.scores}
        self._metrics = {label: metric for label, metric in metrics.items() if label in requested}
        self._estimators: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._with_a_value: set[tuple[str, str]] = set()  # Of a label and an estimator.

    def add(
        self, estimator: str, measured: Sequence[MetricRow], rows: Rows, reference: Rows | None
    ) -> None:
        """Take one estimator's metrics for one scenario and estimand, with the rows behind them."""
        if not self._metrics:
            return
        for label, value, _, used, _ in measured:
            if label not in self._metrics:
                continue
            if math.isnan(value):
                cause = _cause(self._metrics[label], used, rows, reference)
                self._estimators[label, cause][estimator] = None
            else:
                self._with_a_value.add((label, estimator))

    def warnings(self, raised: Mapping[str, str]) -> list[str]:
        """A sentence for each metric and cause, but for the metrics that `raised` an exception."""
        sentences = []
        for (label, cause), estimators in self._estimators.items():
            if label in raised and cause == _UNDEFINED:
                continue
            names = [
                f"{name} (in some rows)" if (label, name) in self._with_a_value else name
                for name in estimators
            ]
            kind = "score" if isinstance(self._metrics[label], ColumnMean) else "metric"
            sentences.append(f'{kind} "{label}" is empty for {", ".join(names)}: {cause}')
        return sentences


def _cause(metric: Metric, used: int, rows: Rows, reference: Rows | None) -> str:
    if used >= metric.least:
        return _UNDEFINED
    if len(rows) == 0:
        return "no fit succeeded"
    if isinstance(metric, ColumnMean):
        return 'the score finds nothing to judge in the estimator\'s "extra"'
    if missing := _first_missing(metric, rows):
        if missing == "truth":
            return 'no truth is known; declare one under the generator\'s "estimands:"'
        if missing == "is_rejected" and not np.isnan(rows.lower).all():
            return 'the estimator gives no p-value, and no interval that suits this "alpha"'
        return f"the estimator gives no {_noun(missing)}"
    if metric.paired:
        if reference is None or len(reference) == 0:
            return "the reference estimator has no fit of the same estimand"
        if missing := _first_missing(metric, reference):
            return f"the reference estimator gives no {_noun(missing)}"
    return f"it needs at least {metric.least} fit(s) with a value"


def _first_missing(metric: Metric, rows: Rows) -> str | None:
    """A column that the metric needs, and that no row has."""
    for column in metric.needs:
        if np.isnan(rows[column]).all():
            return column
    return None


def _noun(column: str) -> str:
    return _NOUNS.get(column, f'column "{column}"')
