"""`solve`: the sample size at which a metric reaches a target."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from simstudy.commands.crossing import ROUGH_FRACTION, SampleSizeSolution, find_crossing
from simstudy.commands.results import Results, results_folder
from simstudy.commands.run import run_study
from simstudy.commands.selection import Levels, select_estimators, select_points
from simstudy.data import FloatArray
from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.plan.entries import labelled
from simstudy.plan.measures import build_all
from simstudy.plan.plan import DEFAULT_REPLICATES
from simstudy.results.display import scenario_text
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study
from simstudy.spec.study import Precision, Study

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

_LEAST_REPLICATES = 200
#: Where the search starts, if the study has no sample sizes.
_DEFAULT_START = 100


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
        missing and `message` says why.
    """
    import pandas as pd

    context = load_study(study)
    metrics, is_proportion = _metrics_for(context, metric)
    if not 1 <= between[0] < between[1]:
        raise InputError("the sizes to search must rise, from 1 or more")
    if is_proportion and not 0 < target < 1:
        raise InputError(f"a target for {metric} lies between 0 and 1")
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
                curves = _Curves(study, changes, setting, label, metric, replicates, run)
                for estimand in curves.estimands(start):
                    curve = partial(curves.at, estimand)
                    solution = find_crossing(curve, target, is_proportion, start, between)
                    keys = {**setting, "estimator": label, "estimand": estimand}
                    rows.append({**keys, "metric": metric, "target": target, **solution._asdict()})
                    Monitor(quiet).say(f"{scenario_text(keys)}: {_answer(solution)}")
    return pd.DataFrame(rows)


@attrs.frozen
class _Curves:
    """One estimator's metric against n, for each estimand, run at the sizes that are asked for.

    Attributes:
        study: The study as it was given.
        changes: The top-level keys that narrow it to this estimator and metric.
        setting: The generator's label, and the level of each factor.
        estimator: The estimator's label.
        metric: The metric's label.
        replicates: The full number of replicates at each size.
        run: Runs a study in the folder of the search.
    """

    study: StudyInput
    changes: Mapping[str, object]
    setting: Levels
    estimator: str
    metric: str
    replicates: int
    run: Callable[[StudyContext], Results]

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

    def _summary(self, sizes: Sequence[int], fraction: float) -> list[dict[str, Any]]:
        count = max(round(self.replicates * fraction), min(self.replicates, _LEAST_REPLICATES))
        changes = {**self.changes, "sample_sizes": list(sizes), "replicates": count}
        context = attrs.evolve(load_study(self.study, changes), keep=self._is_in_setting)
        return [
            row
            for row in self.run(context).arrow("summary").to_pylist()
            if row["metric"] == self.metric and row["estimator"] == self.estimator
        ]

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


def _answer(solution: SampleSizeSolution) -> str:
    if solution.message:
        return solution.message
    return f"n = {solution.n:.0f} (95% interval {solution.lower:.0f} to {solution.upper:.0f})"
