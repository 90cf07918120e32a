"""The criteria's results: each is computed once, and kept in a file of its own."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.jobs import WorkerState
from simstudy.fit.criteria import run_criterion
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import CriterionTask
from simstudy.results.folder import STORE
from simstudy.tables.atomic import write_whole


@attrs.frozen
class CriterionJob:
    """Applies the criterion at this position among the plan's."""

    position: int

    def run(self, state: WorkerState) -> dict[str, Any]:
        """Its result, as the plain values that are stored."""
        return run_criterion(state.plan.criterion_tasks[self.position])


class CriteriaKeeper:
    """Fills in `manifest.criteria`, from the results folder or by jobs."""

    def __init__(self, plan: Plan, folder: Path, monitor: Monitor) -> None:
        self._plan = plan
        self._folder = folder / STORE / "criteria"
        self._monitor = monitor
        self._results: dict[str, dict[str, Any]] = {}  # By the task's key.

    def submit(self, dispatcher: Dispatcher, retry_failed: bool) -> None:
        """Record the stored results, and submit a job for each of the others."""
        for position, task in enumerate(self._plan.criterion_tasks):
            try:
                self._record(task, json.loads(self._path(task).read_bytes()))
            except (OSError, ValueError):
                dispatcher.submit(CriterionJob(position), partial(self._keep, task))

    def _path(self, task: CriterionTask) -> Path:
        return self._folder / f"{task.key}.json"

    def _keep(self, task: CriterionTask, result: dict[str, Any]) -> None:
        write_whole(self._path(task), json.dumps(result))
        self._record(task, result)

    def _record(self, finished: CriterionTask, result: dict[str, Any]) -> None:
        """The manifest lists results in the study's order, whatever order they arrive in."""
        self._results[finished.key] = result
        self._plan.manifest.criteria = [
            {"generator": task.generator, "criterion": task.label, "setting": task.setting}
            | self._results[task.key]
            for task in self._plan.criterion_tasks
            if task.key in self._results
        ]
