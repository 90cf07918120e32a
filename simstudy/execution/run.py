"""Computing what a results folder lacks."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.data.columns import OK
from simstudy.execution.dispatcher import Dispatcher, Errand
from simstudy.execution.executors import Executor
from simstudy.execution.jobs import CriterionJob, Task
from simstudy.execution.precision import next_look, upper_limits
from simstudy.execution.truths import TruthKeeper
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plugins.registry import Registry
from simstudy.results.folder import PARTS
from simstudy.results.segment import Segment
from simstudy.results.store import MISSING, Store
from simstudy.results.summary import ScoreMean
from simstudy.tables.atomic import write_whole

_FIRST_REPLICATES = 5


class Run:
    def __init__(self, plan: Plan, folder: Path, monitor: Monitor, registry: Registry) -> None:
        self.plan, self.folder, self.monitor, self.registry = plan, folder, monitor, registry
        self.store = Store(folder / PARTS, plan.manifest.timeout)
        self.truths = TruthKeeper(plan, self.store, folder)
        self.labels = {k: c.estimator.label for s in plan.scenarios for k, c in s.cells.items()}
        self.failures: Counter[str] = Counter()
        self.excused: set[str] = set()
        self.retried: dict[str, int] = {}
        self.verdicts: dict[str, dict[str, Any]] = {}
        self.done = self.total = 0
        self.show: Callable[[float], None] = lambda share: None

    def compute(self, executor: Executor, retry_failed: bool = False) -> None:
        for path in self.store.damaged:
            self.monitor.warn(f"{path} is damaged; its rows are computed again")
            path.replace(path.with_suffix(".damaged"))
        dispatcher = Dispatcher(self.plan, executor, self._take)
        errands = self._hearings()
        try:
            while True:
                errands = self.truths.lacking() + errands
                self.plan.manifest.save(self.folder)
                self._dispatch(dispatcher, self._tasks(retry_failed), errands)
                self._dispatch(dispatcher, [], self.truths.lacking())
                errands = []
                if not self._look():
                    break
            self._dispatch(dispatcher, [], self.truths.refinements())
        except BaseException:
            with contextlib.suppress(OSError):
                self.store.flush()
            raise
        self.plan.manifest.save(self.folder)

    def _dispatch(self, dispatcher: Dispatcher, tasks: list[Task], errands: list[Errand]) -> None:
        self.total += sum((task.stop - task.start) * len(task.cells) for task in tasks)
        if tasks or errands:
            with self.monitor.bar("running") if tasks else contextlib.nullcontext() as show:
                self.show = show or (lambda share: None)
                dispatcher.run(tasks, errands)
            self.store.flush()

    def _tasks(self, retry_failed: bool) -> list[Task]:
        counts: dict[int, dict[str, int]] = {}
        for position, scenario in zip(self.plan.scenario_of, self.plan.manifest.scenarios):
            cells = counts.setdefault(position, {})
            for key in scenario.cells.values():
                cells[key] = max(cells.get(key, 0), scenario.replicates)
        tasks, dealt = [], set()
        for position, cells in counts.items():
            keys = [key for key in cells if (key, cells[key]) not in dealt]
            dealt |= set(cells.items())
            lacking = np.zeros((len(keys), max(cells.values(), default=0)), dtype=bool)
            for row, key in zip(lacking, keys):
                outcomes = self.store.outcomes(key, cells[key])
                row[: cells[key]] = outcomes == MISSING
                if retry_failed:
                    first, self.retried[key] = self.retried.get(key, 0), cells[key]
                    row[first : cells[key]] = outcomes[first:] != OK
            changes = np.flatnonzero((lacking[:, 1:] != lacking[:, :-1]).any(axis=0)) + 1
            edges = [0, *changes.tolist(), lacking.shape[1]] if keys else []
            for start, stop in itertools.pairwise(edges):
                if wanted := tuple(key for key, row in zip(keys, lacking) if row[start]):
                    tasks.append(Task(position, wanted, start + 1, stop + 1))
        return tasks

    def _take(self, segments: Sequence[Segment], share: float) -> None:
        self.store.add(segments)
        self.show(share)
        if not segments:
            return
        fits: dict[str, list[Segment]] = {}
        for segment in segments:
            fits.setdefault(segment.cell, []).append(segment)
        for cell, parts in fits.items():
            replicates = [part.replicate for part in parts]
            count = len(np.unique(np.concatenate(replicates)) if parts[1:] else replicates[0])
            self.done += count
            self._watch_failures(self.labels[cell], parts, count)
        self.registry.notify("simstudy_study_progressed", done=self.done, total=self.total)

    def _watch_failures(self, label: str, parts: list[Segment], count: int) -> None:
        if label in self.excused:
            return
        if not all(part.status.all() for part in parts):
            self.excused.add(label)
            return
        self.failures[label] += count
        if self.failures[label] >= _FIRST_REPLICATES:
            self.excused.add(label)
            cause = next(iter(parts[0].texts["message"].values()))
            self.monitor.warn(
                f'estimator "{label}" has failed on all of its first {self.failures[label]} '
                f"replicates: {cause}"
            )

    def _look(self) -> bool:
        """Raise the count of each scenario that is short of its targets. True if any is."""
        precision, manifest = self.plan.precision, self.plan.manifest
        if precision is None:
            return False
        metrics = {name: self.plan.metrics.get(name) or ScoreMean(name) for name in precision.mcse}
        for scenario in manifest.scenarios:
            if not scenario.settled:
                limits = upper_limits(self.store, manifest, scenario, metrics)
                is_short = any(limit > precision.mcse[name] for name, limit in limits)
                scenario.settled = not is_short or scenario.replicates == precision.max
                scenario.imprecise = is_short
                if not scenario.settled:
                    scenario.replicates = next_look(scenario.replicates, precision)
        return not all(scenario.settled for scenario in manifest.scenarios)

    def _hearings(self) -> list[Errand]:
        errands = []
        for position, hearing in enumerate(self.plan.criterion_tasks):
            path = self.folder / "store" / "criteria" / f"{hearing.key}.json"
            try:
                self._record(hearing.key, json.loads(path.read_bytes()))
            except (OSError, ValueError):
                errands.append(self._hearing(position, hearing.key, path))
        return errands

    def _hearing(self, position: int, key: str, path: Path) -> Errand:
        def collect(verdict: dict[str, Any]) -> None:
            write_whole(path, json.dumps(verdict))
            self._record(key, verdict)

        return CriterionJob(position), collect

    def _record(self, key: str, verdict: dict[str, Any]) -> None:
        self.verdicts[key] = verdict
        self.plan.manifest.criteria = [
            {"generator": x.generator, "criterion": x.label, "setting": x.setting}
            | self.verdicts[x.key]
            for x in self.plan.criterion_tasks
            if x.key in self.verdicts
        ]
