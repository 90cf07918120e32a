"""`run` and `report`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.commands.results import Results, results_folder
from simstudy.cores import core_count
from simstudy.errors import InputError
from simstudy.execution.executors import Executor, InProcess, LocalPool
from simstudy.execution.run import Run
from simstudy.interfaces import Metric
from simstudy.monitor import Monitor
from simstudy.plan.builder import Builder
from simstudy.plan.entries import split_use
from simstudy.plan.plan import Plan, make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plugins.registry import Registry
from simstudy.results.derive import derive, tables_are_current
from simstudy.results.folder import PARTS, claimed
from simstudy.results.manifest import Manifest
from simstudy.results.store import Store
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study

LOG = "output.log"


def run(
    study: StudyInput,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replicates: int | None = None,
    report: bool | None = None,
    retry_failed: bool = False,
    scheduler: Any = None,
    quiet: bool = False,
) -> Results:
    """Compute what the folder `out` lacks for a study, given as a path or a dictionary.

    `out` defaults to `results/NAME` beside a study file, and to a temporary folder, with no
    report, for a dictionary. `workers` defaults to every core, and 0 fits in this process.
    `scheduler` is a Dask address or `Client`.
    """
    context = load_study(study, None if replicates is None else {"replicates": replicates})
    options = {"workers": workers, "retry_failed": retry_failed, "scheduler": scheduler}
    return run_loaded(context, out, report=report, quiet=quiet, **options)


def run_loaded(
    context: StudyContext,
    out: str | os.PathLike[str] | None,
    *,
    workers: int | None,
    report: bool | None,
    scheduler: Any,
    quiet: bool,
    retry_failed: bool = False,
) -> Results:
    folder, scratch = results_folder(context.path, out)
    monitor, registry = Monitor(quiet), context.registry
    with claimed(folder):
        resolver = Resolver(context, folder, monitor)
        plan = make_plan(resolver)
        if not context.study.estimators and not plan.criterion_tasks:
            raise InputError('the study has no "estimators:"', place=context.place)
        announce(plan, monitor, registry)
        registry.notify("simstudy_study_started", title=context.title, folder=folder)
        work = Run(plan, folder, monitor, registry)
        executor = executor_for(plan, context, workers, scheduler, folder / LOG)
        with contextlib.closing(executor):
            work.compute(executor, retry_failed)
        if (log := folder / LOG).exists() and not log.stat().st_size:
            log.unlink()
        elif log.exists():
            monitor.say(f"What the plugins printed is in {log}.")
        key = context.fingerprints.key(plan.metrics)
        derive(folder, plan.manifest, work.store, plan.metrics, key)
        results = Results(folder, plan.manifest, scratch)
        if scratch is None if report is None else report:
            results.write_report()
    registry.notify("simstudy_study_finished", results=results)
    return results


def executor_for(
    plan: Plan, context: StudyContext, workers: int | None, scheduler: Any, log: Path | None
) -> Executor:
    if workers is not None and workers < 0:
        raise InputError("the number of workers cannot be negative")
    if scheduler is not None:
        from simstudy.execution.dask import DaskPool

        return DaskPool(plan, context, scheduler)
    if workers == 0:
        return InProcess(plan)
    return LocalPool(plan, context, workers or core_count(), log)


def announce(plan: Plan, monitor: Monitor, registry: Registry) -> None:
    """Print what was resolved, so that nothing is decided out of sight."""
    for problem in registry.problems:
        monitor.warn(problem)
    manifest, precision = plan.manifest, plan.precision
    counts = sorted({each.replicates for each in manifest.scenarios})
    span = f"{precision.min} to {precision.max}" if precision else " or ".join(map(str, counts))
    monitor.say(f"{manifest.title}: {len(manifest.scenarios)} scenario(s), {span} replicates")
    for kind, by_label in manifest.resolved.items():
        for label, facts in by_label.items():
            monitor.say(f"  {kind[:-1]} {label}: {'; '.join(facts)}".rstrip(": "))


def installed_metrics(entries: Mapping[str, Any]) -> tuple[dict[str, Metric], str]:
    """Those of the metrics that installed packages offer, and their key."""
    context, metrics = StudyContext(), {}
    for label, entry in entries.items():
        with contextlib.suppress(InputError):
            metrics[label] = Builder(context).plugin("metric", *split_use(entry, "metric"))
    return metrics, context.fingerprints.key(metrics)


def rebuild(folder: str | os.PathLike[str], *, report: bool = True, reuse: bool = False) -> Results:
    """Rebuild a folder's tables and report from what is stored, also while a run is going.

    It runs none of the study's own code. `reuse` keeps tables that show the stored rows,
    even if another version of simstudy wrote them.
    """
    folder = Path(folder)
    manifest = Manifest.load(folder)
    store = Store(folder / PARTS, manifest.timeout)
    for path in store.damaged:
        Monitor().warn(f"{path} is damaged; run the study again to compute its rows")
    if not (reuse and tables_are_current(folder, manifest, store)):
        entries = {k: v for k, v in manifest.metrics.items() if k not in manifest.own_metrics}
        derive(folder, manifest, store, *installed_metrics(entries))
    results = Results(folder, manifest)
    if report:
        results.write_report()
    return results
