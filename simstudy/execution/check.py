"""Trying everything in a plan once, and forecasting its time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import FitJob, Task, TruthJob, TruthWanted, WorkerState
from simstudy.plan.plan import Plan
from simstudy.results.segment import Segment

_TIMED_SAMPLES = 12
_TIMED_SECONDS = 0.05


@attrs.frozen
class CheckResult:
    """`seconds` is the forecast for one worker. `truths` are by generator and estimand."""

    seconds: float
    truths: dict[tuple[str, str], list[float]]
    failures: list[str]


@attrs.frozen
class _Timing:
    """The seconds that one replicate takes, once its blocks have grown."""

    task: Task

    def run(self, desk: WorkerState) -> float:
        count = 1
        FitJob([self.task._replace(stop=2)]).run(desk)
        while True:
            stop = min(1 + count, self.task.stop)
            harvest = FitJob([self.task._replace(stop=stop)]).run(desk)
            if harvest.seconds > _TIMED_SECONDS or stop == self.task.stop:
                left = sum(task.stop - task.start for task in harvest.left)
                return harvest.seconds / max(stop - 1 - left, 1)
            count *= 4


def try_plan(plan: Plan, executor: Executor) -> CheckResult:
    samples = plan.scenarios
    counts = dict(zip(plan.scenario_of, (each.replicates for each in plan.manifest.scenarios)))
    tasks = [Task(i, tuple(x.cells), 1, counts[i] + 1) for i, x in enumerate(samples) if x.cells]
    owner = {key: task.sample for task in tasks for key in task.cells}
    seconds, unsafe = np.zeros(len(samples)), set()
    failures: dict[tuple[str, str], str] = {}

    def take(segments: Sequence[Segment], share: float) -> None:
        for segment in segments:
            sample = samples[owner[segment.cell]]
            seconds[owner[segment.cell]] += segment.numbers.get("seconds", [0])[0]
            for message in segment.texts.get("message", {}).values():
                label = sample.cells[segment.cell].estimator.label
                where = f"{label} on {sample.generator.label} at n={sample.n}"
                failures.setdefault((label, message), f"{where}: {message}")
                unsafe.add(owner[segment.cell])

    wanted = {
        (sample.generator, name): TruthWanted(position, name, math.inf)
        for position, sample in enumerate(samples)
        for name in sample.law_truths()
    }
    truths: dict[tuple[str, str], list[float]] = {}

    def adopt(values: list[list[float]]) -> None:
        for (law, name), (value, _) in zip(wanted, values):
            truths.setdefault((law.label, name), []).append(value)

    dispatcher = Dispatcher(plan, executor, take)
    truth_errand = TruthJob(list(wanted.values())), adopt
    dispatcher.run([task._replace(stop=2) for task in tasks], [truth_errand])
    # A lone replicate overstates a block's cost, so a few quick samples are timed in blocks.
    quick = [x for x in tasks if x.sample not in unsafe and seconds[x.sample] < _TIMED_SECONDS]
    timed: dict[int, float] = {}
    chosen = quick[:: math.ceil(len(quick) / _TIMED_SAMPLES) or 1]
    for task, future in [(task, executor.submit(_Timing(task))) for task in chosen]:
        if isinstance(result := future.result(), float):
            timed[task.sample] = result
    for task in quick if timed else ():
        label, n = samples[task.sample].generator.label, samples[task.sample].n
        like = min(
            timed,
            key=lambda i: (
                samples[i].generator.label != label,
                abs(samples[i].n - n),
                abs(i - task.sample),
            ),
        )
        ratio = dispatcher.work(task) / dispatcher.work(task._replace(sample=like))
        seconds[task.sample] = timed[like] * ratio
    total = sum(seconds[task.sample] * (task.stop - 1) for task in tasks)
    return CheckResult(float(total), truths, list(failures.values()))
