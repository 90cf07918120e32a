"""Trying everything in a plan once, and forecasting its time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs

from simstudy.data.columns import TIMEOUT
from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import FitJob, WorkerState
from simstudy.execution.tasks import Task
from simstudy.execution.truth_jobs import TruthJobs, Truths, WantedTruth
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.results.segment import Segment

#: At most this many scenarios are timed in blocks, each for about this long.
_TIMED_SCENARIOS = 12
_TIMED_SECONDS = 0.05
#: Each timing has this many times the replicates of the last, until one takes long enough.
_TIMED_GROWTH = 4
#: A cell whose first fit fails is tried on up to this many replicates, to tell how rare that is.
_MOST_TRIES = 20


@attrs.frozen
class CheckResult:
    """What came of trying a study.

    Attributes:
        seconds: The forecast of the whole study's time on one worker.
        truths: The truths' values across the grid, by generator and estimand.
        failures: Each distinct failure of an estimator, with where it first came, and how often
            the estimator failed there.
        never_succeeded: The estimators that failed on every try in some scenario.
    """

    seconds: float
    truths: dict[tuple[str, str], list[float]]
    failures: list[str]
    never_succeeded: list[str]


def try_plan(plan: Plan, executor: Executor) -> CheckResult:
    """Compute every truth and the first replicate of every cell, and store nothing."""
    tasks = _whole_tasks(plan)
    first = _FirstReplicates(plan)
    truths: Truths = {}
    dispatcher = Dispatcher(plan, executor, first.take)
    TruthJobs(dispatcher, Monitor()).submit(_wanted_truths(plan), truths.update)
    dispatcher.run([task.split(1)[0] for task in tasks])
    if retries := first.retries(tasks):
        dispatcher.run(retries)

    # A lone replicate overstates the cost of a quick fit, which is shared across a block.
    quick = [task for task in tasks if first.is_quick_and_sound(task.scenario)]
    per_replicate = first.seconds | _seconds_in_blocks(plan, executor, quick)
    seconds = sum(per_replicate[task.scenario] * len(task.replicates) for task in tasks)
    return CheckResult(
        seconds, _by_generator(plan, truths), first.failures(), first.never_succeeded()
    )


def _whole_tasks(plan: Plan) -> list[Task]:
    """A task for all the fits of each scenario that has any."""
    records = dict(zip(plan.scenario_of, plan.manifest.scenarios))
    return [
        Task(position, tuple(scenario.cells), 1, records[position].replicates + 1)
        for position, scenario in enumerate(plan.scenarios)
        if scenario.cells
    ]


def _wanted_truths(plan: Plan) -> list[WantedTruth]:
    """Each truth of each law, which the scenarios that differ only in n share."""
    wanted = {
        (scenario.generator, estimand): WantedTruth(position, estimand)
        for position, scenario in enumerate(plan.scenarios)
        for estimand in scenario.law_truths()
    }
    return list(wanted.values())


def _by_generator(plan: Plan, truths: Truths) -> dict[tuple[str, str], list[float]]:
    values: dict[tuple[str, str], list[float]] = {}
    for wanted, (value, _) in truths.items():
        label = plan.scenarios[wanted.scenario].generator.label
        values.setdefault((label, wanted.estimand), []).append(value)
    return values


class _FirstReplicates:
    """The time of each scenario's first replicate, by its position, and the fits that failed."""

    def __init__(self, plan: Plan) -> None:
        self.seconds = dict.fromkeys(range(len(plan.scenarios)), 0.0)
        self._scenarios = plan.scenarios
        self._position_of = {
            cell: position
            for position, scenario in enumerate(plan.scenarios)
            for cell in scenario.cells
        }
        # Each is by cell, and then by replicate.
        self._tried: dict[str, set[int]] = defaultdict(set)
        self._messages: dict[str, dict[int, str]] = {}
        self._timed_out: set[str] = set()

    def take(self, segments: Sequence[Segment], fraction_done: float) -> None:
        for segment in segments:
            self._tried[segment.cell].update(segment.replicate.tolist())
            if "seconds" in segment.numbers:
                seconds = segment.numbers["seconds"][segment.replicate == 1].sum()
                self.seconds[self._position_of[segment.cell]] += float(seconds)
            if messages := segment.texts.get("message"):
                self._messages.setdefault(segment.cell, {}).update(messages)
            if (segment.status == TIMEOUT).any():
                self._timed_out.add(segment.cell)

    def retries(self, tasks: Sequence[Task]) -> list[Task]:
        """The next replicates of the cells that failed. One that timed out gets only one more."""
        retries = []
        for task in tasks:
            for cell in (cell for cell in task.cells if cell in self._messages):
                tries = 2 if cell in self._timed_out else _MOST_TRIES
                retries.append(Task(task.scenario, (cell,), 2, min(tries + 1, task.stop)))
        return [task for task in retries if task.fits]

    def failures(self) -> list[str]:
        """A line for each estimator and first message, in the scenario where it fails most."""
        lines: dict[tuple[str, str], str] = {}
        for cell in sorted(self._messages, key=self._worst_first):
            messages, scenario = self._messages[cell], self._scenarios[self._position_of[cell]]
            label, message = self._label(cell), messages[min(messages)]
            where = f"{label} on {scenario.generator.label} at n={scenario.n}"
            count = f"{len(messages)} of {len(self._tried[cell])} tries"
            lines.setdefault((label, message), f"{where}: {message} ({count})")
        return list(lines.values())

    def never_succeeded(self) -> list[str]:
        hopeless = [cell for cell in self._messages if self._failure_rate(cell) == 1]
        return sorted({self._label(cell) for cell in hopeless})

    def is_quick_and_sound(self, position: int) -> bool:
        has_failed = any(cell in self._messages for cell in self._scenarios[position].cells)
        return not has_failed and self.seconds[position] < _TIMED_SECONDS

    def _label(self, cell: str) -> str:
        return self._scenarios[self._position_of[cell]].cells[cell].estimator.label

    def _failure_rate(self, cell: str) -> float:
        return len(self._messages[cell]) / len(self._tried[cell])

    def _worst_first(self, cell: str) -> tuple[float, int, str]:
        return -self._failure_rate(cell), self._position_of[cell], self._label(cell)


@attrs.frozen
class _TimingJob:
    """Gives the seconds that one of a task's replicates takes, once its blocks have grown."""

    task: Task

    def run(self, state: WorkerState) -> float:
        FitJob([self.task.split(1)[0]]).run(state)  # The first fit pays for imports.
        count = 1
        while True:
            timed, rest = self.task.split(count)
            result = FitJob([timed]).run(state)
            if result.seconds > _TIMED_SECONDS or not rest.fits:
                unfinished = sum(len(task.replicates) for task in result.unfinished)
                return result.seconds / max(len(timed.replicates) - unfinished, 1)
            count *= _TIMED_GROWTH


def _seconds_in_blocks(plan: Plan, executor: Executor, tasks: Sequence[Task]) -> dict[int, float]:
    """The seconds a replicate in each task's scenario. A few are timed, and stand for the rest."""
    if not tasks:
        return {}
    step = math.ceil(len(tasks) / _TIMED_SCENARIOS)
    futures = {task.scenario: executor.submit(_TimingJob(task)) for task in tasks[::step]}
    results = {position: future.result() for position, future in futures.items()}
    timed = {position: result for position, result in results.items() if isinstance(result, float)}
    if not timed:
        return {}
    return {task.scenario: _scaled_from_nearest(plan, task, timed) for task in tasks}


def _scaled_from_nearest(plan: Plan, task: Task, timed: Mapping[int, float]) -> float:
    """The seconds of the timed scenario that is most like the task's, scaled to its size."""
    scenario = plan.scenarios[task.scenario]

    def distance(position: int) -> tuple[bool, int, int]:
        other = plan.scenarios[position]
        is_other_generator = other.generator.label != scenario.generator.label
        return is_other_generator, abs(other.n - scenario.n), abs(position - task.scenario)

    nearest = min(timed, key=distance)
    return timed[nearest] * task.work(plan) / task._replace(scenario=nearest).work(plan)
