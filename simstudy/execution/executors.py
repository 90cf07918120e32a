"""Where jobs run: in local worker processes, or in this one."""

from __future__ import annotations

import pickle
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from simstudy.execution.jobs import Job, WorkerState
from simstudy.execution.payload import WorkerPayload
from simstudy.execution.process import WorkerProcess
from simstudy.plan.plan import Plan
from simstudy.spec.context import StudyContext


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job) -> Any:
        """A future for the job's result, which is a `WorkerExit` if its process ended."""

    def close(self) -> None:
        """Stop at once, and leave no process behind."""


class InProcess:
    """For debugging: there are no time limits, and a crash ends the run."""

    slots = 1

    def __init__(self, plan: Plan) -> None:
        self.desk = WorkerState(plan)
        # Once a block this large has been freed, glibc keeps temporaries and stops remapping them.
        np.empty(30 << 20, dtype=np.uint8)

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(job.run(self.desk))
        return future

    def close(self) -> None:
        pass


class LocalPool:
    """A thread for each worker process. A worker's death costs the others nothing."""

    def __init__(self, plan: Plan, context: StudyContext, slots: int, log: Path | None) -> None:
        self.slots, self._log = slots, log
        self._program, self._sources = plan, context.sources
        self._parcel = b""
        self._threads = ThreadPoolExecutor(slots)
        self._own = threading.local()
        self._sandboxes: list[WorkerProcess] = []
        self._lock, self._is_closed = threading.Lock(), False

    def submit(self, job: Job) -> Future[Any]:
        self._parcel = self._parcel or pickle.dumps(
            WorkerPayload.pack(self._program, self._sources)
        )
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> Any:
        with self._lock:
            if self._is_closed:
                return None
            if not hasattr(self._own, "sandbox"):
                self._own.sandbox = WorkerProcess(self._log)
                self._sandboxes.append(self._own.sandbox)
            self._own.sandbox.start()
        return self._own.sandbox.run(self._parcel, job)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for sandbox in self._sandboxes:
                sandbox.is_closed = True
                sandbox.kill()
        self._threads.shutdown(cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.close()
