"""Whether a scenario has reached its precision targets.

Looks come only at fixed counts, and judge an upper confidence limit of each Monte Carlo error.
The estimate itself would stop early on the runs whose coverage happens to be high.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from simstudy.interfaces import Metric, Rows
from simstudy.results.cells import cell_segments, successful
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.store import Store
from simstudy.results.summary import Selector
from simstudy.spec.study import Precision

_Z = 1.959964
_GROUPS = 20


def next_look(count: int, precision: Precision) -> int:
    return min(math.ceil(1.5 * count), precision.max)


def upper_mcse(metric: Metric, rows: Rows) -> float:
    """Wilson's limit for a proportion, and a grouped jackknife's for anything else."""
    value, mcse = metric.compute(rows)
    if metric.proportion:
        count = len(rows) + (0 if metric.needs else rows.failed)
        rarer, z2 = min(value, 1 - value), _Z**2 / count
        limit = (rarer + z2 / 2 + math.sqrt(z2 * (rarer * (1 - rarer) + z2 / 4))) / (1 + z2)
        return math.sqrt(min(limit, 0.5) * (1 - min(limit, 0.5)) / count)
    groups = min(_GROUPS, len(rows))
    if len(rows) <= metric.least:
        return math.inf
    group = np.arange(len(rows)) % groups
    others = [metric.compute(rows.take(group != each)).mcse for each in range(groups)]
    return mcse + _Z * float(np.std(others)) * (groups - 1) / math.sqrt(groups)


def upper_limits(
    store: Store, manifest: Manifest, scenario: ScenarioRecord, metrics: Mapping[str, Metric]
) -> Iterator[tuple[str, float]]:
    """Each metric's limit for each estimator and estimand to which it applies."""

    def rows_of(estimator: str) -> dict[str, Rows]:
        segments = cell_segments(store, manifest, scenario, estimator).items()
        return {name: successful(segment, manifest.alpha) for name, segment in segments}

    references = rows_of(manifest.reference) if manifest.reference else {}
    for estimator in scenario.cells:
        for estimand, rows in rows_of(estimator).items():
            selector = Selector(rows, references.get(estimand))
            for label, metric in metrics.items():
                if len(usable := selector.rows_for(metric)) >= metric.least:
                    with np.errstate(all="ignore"):
                        yield label, upper_mcse(metric, usable)
