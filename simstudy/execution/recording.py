"""Running each job under a recorder, so that what it read is logged before its result is used."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from simstudy.execution.executors import Executor
from simstudy.execution.jobs import Job, WorkerState
from simstudy.plan.provenance import Provenance
from simstudy.plugins.keys.reach import Name
from simstudy.plugins.keys.recorder import Reads, Recorder
from simstudy.processes.watchdog import WorkerExit

Result = TypeVar("Result")


@attrs.frozen
class RecordingExecutor:
    """An executor whose jobs tell `provenance` what the user's code read."""

    executor: Executor
    provenance: Provenance

    @property
    def slots(self) -> int:
        """How many jobs can run at once."""
        return self.executor.slots

    def submit(self, job: Job[Result]) -> Future[Result | WorkerExit]:
        """A future for the job's result, which is a `WorkerExit` if its process ended."""
        recorded = _RecordedJob(job, frozenset(self.provenance.reach.functions), Path.cwd())
        return _LoggedFuture(self.executor.submit(recorded), self.provenance)

    def close(self) -> None:
        """Stop at once, and leave no process behind."""
        self.executor.close()


@attrs.frozen
class _RecordedJob(Generic[Result]):
    job: Job[Result]
    functions: Collection[Name]
    working_folder: Path

    def run(self, state: WorkerState) -> tuple[Result, Reads]:
        recorder = Recorder(self.functions, self.working_folder)
        with recorder.on():
            result = self.job.run(state)
        return result, recorder.take()


class _LoggedFuture(Future[Any]):
    """A recorded job's own result. Its reads are logged by the thread that asks for it."""

    def __init__(self, recorded: Future[Any], provenance: Provenance) -> None:
        super().__init__()
        self._provenance = provenance
        recorded.add_done_callback(self._take_outcome)

    def _take_outcome(self, recorded: Future[Any]) -> None:
        """To keep `recorded` itself would make a cycle, in which every job's rows would linger."""
        try:
            self.set_result(recorded.result())
        except BaseException as error:
            self.set_exception(error)

    def result(self, timeout: float | None = None) -> Any:
        outcome = super().result(timeout)
        if isinstance(outcome, WorkerExit):
            return outcome
        result, reads = outcome
        self._provenance.take(reads)
        return result
