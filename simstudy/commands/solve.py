"""`solve`: the sample size at which a metric reaches a target."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from simstudy.commands.crossing import ROUGH_FRACTION, SampleSizeSolution, find_crossing
from simstudy.commands.results import Results, results_folder
from simstudy.commands.run import run_study
from simstudy.commands.selection import Levels, select_estimators, select_points
from simstudy.data import FloatArray
from simstudy.errors import InputError
from simstudy.interfaces import Measure, proportion_of
from simstudy.monitor import Monitor
from simstudy.plan.entries import labelled, split_use
from simstudy.plan.measures import build_all
from simstudy.plan.planner import DEFAULT_REPLICATES
from simstudy.random_state import keeping_random_state
from simstudy.results.display import is_known, scenario_text
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study
from simstudy.spec.study import Precision, Study

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

_LEAST_REPLICATES = 200
#: Where the search starts, if the study has no sample sizes.
_DEFAULT_START = 100


@keeping_random_state()
def solve(
    study: StudyInput,
    metric: str,
    target: float,
    *,
    estimator: str | None = None,
    generator: str | None = None,
    factors: Levels | None = None,
    between: tuple[int, int] = (4, 100_000),
    replicates: int | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | Client | None = None,
    quiet: bool = True,
) -> pd.DataFrame:
    """Find the sample size at which a metric reaches a target, such as a power of 0.8.

    For `rejection_rate`, a fit that fails is a trial that does not reject. Any other metric is
    of the fits that succeed.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        metric: A metric's name, such as `"rejection_rate"`, or a label among the study's metrics
            or scores.
        target: The value that it should reach.
        estimator: One estimator's label. The default is each in turn.
        generator: One generator's label. The default is each in turn.
        factors: A level for each of some factors. The others take each of theirs in turn.
        between: The smallest and the largest size to try.
        replicates: The number at each size near the answer. The default is the study's.
        out: The folder that stores the fits. The default is `results/NAME-solve` beside a study
            file, and a temporary folder for a dictionary.
        workers: The number of processes, as in `run`.
        scheduler: A Dask scheduler's address, or a `Client`.
        quiet: Whether to leave the answers unprinted.

    Returns:
        A row for each generator, level, estimator and estimand: `n`, and a 95% interval from
        `lower` to `upper` for its Monte Carlo error. If the target is out of reach, they are
        missing and `message` says why. `failure_rate` is the share of fits that fail at `n`, or
        else at the largest size tried.
    """
    import pandas as pd

    context = load_study(study)
    metrics, is_proportion = _metrics_for(context, metric)
    if not 1 <= between[0] < between[1]:
        raise InputError("the sizes to search must rise, from 1 or more")
    if is_proportion and not 0 < target < 1:
        raise InputError(f"a target for {metric} lies between 0 and 1")
    is_power = split_use(metrics.get(metric) or metric, "metric")[0] == "rejection_rate"
    labels = select_estimators(labelled(context.study.estimators), estimator)
    replicates = replicates or _stated_replicates(context.study)
    start = int(np.median(context.study.sample_sizes or _DEFAULT_START))

    named_as = context.path and context.path.with_stem(f"{context.path.stem}-solve")
    folder, scratch = results_folder(named_as, out)
    run = partial(
        run_study, out=folder, workers=workers, scheduler=scheduler, report=False, quiet=True
    )
    rows = []
    with scratch or contextlib.nullcontext():
        for setting in _settings(context, generator, factors):
            for label in labels:
                changes = _changes(context.study, label, metrics)
                curves = _Curves(study, changes, setting, label, metric, is_power, replicates, run)
                for estimand in curves.estimands(start):
                    curve = partial(curves.at, estimand)
                    solution = find_crossing(curve, target, is_proportion, start, between)
                    solution = curves.explained(estimand, solution)
                    failures = curves.failures(estimand, solution.n)
                    keys = {**setting, "estimator": label, "estimand": estimand}
                    row = {**keys, "metric": metric, "target": target, **solution._asdict()}
                    rows.append({**row, "failure_rate": failures.rate})
                    _tell(Monitor(quiet), scenario_text(keys), solution, failures, is_power)
    return pd.DataFrame(rows)


class _Failures(NamedTuple):
    """The share of fits that fail at the size `n`, and their commonest cause near it."""

    n: float
    rate: float
    cause: str


@attrs.frozen
class _Curves:
    """One estimator's metric against n, for each estimand, run at the sizes that are asked for.

    Attributes:
        study: The study as it was given.
        changes: The top-level keys that narrow it to this estimator and metric.
        setting: The generator's label, and the level of each factor.
        estimator: The estimator's label.
        metric: The metric's label.
        is_power: Whether it is the rejection rate, in which a failed fit counts.
        replicates: The full number of replicates at each size.
        run: Runs a study in the folder of the search.
    """

    study: StudyInput
    changes: Mapping[str, object]
    setting: Levels
    estimator: str
    metric: str
    is_power: bool
    replicates: int
    run: Callable[[StudyContext], Results]
    #: The latest row of the summary for each estimand and size, with the `cause` of any failure.
    _seen: dict[tuple[str, int], dict[str, Any]] = attrs.field(factory=dict, init=False)

    def estimands(self, n: int) -> list[str]:
        """Those that the estimator has the metric for, which only a run can tell."""
        return [row["estimand"] for row in self._summary([n], ROUGH_FRACTION)]

    def at(
        self, estimand: str, sizes: Sequence[int], fraction: float
    ) -> tuple[FloatArray, FloatArray]:
        """The metric and its Monte Carlo error at each size, or NaN where it has no value."""
        summary = self._summary(sizes, fraction)
        row_at = {row["n"]: row for row in summary if row["estimand"] == estimand}
        rows = [row_at.get(n, {}) for n in sizes]
        values = np.array([row.get("value") for row in rows], dtype=float)
        errors = np.array([row.get("mcse") for row in rows], dtype=float)
        return values, errors

    def explained(self, estimand: str, solution: SampleSizeSolution) -> SampleSizeSolution:
        """The solution, with the reason as its message if the metric had no value at any size."""
        rows = self._rows_seen(estimand)
        if any(is_known(row["value"]) for row in rows):
            return solution
        return solution._replace(message=rows[-1]["warnings"] or solution.message)

    def failures(self, estimand: str, n: float) -> _Failures:
        """Those at n, between the sizes that were tried; or at the largest, if n is NaN."""
        rows = self._rows_seen(estimand)
        sizes = [row["n"] for row in rows]
        if math.isnan(n):
            n = sizes[-1]
        rate = float(np.interp(n, sizes, [row["failed"] / row["fits"] for row in rows]))
        by_distance = sorted(rows, key=lambda row: abs(row["n"] - n))
        return _Failures(n, rate, next((row["cause"] for row in by_distance if row["failed"]), ""))

    def _rows_seen(self, estimand: str) -> list[dict[str, Any]]:
        return [row for (name, _), row in sorted(self._seen.items()) if name == estimand]

    def _summary(self, sizes: Sequence[int], fraction: float) -> list[dict[str, Any]]:
        count = max(round(self.replicates * fraction), min(self.replicates, _LEAST_REPLICATES))
        changes = {**self.changes, "sample_sizes": list(sizes), "replicates": count}
        context = load_study(self.study, changes).narrowed(self._is_in_setting)
        results = self.run(context)
        rows = [
            row
            for row in results.arrow("summary").to_pylist()
            if row["metric"] == self.metric and row["estimator"] == self.estimator
        ]
        causes = [
            group.message.partition("\n")[0]
            for group in results.index.failures
            if group.estimator == self.estimator and not group.is_warning
        ]
        for row in rows:
            row["fits"], row["cause"] = count, causes[0] if causes else ""
            row["warnings"] = "; ".join(results.index.warnings)
            if self.is_power:
                row["value"], row["mcse"] = _power(row)
            self._seen[row["estimand"], row["n"]] = row
        return rows

    def _is_in_setting(self, generator: str, factors: Levels, n: int | None) -> bool:
        return {"generator": generator, **factors} == self.setting


def _metrics_for(context: StudyContext, metric: str) -> tuple[dict[str, object], bool]:
    """The `metrics:` that put this one in the summary, and whether it is a proportion."""
    if metric in labelled(context.study.scores):
        # A score's mean is in every summary, so the cheapest metric will do.
        return {"failure_rate": None}, False
    entry = labelled(context.study.metrics or []).get(metric)
    metrics = {metric: entry.written if entry else None}
    return metrics, build_all(context, "metric", "metrics", metrics)[metric].proportion


def _stated_replicates(study: Study) -> int:
    if isinstance(study.replicates, Precision):
        return study.replicates.min
    return study.replicates or DEFAULT_REPLICATES


def _settings(context: StudyContext, generator: str | None, factors: Levels | None) -> list[Levels]:
    """The selected points of the grid, without their sample sizes, once each."""
    settings: dict[tuple[object, ...], Levels] = {}
    for label, point in select_points(context, generator, factors):
        settings[label, *point.shown.values()] = {"generator": label, **point.shown}
    return list(settings.values())


def _changes(study: Study, estimator: str, metrics: Mapping[str, object]) -> dict[str, object]:
    """The keys that narrow a study to one estimator, and the reference that a metric may need."""
    entries = labelled(study.estimators)
    labels = [estimator, study.reference or estimator]
    estimators = {label: entries[label].written for label in labels}
    return {"estimators": estimators, "metrics": metrics, "criteria": [], "exclude": []}


def _power(row: Mapping[str, Any]) -> Measure:
    """The share of all trials that reject, from the summary's share of those that succeeded."""
    if row["failed"] == row["fits"]:
        return proportion_of(0, row["fits"])
    if not row["failed"] or not is_known(row["value"]):
        return Measure(row["value"], row["mcse"])
    return proportion_of(round(row["value"] * row["used"]), row["used"] + row["failed"])


def _tell(
    monitor: Monitor,
    subject: str,
    solution: SampleSizeSolution,
    failures: _Failures,
    is_power: bool,
) -> None:
    """Print the answer. One that rests on failed fits is printed even when quiet."""
    answer = solution.message
    if not answer:
        answer = f"n = {solution.n:.0f} (95% interval {solution.lower:.0f} to {solution.upper:.0f})"
    if not failures.rate:
        monitor.say(f"{subject}: {answer}")
        return
    fate = "count as not rejecting" if is_power else "are not in the metric"
    show = monitor.warn if monitor.quiet else monitor.say
    show(
        f"{subject}: {answer}\n  {100 * failures.rate:.3g}% of fits fail at size {failures.n:.0f}, "
        f"and {fate}; most often: {failures.cause}"
    )
