"""The criteria's results: each is computed once, and kept in a file of its own."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from simstudy.execution.dispatcher import Dispatcher
from simstudy.execution.jobs import WorkerState
from simstudy.execution.shard import WHOLE, Shard
from simstudy.fit.criteria import failed_result, run_criterion, synthetic_size
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.scenario import CriterionTask
from simstudy.plugins.origin import is_built_in
from simstudy.processes.watchdog import WorkerExit
from simstudy.results.folder import STORE
from simstudy.tables.atomic import write_whole


@attrs.frozen
class CriterionJob:
    """Applies the criterion at this position among the plan's."""

    position: int

    def run(self, state: WorkerState) -> dict[str, Any]:
        """Its result, as the plain values that are stored."""
        task = state.plan.criterion_tasks[self.position]
        # The limit is chosen for a fit, and a built-in criterion may well take longer.
        is_trusted = is_built_in(task.criterion) and is_built_in(task.sampler)
        if task.advice:
            is_trusted &= all(is_built_in(cell.estimator.plugin) for cell in task.advice.cells)
        state.watchdog.mark(self)
        with state.watchdog.limit(None if is_trusted else state.plan.settings.timeout):
            return run_criterion(task)


class CriteriaKeeper:
    """Fills in `manifest.criteria`, from the results folder or by jobs."""

    def __init__(self, plan: Plan, folder: Path, monitor: Monitor) -> None:
        self._plan = plan
        self._timeout = plan.settings.timeout
        self._folder = folder / STORE / "criteria"
        self._monitor = monitor
        self._results: dict[str, dict[str, Any]] = {}  # By the task's key.

    def submit(self, dispatcher: Dispatcher, retry_failed: bool, shard: Shard = WHOLE) -> None:
        """Record the stored results, and submit a job for each of the shard's others."""
        for position, task in enumerate(self._plan.criterion_tasks):
            if result := self._reusable(task, retry_failed):
                self._record(task, result)
            elif shard.has_turn(position):
                on_done, on_exit = partial(self._keep, task), partial(self._keep_failure, task)
                dispatcher.submit(CriterionJob(position), on_done, on_exit)

    def adopt_stored(self) -> None:
        """Record the results that other shards have stored since."""
        for task in self._plan.criterion_tasks:
            if task.key not in self._results and (result := self._reusable(task, False)):
                self._record(task, result)

    def _reusable(self, task: CriterionTask, retry_failed: bool) -> dict[str, Any] | None:
        """The task's stored result, unless it is a failure that is to be tried again."""
        try:
            result: dict[str, Any] = json.loads(self._path(task).read_bytes())
        except (OSError, ValueError):
            return None
        if retry_failed and result.get("failure"):
            return None
        outlasted = result.get("outlasted")
        if outlasted and (self._timeout is None or self._timeout > outlasted):
            return None
        return result

    def _path(self, task: CriterionTask) -> Path:
        return self._folder / f"{task.key}.json"

    def _keep_failure(self, task: CriterionTask, ending: WorkerExit) -> None:
        result = failed_result(synthetic_size(task), ending.cause(self._timeout))
        if ending.timed_out:
            result["outlasted"] = self._timeout
        self._keep(task, result)

    def _keep(self, task: CriterionTask, result: dict[str, Any]) -> None:
        write_whole(self._path(task), json.dumps(result))
        self._record(task, result)
        if cause := result["failure"]:
            self._monitor.warn(f'criterion "{task.label}" failed on "{task.generator}": {cause}')

    def _record(self, finished: CriterionTask, result: dict[str, Any]) -> None:
        """The manifest lists results in the study's order, whatever order they arrive in."""
        self._results[finished.key] = result
        self._plan.manifest.criteria = [
            {"generator": task.generator, "criterion": task.label, "setting": task.setting}
            | self._results[task.key]
            for task in self._plan.criterion_tasks
            if task.key in self._results
        ]
