"""Where jobs run: in local worker processes, or in this one."""

from __future__ import annotations

import contextlib
import pickle
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from simstudy.execution.jobs import Job, WorkerState, is_final
from simstudy.execution.payload import WorkerPayload
from simstudy.plan.plan import Plan
from simstudy.processes.early import claim_worker
from simstudy.processes.process import WorkerProcess
from simstudy.processes.watchdog import Watchdog, WorkerExit

if TYPE_CHECKING:
    from simstudy.spec.context import StudyContext

#: Once a block this large has been freed, glibc keeps temporaries and stops remapping them.
_WARM_UP_BYTES = 30 << 20

Result = TypeVar("Result")


class Executor(Protocol):
    """Runs jobs on one plan."""

    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job[Result]) -> Future[Result | WorkerExit]:
        """A future for the job's result, which is a `WorkerExit` if its process ended."""

    def close(self) -> None:
        """Stop at once, and leave no process behind."""


class InProcess:
    """Runs jobs in this process, for debugging: there is no time limit, and a crash ends it."""

    slots = 1

    def __init__(self, plan: Plan) -> None:
        self._state = WorkerState(plan, Watchdog())
        np.empty(_WARM_UP_BYTES, dtype=np.uint8)

    def submit(self, job: Job[Result]) -> Future[Result | WorkerExit]:
        """Run the job now, and give a future that is already done."""
        from threadpoolctl import threadpool_limits

        future: Future[Result | WorkerExit] = Future()
        # As in a worker. NumPy and SciPy each have a pool of threads, which hold each other up.
        with threadpool_limits(1, user_api="blas"):
            future.set_result(job.run(self._state))
        return future

    def close(self) -> None:
        """There is nothing to stop."""


class LocalPool:
    """Worker processes on this machine, each started on need and served by a thread of its own.

    The end of one worker costs the others nothing.

    Args:
        plan: The study.
        context: Holds the source of its plugin files.
        slots: The number of workers.
        log: The file for what plugins print, or None for this process's standard error.
    """

    def __init__(self, plan: Plan, context: StudyContext, slots: int, log: Path | None) -> None:
        self.slots = slots
        self._plan = plan
        self._sources = context.sources
        self._log = log
        self._payload = b""  # Packed for the first job: a finished study has none.
        self._threads = ThreadPoolExecutor(slots, initializer=self._load_worker)
        self._workers: dict[int, WorkerProcess] = {}  # By thread.
        self._lock = threading.Lock()
        self._is_closed = False

    def submit(self, job: Job[Result]) -> Future[Result | WorkerExit]:
        """A future for the job's result, which is a `WorkerExit` if its process ended."""
        if not self._payload:
            self._payload = pickle.dumps(WorkerPayload.pack(self._plan, self._sources))
        return self._threads.submit(lambda: self._worker().run(self._payload, job, is_final))

    def _load_worker(self) -> None:
        """A thread takes no job until its worker is ready, since another may be ready sooner."""
        with contextlib.suppress(Exception):  # Its first job meets the same fault, and reports it.
            self._worker().load(self._payload)

    def _worker(self) -> WorkerProcess:
        """The calling thread's worker."""
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the workers were shut down")
            if thread not in self._workers:
                self._workers[thread] = claim_worker(self._log)
            return self._workers[thread]

    def close(self) -> None:
        """Stop at once, and leave no process behind."""
        with self._lock:
            self._is_closed = True
            for worker in self._workers.values():
                worker.abort()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.close()
