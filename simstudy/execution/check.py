"""Trying everything in a plan once, and forecasting its time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import attrs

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


@attrs.frozen
class CheckResult:
    """What came of trying a study.

    Attributes:
        seconds: The forecast of the whole study's time on one worker.
        truths: The truths' values across the grid, by generator and estimand.
        failures: Each distinct failure of an estimator, with where it first came.
    """

    seconds: float
    truths: dict[tuple[str, str], list[float]]
    failures: list[str]


def try_plan(plan: Plan, executor: Executor) -> CheckResult:
    """Compute every truth and the first replicate of every cell, and store nothing."""
    tasks = _whole_tasks(plan)
    first = _FirstReplicates(plan)
    truths: Truths = {}
    dispatcher = Dispatcher(plan, executor, first.take)
    TruthJobs(dispatcher, Monitor()).submit(_wanted_truths(plan), truths.update)
    dispatcher.run([task.split(1)[0] for task in tasks])

    # A lone replicate overstates the cost of a quick fit, which is shared across a block.
    quick = [task for task in tasks if first.is_quick_and_sound(task.scenario)]
    per_replicate = first.seconds | _seconds_in_blocks(plan, executor, quick)
    seconds = sum(per_replicate[task.scenario] * len(task.replicates) for task in tasks)
    return CheckResult(seconds, _by_generator(plan, truths), list(first.failures.values()))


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
    """The time of each scenario's first replicate, by its position, and what failed there."""

    def __init__(self, plan: Plan) -> None:
        self.seconds = dict.fromkeys(range(len(plan.scenarios)), 0.0)
        self.failures: dict[tuple[str, str], str] = {}  # By estimator and message.
        self._scenarios = plan.scenarios
        self._position_of = {
            cell: position
            for position, scenario in enumerate(plan.scenarios)
            for cell in scenario.cells
        }
        self._failed: set[int] = set()

    def take(self, segments: Sequence[Segment], fraction_done: float) -> None:
        for segment in segments:
            position = self._position_of[segment.cell]
            scenario = self._scenarios[position]
            if "seconds" in segment.numbers:
                self.seconds[position] += float(segment.numbers["seconds"][0])
            for message in segment.texts.get("message", {}).values():
                label = scenario.cells[segment.cell].estimator.label
                where = f"{label} on {scenario.generator.label} at n={scenario.n}"
                self.failures.setdefault((label, message), f"{where}: {message}")
                self._failed.add(position)

    def is_quick_and_sound(self, position: int) -> bool:
        return position not in self._failed and self.seconds[position] < _TIMED_SECONDS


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
