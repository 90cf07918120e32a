"""What a worker can be asked to do, and its main job: fitting blocks of replicates."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import attrs

from simstudy.data import Batch, FitStatus
from simstudy.errors import InputError
from simstudy.execution.block_sizes import BlockSizes, scenario_is_built_in, stretch
from simstudy.execution.tasks import Task
from simstudy.fit.fitter import Fitter
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import Cell, FailedDraw
from simstudy.plugins.origin import is_built_in
from simstudy.processes.watchdog import Watchdog, WorkerExit
from simstudy.results.segment import Segment, merge_alike

#: A job starts no new block after this long, so that little work is ever unstored.
JOB_SECONDS = 0.5
#: A block should take at most this fraction of a fit's time limit, which applies to all of it.
_FRACTION_OF_TIMEOUT = 0.25
#: After this long, a block's remaining cells are left for another job ...
_LONG_BLOCK_SECONDS = 3.0
#: ... unless work that they may share, and would have to do again, took this long.
_COSTLY_SHARED_SECONDS = 1.0
#: A user's code that takes this long on several replicates is stopped, and given one at a time.
_STUCK_BLOCK_SECONDS = 5.0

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
        self.block_sizes = BlockSizes()


class Job(Protocol[Result_co]):
    """Work for a worker. Both the job and its result are pickled."""

    def run(self, state: WorkerState) -> Result_co:
        """Do the work."""


class FitActivity(NamedTuple):
    """What a worker marks in a `FitJob`.

    Attributes:
        block: The fits that are at stake.
        is_retry: That of the job.
        is_drawing: Whether the generator is at work, and not an estimator.
    """

    block: Task
    is_retry: bool
    is_drawing: bool = False


def is_final(ending: WorkerExit) -> bool:
    """Whether a crash is recorded as a failure. Fits are first tried again, one by one."""
    return not isinstance(ending.activity, FitActivity) or ending.activity.is_retry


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
            rows, postponed = _fit_block(state, block, self.is_retry)
            segments += rows
            waiting.extendleft(piece for piece in (rest, postponed) if piece.fits)
        return JobResult(merge_alike(segments), list(waiting), time.perf_counter() - started_at)


def _fit_block(state: WorkerState, block: Task, is_retry: bool) -> tuple[list[Segment], Task]:
    """Draw a block's data and fit its cells. Gives the rows, and the fits left for later."""
    started_at = time.perf_counter()
    scenario, watchdog = state.plan.scenarios[block.scenario], state.watchdog
    fitter = Fitter(state.plan.settings, scenario.generator)
    limit = _time_limit(state.plan, block, state.block_sizes.stretch(block))
    padded = any(scenario.cells[key].estimator.wrapped.takes_padding for key in block.cells)

    watchdog.mark(FitActivity(block, is_retry, is_drawing=True))
    with watchdog.limit(None if is_built_in(scenario.generator.sampler) else limit):
        drawn = list(scenario.draw(block.replicates, padded))
    batches = [data for data in drawn if isinstance(data, Batch)]

    segments: list[Segment] = []
    cells = deque(block.cells)
    while cells:
        cell = scenario.cells[cells.popleft()]
        watchdog.mark(FitActivity(block._replace(cells=(cell.key,)), is_retry))
        with watchdog.limit(limit):
            for data in drawn:
                segments += _rows(fitter, cell, data)
        if _should_postpone(batches, time.perf_counter() - started_at):
            break

    if watchdog.has_leaked() and any(segment.status.any() for segment in segments):
        # These fits may have failed for want of what earlier ones took. A new process will tell.
        watchdog.mark(FitActivity(block, is_retry))
        raise MemoryError
    watchdog.mark(None)
    time_ratio = _wanted_seconds(state.plan, block) / (time.perf_counter() - started_at)
    if state.plan.settings.timeout is None and not block.block_seconds(state.plan):
        time_ratio *= stretch(segments)
    state.block_sizes.learn(block, scenario, batches, segments, time_ratio)
    return segments, block._replace(cells=tuple(cells))


def _wanted_seconds(plan: Plan, block: Task) -> float:
    """How long a block of these cells should take, which is well inside its time limit."""
    limit = plan.settings.timeout or math.inf
    if not scenario_is_built_in(plan.scenarios[block.scenario]):
        limit = min(limit, _STUCK_BLOCK_SECONDS)
    return min(max(JOB_SECONDS, block.block_seconds(plan)), _FRACTION_OF_TIMEOUT * limit)


def _time_limit(plan: Plan, block: Task, its_stretch: float) -> float | None:
    """The limit for drawing a block, and for each of its cells. Only a lone replicate can fail."""
    if len(block.replicates) == 1 or scenario_is_built_in(plan.scenarios[block.scenario]):
        return plan.settings.timeout
    return min(plan.settings.timeout or math.inf, _STUCK_BLOCK_SECONDS * its_stretch)


def _rows(fitter: Fitter, cell: Cell, data: Batch | FailedDraw) -> list[Segment]:
    """The cell's rows. The fitter contains all else, but a replicate's truth may raise."""
    try:
        return fitter.rows(cell, data)
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(data, Batch) and len(data) > 1:
            singles = (data.take([position]) for position in range(len(data)))
            return [segment for single in singles for segment in _rows(fitter, cell, single)]
        status = FitStatus()
        status.fail_with(0, error, "the truth failed: ")
        return fitter.rows(cell, FailedDraw(data.streams, status))


def _should_postpone(batches: Sequence[Batch], seconds: float) -> bool:
    """Whether a block that has taken so long should hand in its rows before its other cells."""
    if seconds <= _LONG_BLOCK_SECONDS:
        return False
    return all(batch.shared_seconds <= _COSTLY_SHARED_SECONDS for batch in batches)
