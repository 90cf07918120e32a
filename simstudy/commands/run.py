"""`run`: compute what a results folder lacks."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, overload

import attrs

from simstudy.commands.results import Results, report_writer, results_folder
from simstudy.commands.run_shard import SHARD_LOGS, ShardResult, run_shard
from simstudy.commands.running import announce, executor_for, plan_for_folder
from simstudy.commands.stored_study import store_study
from simstudy.execution.run import Run
from simstudy.execution.shard import Shard
from simstudy.monitor import Monitor
from simstudy.paths import TemporaryFolder
from simstudy.plugins.isolation import in_this_process
from simstudy.random_state import keeping_random_state
from simstudy.results.derive import derive
from simstudy.results.folder import PARTIAL, claimed, writing_tables
from simstudy.results.metric_copies import guarded
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study
from simstudy.spec.sharing import as_json

if TYPE_CHECKING:
    from distributed import Client

LOG = "output.log"
#: The temporary folders of runs that were cut short. They are deleted when the process ends.
_UNFINISHED: dict[str, TemporaryFolder] = {}


@overload
def run(
    study: StudyInput,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replicates: int | None = None,
    report: bool | None = None,
    retry_failed: bool = False,
    scheduler: str | Client | None = None,
    shard: None = None,
    quiet: bool = False,
) -> Results: ...


@overload
def run(
    study: StudyInput,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replicates: int | None = None,
    report: bool | None = None,
    retry_failed: bool = False,
    scheduler: str | Client | None = None,
    shard: str | tuple[int, int],
    quiet: bool = False,
) -> ShardResult: ...


@keeping_random_state()
def run(
    study: StudyInput,
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replicates: int | None = None,
    report: bool | None = None,
    retry_failed: bool = False,
    scheduler: str | Client | None = None,
    shard: str | tuple[int, int] | None = None,
    quiet: bool = False,
) -> Results | ShardResult:
    """Run a study: draw its replicates, fit its estimators, and summarise them.

    Fits that the results folder already holds are reused, so the same call resumes a run that was
    interrupted, and computes only what an edit to the study has changed.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        out: The results folder. The default is `results/NAME` beside a study file. For a
            dictionary it is a temporary folder, which lasts as long as the `Results` do, or after
            an interruption until this process ends.
        workers: The number of processes; by default, one for each core. With 0 the fits run in
            this process, with no time limit and no protection from a crash.
        replicates: The number of replicates, in place of the study's.
        report: Whether to write `report.html`, `figures/` and `tables/`. By default they are
            written unless the folder is temporary.
        retry_failed: Whether to fit again the stored fits that failed.
        scheduler: A Dask scheduler's address, or a `Client`, to use in place of local workers.
        shard: "3/10" or (3, 10), to compute only the third tenth and write no tables. Any number
            of shards may run at once on one folder. The same call without `shard` gathers them.
        quiet: Whether to print warnings only.

    Returns:
        The study's tables and figures, or for a shard an account of what it did.

    Raises:
        InputError: If the study is not valid, or the folder can't be used.
    """
    changes = {} if replicates is None else {"replicates": replicates}
    if shard is not None:
        return run_shard(
            Shard.read(shard),
            load_study(study, changes),
            out,
            workers=workers,
            retry_failed=retry_failed,
            scheduler=scheduler,
            quiet=quiet,
        )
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
    monitor = Monitor(quiet)
    registry = context.registry
    with (
        in_this_process(workers == 0),
        _folder_for(context, out) as (folder, scratch),
        claimed(folder),
    ):
        start_executor = partial(
            executor_for, context=context, workers=workers, scheduler=scheduler, log=folder / LOG
        )
        plan = plan_for_folder(context, folder, monitor, start_executor)
        metrics_key = context.fingerprints.key(plan.metrics)
        plan = attrs.evolve(plan, metrics=guarded(plan.metrics))
        announce(plan, monitor, registry)
        registry.notify("simstudy_study_started", title=context.title, folder=folder)

        work = Run(plan, folder, monitor, registry)
        executor = start_executor(plan)
        with contextlib.closing(executor):
            store_study(context, folder)
            work.compute(executor, retry_failed)
        _mention_log(folder / LOG, monitor)
        if any((folder / SHARD_LOGS).glob("*.log")):
            monitor.say(f"What the plugins printed in shards is in {folder / SHARD_LOGS}.")

        wants_report = scratch is None if report is None else report
        add_report = report_writer(plan.manifest) if wants_report else None
        with writing_tables(folder):
            derive(folder, plan.manifest, work.store, plan.metrics, metrics_key, add_report)
            shutil.rmtree(folder / PARTIAL, ignore_errors=True)
            results = Results(folder, plan.manifest, scratch)
    registry.notify("simstudy_study_finished", results=results)
    return results


@contextlib.contextmanager
def _folder_for(
    context: StudyContext, out: str | os.PathLike[str] | None
) -> Iterator[tuple[Path, TemporaryFolder | None]]:
    """`results_folder`. A temporary one outlasts a run that is cut short, so that it can resume."""
    folder, scratch = results_folder(context.path, out)
    if scratch is None:
        yield folder, None
        return
    # Only a study with the same data has a use for the fits.
    data_key = json.dumps(as_json([context.study.seed, context.study.generators]))
    if data_key in _UNFINISHED:
        scratch.cleanup()
        scratch = _UNFINISHED.pop(data_key)
    try:
        yield Path(scratch.name), scratch
    except BaseException:
        _UNFINISHED[data_key] = scratch
        raise


def _mention_log(log: Path, monitor: Monitor) -> None:
    """Point to what the plugins printed. A log that is empty is removed."""
    if not log.exists():
        return
    if log.stat().st_size:
        monitor.say(f"What the plugins printed is in {log}.")
    else:
        with contextlib.suppress(PermissionError):  # Windows keeps a file that anything has open.
            log.unlink()
