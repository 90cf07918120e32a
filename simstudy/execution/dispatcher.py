"""Dealing tasks out in jobs of about half a second, and recovering from a worker's death."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

import numpy as np

from simstudy.data.columns import CRASHED, TIMEOUT
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import JOB_SECONDS, FitJob, Job, JobResult, Task
from simstudy.execution.watchdog import WorkerExit
from simstudy.plan.plan import Plan
from simstudy.results.segment import Segment

#: A replicate costs about as much as this many of its rows, whatever its size.
_FIXED_ROWS = 50
_IDLE_DEATHS = 5

Errand = tuple[Job, Callable[[Any], None]]


class Dispatcher:
    """`on_rows` gets each job's rows and the share of the work done, and nothing now and then."""

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        on_rows: Callable[[Sequence[Segment], float], None],
    ) -> None:
        self.plan, self.executor, self.on_rows = plan, executor, on_rows
        self.tasks: deque[Task] = deque()
        self.errands: deque[Errand] = deque()
        self.pace = 0.0  # Work a second in the latest job.
        self.waiting = self.done = self.total = self.idle_deaths = 0

    def work(self, task: Task) -> int:
        rows = self.plan.scenarios[task.sample].n + _FIXED_ROWS
        return rows * (task.stop - task.start) * len(task.cells)

    def run(self, tasks: Sequence[Task], errands: Sequence[Errand]) -> None:
        self._put_back(tasks)
        self.errands += errands
        self.done, self.total = 0, self.waiting
        flying: dict[Any, Errand] = {}
        while flying or self.tasks or self.errands:
            while (self.tasks or self.errands) and len(flying) < 2 * self.executor.slots:
                errand = self.errands.popleft() if self.errands else self._fit_errand(self._deal())
                flying[self.executor.submit(errand[0])] = errand
            self._report([])
            done = wait(flying, 1.0, FIRST_COMPLETED).done
            for future in [each for each in flying if each in done]:
                errand, result = flying.pop(future), future.result()
                if isinstance(result, WorkerExit):
                    self._recover(errand, result)
                else:
                    self.idle_deaths = 0
                    errand[1](result)

    def _report(self, segments: Sequence[Segment]) -> None:
        self.on_rows(segments, self.done / max(self.total, 1))

    def _put_back(self, tasks: Sequence[Task]) -> None:
        self.tasks.extendleft(reversed(tasks))
        self.waiting += sum(map(self.work, tasks))

    def _deal(self) -> FitJob:
        """Jobs shrink towards the end, so that the workers finish together."""
        share = max(self.waiting / (3 * self.executor.slots - 2), self.pace * JOB_SECONDS / 20)
        budget = min(0.8 * JOB_SECONDS * self.pace, share)
        dealt: list[Task] = []
        while self.tasks and (budget > 0 or not dealt):
            task = self.tasks.popleft()
            count = max(1, int(budget * (task.stop - task.start) / self.work(task)))
            if task.start + count < task.stop:
                self.tasks.appendleft(task._replace(start=task.start + count))
                task, budget = task._replace(stop=task.start + count), 0
            dealt.append(task)
            budget -= self.work(task)
            self.waiting -= self.work(task)
        return FitJob(dealt)

    def _fit_errand(self, job: FitJob) -> Errand:
        def collect(harvest: JobResult) -> None:
            done = sum(map(self.work, job.tasks)) - sum(map(self.work, harvest.left))
            self.done += done
            if not job.alone:
                self.pace = done / harvest.seconds
            self._put_back(harvest.left)
            self._report(harvest.segments)

        return job, collect

    def _recover(self, errand: Errand, death: WorkerExit) -> None:
        """Only a fit that dies on its own is marked. Its block is run again fit by fit."""
        job, block = errand[0], death.doing
        if block is None or not isinstance(job, FitJob):
            self.idle_deaths += 1
            if self.idle_deaths > _IDLE_DEATHS * self.executor.slots:
                raise RuntimeError(
                    f"workers keep dying outside any fit: {_cause(death)}\n{death.trace}"
                )
            self.errands.append(errand)
            return
        self._put_back([rest for task in job.tasks for rest in _without(task, block)])
        if block.stop - block.start == 1 and (job.alone or death.timed_out):
            self.done += self.work(block)
            self._report([self._failure(cell, block.start, death) for cell in block.cells])
            return
        for replicate in range(block.start, block.stop):
            lone = block._replace(start=replicate, stop=replicate + 1)
            self.errands.append(self._fit_errand(FitJob([lone], alone=True)))

    def _failure(self, cell: str, replicate: int, death: WorkerExit) -> Segment:
        if not death.timed_out:
            texts = {"message": _cause(death), "traceback": death.trace}
            return Segment.failure(cell, [replicate], CRASHED, texts)
        timeout = self.plan.settings.timeout
        texts = {"message": f"the fit took over {timeout:g} s", "traceback": death.trace}
        segment = Segment.failure(cell, [replicate], TIMEOUT, texts)
        segment.numbers["seconds"] = np.array([timeout])
        return segment


def _without(task: Task, block: Task) -> Iterator[Task]:
    start, stop = max(task.start, block.start), min(task.stop, block.stop)
    if task.sample != block.sample or start >= stop:
        yield task
        return
    others = tuple(cell for cell in task.cells if cell not in block.cells)
    pieces = task._replace(stop=start), Task(task.sample, others, start, stop)
    yield from (x for x in (*pieces, task._replace(start=stop)) if x.cells and x.start < x.stop)


def _cause(death: WorkerExit) -> str:
    if death.code >= 0:
        return f"the process exited with status {death.code}"
    name = {each.value: each.name for each in signal.Signals}.get(-death.code, -death.code)
    return f"the process was killed by {name}" + " (out of memory?)" * (name == "SIGKILL")
