"""Dealing tasks out in jobs of about half a second, and recovering when a worker ends."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simstudy.data.columns import CRASHED, TIMEOUT
from simstudy.execution.block_sizes import stretch
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import JOB_SECONDS, FitActivity, FitJob, Job, JobResult
from simstudy.execution.repeats import RepeatJob, scenarios_to_check
from simstudy.execution.tasks import Task
from simstudy.plan.plan import Plan
from simstudy.processes.watchdog import WorkerExit
from simstudy.results.segment import Segment

#: Each worker has a job waiting behind the one that it runs, so that it is never idle.
_JOBS_PER_SLOT = 2
#: The range of a job's expected time. The longest leaves room to finish within `JOB_SECONDS`.
_SHORTEST_JOB_SECONDS = JOB_SECONDS / 20
_LONGEST_JOB_SECONDS = 0.8 * JOB_SECONDS
#: Where an estimator asks for long blocks, a job takes at least this fraction of one.
_LEAST_OF_ASKED = 0.25
#: `on_rows` is called at least this often.
_HEARTBEAT_SECONDS = 1.0
#: A run gives up once each worker has ended this many times in a row, outside any fit.
_MOST_IDLE_EXITS = 5

Result = TypeVar("Result")


class _Submission(NamedTuple):
    job: Job[Any]
    on_done: Callable[[Any], None]
    on_exit: Callable[[WorkerExit], None]


class Dispatcher:
    """Keeps an executor busy with jobs, and hands each result to whoever asked for it.

    Attributes:
        plan: The study.
        executor: Runs the jobs.
        on_rows: Called with each job's rows and the fraction of the work that is done. While
            jobs are slow it is called with no rows, so that waiting rows can be written.
    """

    def __init__(
        self, plan: Plan, executor: Executor, on_rows: Callable[[Sequence[Segment], float], None]
    ) -> None:
        self.plan = plan
        self.executor = executor
        self.on_rows = on_rows
        self._submitted: deque[_Submission] = deque()
        self._running: dict[Future[Any], _Submission] = {}
        self._tasks: deque[Task] = deque()
        self._work_waiting = 0
        self._work_done = 0
        self._work_total = 0
        self._work_per_second = 0.0  # In the latest job.
        self._idle_exits = 0
        self._stretch = 1.0
        self._checked_for_repeats: set[int] = set()

    def submit(
        self,
        job: Job[Result],
        on_done: Callable[[Result], None],
        on_exit: Callable[[WorkerExit], None],
    ) -> None:
        """Have `run` run a job, ahead of its tasks.

        Args:
            job: The work. It marks its activity before it calls a plugin.
            on_done: Called with its result.
            on_exit: Called instead if the worker ends during such an activity. If it ends at any
                other time, the job is run again.
        """
        self._submitted.append(_Submission(job, on_done, on_exit))

    @property
    def has_jobs(self) -> bool:
        """Whether any submitted job is waiting for `run`."""
        return bool(self._submitted)

    def run(self, tasks: Sequence[Task] = ()) -> None:
        """Run the submitted jobs and the fits of these tasks, until all are done."""
        self._refuse_repeated_data(tasks)
        self._put_back(tasks)
        self._work_done = 0
        self._work_total = self._work_waiting
        self._run_until_idle()

    def _refuse_repeated_data(self, tasks: Sequence[Task]) -> None:
        """This ends before any fit starts, so that no row of such data is stored and reused."""
        unchecked = set(scenarios_to_check(self.plan, tasks)) - self._checked_for_repeats
        if not unchecked:
            return
        self._checked_for_repeats |= unchecked
        for scenario in sorted(unchecked):
            # A draw that ends the worker will do so again, and be recorded, in its own replicate.
            self.submit(RepeatJob(scenario), on_done=_ignore, on_exit=_ignore)
        self._run_until_idle()

    def _run_until_idle(self) -> None:
        while self._running or self._submitted or self._tasks:
            self._start_jobs()
            self._report([])
            self._collect_results()

    def _start_jobs(self) -> None:
        while self._submitted or self._tasks:
            if len(self._running) >= _JOBS_PER_SLOT * self.executor.slots:
                return
            if not self._submitted:
                self._submit_fits(FitJob(self._deal()))
            submission = self._submitted.popleft()
            self._running[self.executor.submit(submission.job)] = submission

    def _collect_results(self) -> None:
        finished = wait(self._running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done
        # In the order of their submission, which a set has lost.
        for future in [future for future in self._running if future in finished]:
            submission = self._running.pop(future)
            result = future.result()
            if not isinstance(result, WorkerExit):
                self._idle_exits = 0
                submission.on_done(result)
            elif result.activity is not None:
                submission.on_exit(result)
            else:
                self._count_idle_exit(result)
                self._submitted.append(submission)

    def _deal(self) -> list[Task]:
        """Take one job's worth from the front of the tasks: at least one replicate."""
        budget = self._job_budget()
        dealt: list[Task] = []
        while self._tasks and (budget > 0 or not dealt):
            task = self._tasks.popleft()
            affordable = int(budget * len(task.replicates) / task.work(self.plan))
            taken, rest = task.split(max(1, affordable))
            dealt.append(taken)
            budget -= taken.work(self.plan)
            if rest.fits:
                self._tasks.appendleft(rest)
                break
        self._work_waiting -= self._work(dealt)
        return dealt

    def _job_budget(self) -> float:
        """The work for the next job. Jobs shrink towards the end, so that all finish together."""
        # A lone worker may take all that is left, and one of many about a third of its part.
        portion = self._work_waiting / (3 * self.executor.slots - 2)
        asked = self._tasks[0].block_seconds(self.plan)
        least = max(_SHORTEST_JOB_SECONDS, _LEAST_OF_ASKED * asked) * self._work_per_second
        most = max(_LONGEST_JOB_SECONDS, asked) * self._work_per_second
        if self._stretch > 1:  # A short job would spend its time on each estimand's fixed cost.
            return max(most, _LONGEST_JOB_SECONDS * self._stretch * self._work_per_second)
        return min(max(portion, least), most)

    def _submit_fits(self, job: FitJob) -> None:
        self.submit(job, partial(self._take_fits, job), partial(self._recover, job))

    def _take_fits(self, job: FitJob, result: JobResult) -> None:
        work_done = self._work(job.tasks) - self._work(result.unfinished)
        self._work_done += work_done
        if not job.is_retry:
            self._work_per_second = work_done / result.seconds
            self._stretch = stretch(result.segments)
        self._put_back(result.unfinished)
        self._report(result.segments)

    def _recover(self, job: FitJob, ending: WorkerExit) -> None:
        """Only a fit that ends a worker on its own is marked: a block is run again fit by fit."""
        activity = ending.activity
        assert isinstance(activity, FitActivity)
        block = activity.block
        self._put_back([rest for task in job.tasks for rest in task.without(block)])
        if len(block.replicates) == 1 and (job.is_retry or ending.timed_out):
            self._work_done += block.work(self.plan)
            self._report(_failed_rows(activity, ending, self.plan.settings.timeout))
            return
        for replicate in block.replicates:
            single = block._replace(start=replicate, stop=replicate + 1)
            self._submit_fits(FitJob([single], is_retry=True))

    def _count_idle_exit(self, ending: WorkerExit) -> None:
        self._idle_exits += 1
        if self._idle_exits > _MOST_IDLE_EXITS * self.executor.slots:
            cause = ending.cause(timeout=None)
            raise RuntimeError(f"workers keep dying outside any fit: {cause}\n{ending.trace}")

    def _put_back(self, tasks: Sequence[Task]) -> None:
        self._tasks.extendleft(reversed(tasks))
        self._work_waiting += self._work(tasks)

    def _work(self, tasks: Sequence[Task]) -> int:
        return sum(task.work(self.plan) for task in tasks)

    def _report(self, segments: Sequence[Segment]) -> None:
        self.on_rows(segments, self._work_done / max(self._work_total, 1))


def _failed_rows(activity: FitActivity, ending: WorkerExit, timeout: float | None) -> list[Segment]:
    """A row for each fit of the one replicate at which a worker ended."""
    message = ending.cause(timeout)
    if activity.is_drawing:
        message = f"the generator failed: {message}"
    elif ending.timed_out:
        message = f"the fit took over {timeout:g} s"
    status = TIMEOUT if ending.timed_out else CRASHED
    texts = {"message": message, "traceback": ending.trace}
    block = activity.block
    segments = [Segment.failure(cell, block.replicates, status, texts) for cell in block.cells]
    if ending.timed_out and not activity.is_drawing:
        for segment in segments:
            segment.numbers["seconds"] = np.array([timeout])
    return segments


def _ignore(outcome: object) -> None:
    pass
