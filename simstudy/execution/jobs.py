"""What a worker can be asked to do, and its main job: fitting blocks of replicates."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol, TypeVar

import attrs

from simstudy.data import Batch
from simstudy.execution.block_sizes import BlockSizes
from simstudy.execution.tasks import Task
from simstudy.execution.watchdog import Watchdog
from simstudy.fit.fitter import Fitter
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import FailedDraw
from simstudy.results.segment import Segment, merge_alike

#: A job starts no new block after this long, so that little work is ever unstored.
JOB_SECONDS = 0.5
#: A block should take at most this fraction of a fit's time limit, which applies to all of it.
_FRACTION_OF_TIMEOUT = 0.25
#: After this long, a block's remaining cells are left for another job ...
_LONG_BLOCK_SECONDS = 3.0
#: ... unless work that they may share, and would have to do again, took this long.
_COSTLY_SHARED_SECONDS = 1.0

Result_co = TypeVar("Result_co", covariant=True)


class WorkerState:
    """What a worker keeps from one job to the next.

    Attributes:
        plan: The study.
        watchdog: Records what the worker is doing, and enforces time limits.
        block_sizes: What it has learnt of how large a block should be.
    """

    def __init__(self, plan: Plan, watchdog: Watchdog) -> None:
        self.plan = plan
        self.watchdog = watchdog
        timeout = plan.settings.timeout or math.inf
        self.block_sizes = BlockSizes(min(JOB_SECONDS, _FRACTION_OF_TIMEOUT * timeout))


class Job(Protocol[Result_co]):
    """Work for a worker. Both the job and its result are pickled."""

    def run(self, state: WorkerState) -> Result_co:
        """Do the work."""


@attrs.frozen
class JobResult:
    """What a `FitJob` did.

    Attributes:
        segments: The rows of the fits.
        unfinished: The tasks that it had no time for.
        seconds: The time that it took.
    """

    segments: list[Segment]
    unfinished: list[Task]
    seconds: float


@attrs.frozen
class FitJob:
    """Fits until its time is up, and hands back the rest.

    Attributes:
        tasks: The fits to do, in order.
        is_retry: Whether it repeats, on its own, a replicate of a block that ended a worker.
    """

    tasks: Sequence[Task]
    is_retry: bool = False

    def run(self, state: WorkerState) -> JobResult:
        """Fit a block at a time."""
        started_at = time.perf_counter()
        waiting = deque(self.tasks)
        segments: list[Segment] = []
        while waiting and time.perf_counter() - started_at < JOB_SECONDS:
            task = waiting.popleft()
            size = state.block_sizes.size(task, state.plan.scenarios[task.scenario])
            block, rest = task.split(size)
            rows, postponed = _fit_block(state, block)
            segments += rows
            waiting.extendleft(piece for piece in (rest, postponed) if piece.fits)
        return JobResult(merge_alike(segments), list(waiting), time.perf_counter() - started_at)


def _fit_block(state: WorkerState, block: Task) -> tuple[list[Segment], Task]:
    """Draw a block's data and fit its cells. Gives the rows, and the fits left for later."""
    started_at = time.perf_counter()
    scenario = state.plan.scenarios[block.scenario]
    state.watchdog.mark(block)
    drawn = list(scenario.draw(block.replicates))
    batches = [data for data in drawn if isinstance(data, Batch)]

    segments: list[Segment] = []
    cells = deque(block.cells)
    while cells:
        segments += _fit_cell(state, block, cells.popleft(), drawn)
        if _should_postpone(batches, time.perf_counter() - started_at):
            break
    state.watchdog.mark(None)
    state.block_sizes.learn(block, scenario, batches, time.perf_counter() - started_at)
    return segments, block._replace(cells=tuple(cells))


def _fit_cell(
    state: WorkerState, block: Task, cell: str, drawn: Sequence[Batch | FailedDraw]
) -> list[Segment]:
    settings, scenario = state.plan.settings, state.plan.scenarios[block.scenario]
    fitter = Fitter(settings, scenario.generator)
    state.watchdog.mark(block._replace(cells=(cell,)))
    with state.watchdog.limit(settings.timeout):
        return [segment for data in drawn for segment in fitter.rows(scenario.cells[cell], data)]


def _should_postpone(batches: Sequence[Batch], seconds: float) -> bool:
    """Whether a block that has taken so long should hand in its rows before its other cells."""
    if seconds <= _LONG_BLOCK_SECONDS:
        return False
    return all(batch.shared_seconds <= _COSTLY_SHARED_SECONDS for batch in batches)
