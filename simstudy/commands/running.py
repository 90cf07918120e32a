"""What the commands that build a study's plugins share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from simstudy.cores import core_count
from simstudy.errors import InputError
from simstudy.execution.executors import Executor, InProcess, LocalPool
from simstudy.execution.replays import confirm_stored_fits
from simstudy.interfaces import Metric
from simstudy.monitor import Monitor
from simstudy.plan.measures import build_one
from simstudy.plan.plan import Plan
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plugins.registry import Registry
from simstudy.results.index import pin_index
from simstudy.results.metric_copies import guarded
from simstudy.spec.context import StudyContext

if TYPE_CHECKING:
    from distributed import Client


def executor_for(
    plan: Plan,
    context: StudyContext,
    workers: int | None,
    scheduler: str | Client | None = None,
    log: Path | None = None,
) -> Executor:
    """Where the plan's jobs will run. Local workers write what plugins print to `log`."""
    if workers is not None and workers < 0:
        raise InputError("the number of workers cannot be negative")
    if scheduler is not None:
        from simstudy.execution.dask import DaskPool

        return DaskPool(plan, context, scheduler)
    if workers == 0:
        return InProcess(plan)
    return LocalPool(plan, context, workers or core_count(), log)


def plan_for_folder(
    context: StudyContext,
    folder: Path,
    monitor: Monitor,
    start_executor: Callable[[Plan], Executor],
) -> Plan:
    """The plan of a run, whose keys lead only to those of the folder's fits that still hold."""
    pin_index(folder)
    plan = _make_plan(context, folder, monitor)
    if confirm_stored_fits(plan, folder, monitor, start_executor):
        return plan
    return _make_plan(context, folder, monitor)


def _make_plan(context: StudyContext, folder: Path, monitor: Monitor) -> Plan:
    resolver = Resolver(context, folder, monitor)
    plan = make_plan(resolver)
    if not context.study.estimators and not plan.criterion_tasks:
        raise InputError('the study has no "estimators:"', place=context.place)
    plan.manifest.criterion_keys = [task.key for task in plan.criterion_tasks]
    plan.manifest.fitted = sorted(set(resolver.checksums))
    return plan


def announce(plan: Plan, monitor: Monitor, registry: Registry) -> None:
    """Print what was resolved, so that nothing is decided out of sight."""
    for problem in registry.problems:
        monitor.warn(problem)
    manifest = plan.manifest
    if plan.precision:
        replicates = f"{plan.precision.min} to {plan.precision.max}"
    else:
        counts = sorted({scenario.replicates for scenario in manifest.scenarios})
        replicates = " or ".join(map(str, counts))
    monitor.say(f"{manifest.title}: {len(manifest.scenarios)} scenario(s), {replicates} replicates")
    for kinds, facts_by_label in manifest.resolved.items():
        for label, facts in facts_by_label.items():
            subject = f"{kinds.removesuffix('s')} {label}"
            monitor.say(f"  {subject}: {'; '.join(facts)}" if facts else f"  {subject}")


def installed_metrics(entries: Mapping[str, object]) -> tuple[dict[str, Metric], str]:
    """Those of the metrics that installed packages offer, and their key."""
    context = StudyContext()
    metrics = {}
    for label, entry in entries.items():
        with contextlib.suppress(InputError):
            metrics[label] = build_one(context, "metric", entry)
    return guarded(metrics), context.fingerprints.key(metrics)
