"""`run --shard`: compute one part of a study, beside any number of others."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from simstudy.commands.results import results_folder
from simstudy.commands.running import announce, executor_for, plan_for_folder
from simstudy.commands.stored_study import store_study
from simstudy.errors import InputError
from simstudy.execution.shard import Shard
from simstudy.execution.shard_run import ShardRun
from simstudy.monitor import Monitor
from simstudy.plugins.isolation import in_this_process
from simstudy.results.folder import STORE, check_ours, mark_ours
from simstudy.results.metric_copies import guarded
from simstudy.spec.context import StudyContext

if TYPE_CHECKING:
    from distributed import Client

#: Each shard has a log of its own, since machines that append to one file overwrite each other.
SHARD_LOGS = STORE / "logs"


@attrs.frozen
class ShardResult:
    """What one shard did. As text it says what to do next.

    Attributes:
        shard: Which it was.
        folder: The results folder.
        fits: How many fits it computed.
        unsettled: How many scenarios are not yet known to need no further round.
    """

    shard: Shard
    folder: Path
    fits: int
    unsettled: int

    def __str__(self) -> str:
        done = f"Shard {self.shard} computed {self.fits:,} fit(s) in {self.folder}."
        gather = "run the same command without --shard"
        if self.unsettled:
            return (
                f"{done} {self.unsettled} scenario(s) may need more replicates.\n"
                f"Once all shards have ended, run them again for the next round, or {gather}."
            )
        return f"{done}\nOnce all shards have ended, {gather}."


def run_shard(
    shard: Shard,
    context: StudyContext,
    out: str | os.PathLike[str] | None,
    *,
    workers: int | None,
    retry_failed: bool,
    scheduler: str | Client | None,
    quiet: bool,
) -> ShardResult:
    """`run` with a `shard`, for a study that has been read."""
    if out is None and context.path is None:
        raise InputError('shards need a results folder that they share; give "out"')
    folder, _ = results_folder(context.path, out)
    check_ours(folder)
    mark_ours(folder)
    log = folder / SHARD_LOGS / f"shard-{shard.number}-of-{shard.count}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    monitor = Monitor(quiet)
    start_executor = partial(
        executor_for, context=context, workers=workers, scheduler=scheduler, log=log
    )
    with in_this_process(workers == 0):
        plan = plan_for_folder(context, folder, monitor, start_executor)
        plan = attrs.evolve(plan, metrics=guarded(plan.metrics))
        announce(plan, monitor, context.registry)
        context.registry.notify("simstudy_study_started", title=context.title, folder=folder)
        work = ShardRun(plan, folder, monitor, context.registry, shard)
        with contextlib.closing(start_executor(plan)) as executor:
            store_study(context, folder)
            work.compute(executor, retry_failed)
    if log.exists():
        monitor.say(f"What the plugins printed is in {log}.")
    unsettled = sum(not scenario.settled for scenario in plan.manifest.scenarios)
    return ShardResult(shard, folder, work.fits_computed, unsettled)
