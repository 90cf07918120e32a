"""Whether a scenario has reached its precision targets.

Looks come only at fixed counts, and judge an upper confidence limit of each Monte Carlo error.
The estimate itself would stop early on the runs whose coverage happens to be high.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from simstudy.interfaces import Metric, Rows
from simstudy.plan.plan import Plan
from simstudy.results.cells import cell_segments, successful, with_factors
from simstudy.results.isolated_metrics import isolated
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.store import Store
from simstudy.results.summary import ColumnMean, Selector
from simstudy.spec.study import Precision

#: The normal quantile of the upper limits, which are at 97.5%.
_Z = 1.959964
_JACKKNIFE_GROUPS = 20
#: Each look comes after this many times the replicates of the last.
_GROWTH = 1.5


def raise_replicates(plan: Plan, store: Store, scenarios: Sequence[ScenarioRecord]) -> bool:
    """Ask for more replicates in each of these that is short of its targets. True if any is."""
    precision, manifest = plan.precision, plan.manifest
    if precision is None:
        return False
    metrics = {label: plan.metrics.get(label) or ColumnMean(label) for label in precision.mcse}
    with isolated(metrics, manifest) as metrics:
        for scenario in scenarios:
            if not scenario.settled:
                _look(scenario, upper_limits(store, manifest, scenario, metrics), precision)
    return not all(scenario.settled for scenario in scenarios)


def _look(
    scenario: ScenarioRecord, limits: Iterable[tuple[str, float]], precision: Precision
) -> None:
    scenario.imprecise = any(limit > precision.mcse[label] for label, limit in limits)
    scenario.settled = not scenario.imprecise or scenario.replicates == precision.max
    if not scenario.settled:
        scenario.replicates = next_look(scenario.replicates, precision)


def next_look(count: int, precision: Precision) -> int:
    """The number of replicates at the look that follows one at `count`."""
    return min(math.ceil(_GROWTH * count), precision.max)


def looks_up_to(count: int, precision: Precision | None) -> list[int]:
    """The number of replicates at each look, to the one at `count`. Without targets, it alone."""
    if precision is None:
        return [count]
    looks = [precision.min]
    while looks[-1] < count:
        looks.append(next_look(looks[-1], precision))
    return looks


def upper_limits(
    store: Store, manifest: Manifest, scenario: ScenarioRecord, metrics: Mapping[str, Metric]
) -> Iterator[tuple[str, float]]:
    """Each metric's label and `upper_mcse`, for each estimator and estimand that it applies to."""

    def rows_of(estimator: str) -> dict[str, Rows]:
        segments = cell_segments(store, manifest, scenario, estimator).items()
        return {
            estimand: successful(segment, manifest.alpha, len(scenario.laws))
            for estimand, segment in segments
        }

    references = rows_of(manifest.reference) if manifest.reference else {}
    for estimator in scenario.cells:
        for estimand, rows in rows_of(estimator).items():
            selector = Selector(
                with_factors(rows, scenario.keys, metrics.values()), references.get(estimand)
            )
            for label, metric in metrics.items():
                usable = selector.rows_for(metric)
                if len(usable) < metric.least:
                    continue
                try:
                    with np.errstate(all="ignore"):
                        limit = upper_mcse(metric, usable)
                except (Exception, SystemExit):
                    continue  # More replicates would not mend it, and the summary names it.
                yield label, limit


def upper_mcse(metric: Metric, rows: Rows) -> float:
    """An upper confidence limit of the metric's Monte Carlo error on these rows."""
    value, mcse = metric.compute(rows)
    if metric.proportion:
        # A metric that needs no column, such as the failure rate, counts the failed fits too.
        count = len(rows) if metric.needs else len(rows) + rows.failed
        return _wilson_mcse(value, count)
    if len(rows) <= metric.least:
        return math.inf
    return mcse + _Z * _jackknife_se_of_mcse(metric, rows)


def _wilson_mcse(proportion: float, count: int) -> float:
    """The error sqrt(p (1 - p) / count), at the p in Wilson's interval that is nearest 1/2."""
    rarer = min(proportion, 1 - proportion)
    c = _Z**2 / count
    upper = (rarer + c / 2 + math.sqrt(c * (rarer * (1 - rarer) + c / 4))) / (1 + c)
    p = min(upper, 0.5)
    return math.sqrt(p * (1 - p) / count)


def _jackknife_se_of_mcse(metric: Metric, rows: Rows) -> float:
    """The standard error of the Monte Carlo error, from leaving out a group of rows at a time."""
    groups = min(_JACKKNIFE_GROUPS, len(rows))
    group = np.arange(len(rows)) % groups
    errors = [metric.compute(rows.take(group != left_out)).mcse for left_out in range(groups)]
    # The jackknife's factor is sqrt(groups - 1), and fewer rows inflate each error by
    # sqrt(groups / (groups - 1)).
    return float(np.std(errors)) * (groups - 1) / math.sqrt(groups)
