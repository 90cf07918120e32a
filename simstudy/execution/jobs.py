"""What a worker can be asked to do."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple, Protocol

import attrs

from simstudy.data import Batch
from simstudy.execution.watchdog import Watchdog
from simstudy.fit.criteria import run_criterion
from simstudy.fit.fitter import Fitter
from simstudy.fit.truths import law_truth
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import Scenario
from simstudy.results.segment import Segment, merge_alike

JOB_SECONDS = 0.5
_BLOCK_ROWS = 100_000
_BLOCK_NUMBERS = 1_000_000
_FIRST_BLOCK = 32
_LONG_BLOCK_SECONDS = 3.0


class Task(NamedTuple):
    """Some cells of one sample, on replicates `start` up to `stop`."""

    sample: int
    cells: tuple[str, ...]
    start: int
    stop: int


@attrs.define
class WorkerState:
    """A worker's plan, and what it has learnt of how large a block should be."""

    plan: Plan
    watch: Watchdog = attrs.field(factory=Watchdog)
    block_sizes: dict[tuple[int, tuple[str, ...]], int] = attrs.field(factory=dict)
    last_block: tuple[str, int, int] = ("", 1, 1)


class Job(Protocol):
    def run(self, desk: WorkerState) -> Any: ...


@attrs.frozen
class JobResult:
    segments: list[Segment]
    left: list[Task]
    seconds: float


@attrs.frozen
class FitJob:
    """Fits until its time is up, and hands back the rest, so that little is ever in flight."""

    tasks: list[Task]
    alone: bool = False

    def run(self, desk: WorkerState) -> JobResult:
        start, waiting, segments = time.perf_counter(), self.tasks[::-1], []
        while waiting and time.perf_counter() - start < JOB_SECONDS:
            task = waiting.pop()
            sample = desk.plan.scenarios[task.sample]
            block = task._replace(stop=min(task.stop, task.start + _block_size(desk, task, sample)))
            if block.stop < task.stop:
                waiting.append(task._replace(start=block.stop))
            rows, skipped = _fit_block(desk, block, sample)
            segments += rows
            waiting += [block._replace(cells=skipped)] if skipped else []
        return JobResult(merge_alike(segments), waiting[::-1], time.perf_counter() - start)


def _block_size(desk: WorkerState, task: Task, sample: Scenario) -> int:
    """As learnt for this task. A new one starts small, since a factor may make it slow."""
    label, n, size = desk.last_block
    guess = min(size * n // sample.n, size, _FIRST_BLOCK) if label == sample.generator.label else 1
    return desk.block_sizes.get((task.sample, task.cells), max(guess, 1))


def _fit_block(
    desk: WorkerState, block: Task, sample: Scenario
) -> tuple[list[Segment], tuple[str, ...]]:
    """The rows, and the cells that were left for later because the others took so long."""
    settings, watch, start = desk.plan.settings, desk.watch, time.perf_counter()
    watch.mark(block)
    drawn = list(sample.draw(range(block.start, block.stop)))
    batches = [data for data in drawn if isinstance(data, Batch)]
    fitter, skipped = Fitter(settings, sample.generator), block.cells[:0]
    segments: list[Segment] = []
    for index, key in enumerate(block.cells):
        is_long = index and time.perf_counter() - start > _LONG_BLOCK_SECONDS
        if is_long and not any(batch.shared_seconds > 1 for batch in batches):
            skipped = block.cells[index:]
            break
        watch.mark(block._replace(cells=(key,)))
        with watch.limit(settings.timeout):
            for data in drawn:
                segments += fitter.rows(sample.cells[key], data)
    watch.mark(None)
    count, seconds = block.stop - block.start, time.perf_counter() - start
    rows = sum(len(batch) * batch.n for batch in batches) or 1
    numbers = sum(values.size for batch in batches for values in batch.columns.values()) or 1
    allowed = min(JOB_SECONDS, (settings.timeout or math.inf) / 4)
    growth = min(_BLOCK_ROWS / rows, _BLOCK_NUMBERS / numbers, allowed / seconds, 32)
    size = desk.block_sizes[block.sample, block.cells] = max(1, min(int(count * growth), 1000))
    desk.last_block = sample.generator.label, sample.n, size
    return segments, skipped


class TruthWanted(NamedTuple):
    sample: int
    estimand: str
    tolerance: float


@attrs.frozen
class TruthJob:
    wanted: list[TruthWanted]

    def run(self, desk: WorkerState) -> list[list[float]]:
        samples = desk.plan.scenarios
        return [law_truth(samples[i].generator, name, x) for i, name, x in self.wanted]


@attrs.frozen
class CriterionJob:
    position: int

    def run(self, desk: WorkerState) -> dict[str, Any]:
        return run_criterion(desk.plan.criterion_tasks[self.position])
