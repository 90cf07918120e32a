"""`run`: compute what a results folder lacks."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from simstudy.commands.results import Results, results_folder
from simstudy.commands.running import announce, executor_for
from simstudy.errors import InputError
from simstudy.execution.replays import confirm_stored_fits
from simstudy.execution.run import Run
from simstudy.monitor import Monitor
from simstudy.plan.plan import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.results.derive import derive
from simstudy.results.folder import claimed
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study

if TYPE_CHECKING:
    from distributed import Client

LOG = "output.log"


def run(
    study: StudyInput,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replicates: int | None = None,
    report: bool | None = None,
    retry_failed: bool = False,
    scheduler: str | Client | None = None,
    quiet: bool = False,
) -> Results:
    """Run a study: draw its replicates, fit its estimators, and summarise them.

    Fits that the results folder already holds are reused, so the same call resumes a run that was
    interrupted, and computes only what an edit to the study has changed.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        out: The results folder. The default is `results/NAME` beside a study file. For a
            dictionary it is a temporary folder, which lasts as long as the `Results` do.
        workers: The number of processes; by default, one for each core. With 0 the fits run in
            this process, with no time limit and no protection from a crash.
        replicates: The number of replicates, in place of the study's.
        report: Whether to write `report.html`, `figures/` and `tables/`. By default they are
            written unless the folder is temporary.
        retry_failed: Whether to fit again the stored fits that failed.
        scheduler: A Dask scheduler's address, or a `Client`, to use in place of local workers.
        quiet: Whether to print warnings only.

    Returns:
        The study's tables and figures.

    Raises:
        InputError: If the study is not valid, or the folder can't be used.
    """
    changes = {} if replicates is None else {"replicates": replicates}
    return run_study(
        load_study(study, changes),
        out,
        workers=workers,
        report=report,
        retry_failed=retry_failed,
        scheduler=scheduler,
        quiet=quiet,
    )


def run_study(
    context: StudyContext,
    out: str | os.PathLike[str] | None,
    *,
    workers: int | None,
    report: bool | None,
    scheduler: str | Client | None,
    quiet: bool,
    retry_failed: bool = False,
) -> Results:
    """`run`, for a study that has been read."""
    folder, scratch = results_folder(context.path, out)
    if report is None:
        report = scratch is None
    monitor = Monitor(quiet)
    registry = context.registry
    with claimed(folder):
        plan = make_plan(Resolver(context, folder, monitor))
        start_executor = partial(
            executor_for, context=context, workers=workers, scheduler=scheduler, log=folder / LOG
        )
        if not confirm_stored_fits(plan, folder, monitor, start_executor):
            plan = make_plan(Resolver(context, folder, monitor))
        if not context.study.estimators and not plan.criterion_tasks:
            raise InputError('the study has no "estimators:"', place=context.place)
        announce(plan, monitor, registry)
        registry.notify("simstudy_study_started", title=context.title, folder=folder)

        work = Run(plan, folder, monitor, registry)
        executor = start_executor(plan)
        with contextlib.closing(executor):
            work.compute(executor, retry_failed)
        _mention_log(folder / LOG, monitor)

        metrics_key = context.fingerprints.key(plan.metrics)
        derive(folder, plan.manifest, work.store, plan.metrics, metrics_key)
        results = Results(folder, plan.manifest, scratch)
        if report:
            results.write_report()
    registry.notify("simstudy_study_finished", results=results)
    return results


def _mention_log(log: Path, monitor: Monitor) -> None:
    """Point to what the plugins printed. A log that is empty is removed."""
    if not log.exists():
        return
    if log.stat().st_size:
        monitor.say(f"What the plugins printed is in {log}.")
    else:
        log.unlink()
