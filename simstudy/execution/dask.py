"""Jobs on a Dask cluster.

Each Dask thread runs its jobs in a worker process of its own, as the local pool does. So time
limits and crashes behave the same everywhere, and no plugin can take a Dask worker down.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from simstudy.errors import InputError
from simstudy.execution.jobs import Job, is_final
from simstudy.execution.payload import WorkerPayload
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.processes.process import WorkerProcess
from simstudy.processes.watchdog import WorkerExit
from simstudy.spec.context import StudyContext

if TYPE_CHECKING:
    from distributed import Client

#: A worker process that has had no job for this long is closed, in case its run was killed.
_IDLE_SECONDS = 20
#: The cluster's threads are counted again after this long.
_RECOUNT_SECONDS = 2
_CONNECT_SECONDS = 10
#: A wait for workers is reported after this long, and again each time that it has grown by ...
_FIRST_NOTICE_SECONDS = 5
#: ... this factor, or by this many seconds if that comes sooner.
_NOTICE_GROWTH = 4
_LONGEST_SILENCE_SECONDS = 900
_LOST = (
    "the Dask scheduler is gone, or has cancelled the work. "
    "Finished work is stored; the same command resumes."
)

Result = TypeVar("Result")

# On a Dask worker: its worker processes, and the timers of the idle ones, by run and thread.
_LOCK = threading.Lock()
_WORKERS: dict[tuple[str, int], WorkerProcess] = {}
_IDLE_TIMERS: dict[tuple[str, int], threading.Timer] = {}


class DaskPool:
    """Runs jobs on a Dask cluster, whose workers may come and go during a run.

    Args:
        plan: The study.
        context: Holds the source of its plugin files, and the paths among its options.
        scheduler: An address, or a `Client`, which is left open.
    """

    def __init__(self, plan: Plan, context: StudyContext, scheduler: str | Client) -> None:
        self._client: Any = _connect(scheduler)
        self._owns_client = self._client is not scheduler
        self._executor = self._client.get_executor(pure=False)
        self._run = uuid.uuid4().hex
        payload = WorkerPayload.pack(plan, context.sources, context.paths, is_remote=True)
        plan.provenance.release(context.paths)
        # As a task, and not scattered, so that the scheduler can give it out again after a loss.
        with warnings.catch_warnings(action="ignore"):
            self._payload = self._client.submit(
                bytes, pickle.dumps(payload), key=f"study-{self._run}"
            )
        self._slots = 1
        self._counted_at = -math.inf
        self._unfinished: set[Future[Any]] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._report_waits, daemon=True).start()

    @property
    def slots(self) -> int:
        """The number of threads in the cluster, as it was counted last."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            with self._needing_scheduler():
                self._slots = max(1, sum(self._client.nthreads().values()))
            self._counted_at = time.monotonic()
        return self._slots

    def submit(self, job: Job[Result]) -> Future[Result | WorkerExit]:
        """A future for the job's result, which is a `WorkerExit` if its process ended."""
        with self._needing_scheduler():
            remote = self._executor.submit(_run_on_thread, self._run, self._payload, job)
        future: Future[Result | WorkerExit] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        remote.add_done_callback(partial(_pass_on, future))
        return future

    def _report_waits(self) -> None:
        """Say so while jobs wait and there is no worker. The run waits on, since one may join."""
        idle_since = time.monotonic()
        next_notice: float = _FIRST_NOTICE_SECONDS
        # The jobs' own futures tell the run of a scheduler that is gone.
        with contextlib.suppress(ConnectionError), self._needing_scheduler():
            while not self._closed.wait(_RECOUNT_SECONDS):
                waited = time.monotonic() - idle_since
                if not self._unfinished or self._client.nthreads():
                    idle_since = time.monotonic()
                    next_notice = _FIRST_NOTICE_SECONDS
                elif waited >= next_notice:
                    Monitor().warn(
                        f"the Dask cluster has no workers; waited {timedelta(seconds=int(waited))} "
                        "for one so far. It is safe to stop the run: the same command resumes."
                    )
                    next_notice = min(_NOTICE_GROWTH * waited, waited + _LONGEST_SILENCE_SECONDS)

    @contextlib.contextmanager
    def _needing_scheduler(self) -> Iterator[None]:
        """Dask raises one of many errors once its scheduler is gone, and none says so plainly."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise ConnectionError(_LOST) from error
            raise

    def close(self) -> None:
        """Stop at once, and leave no process behind."""
        self._closed.set()
        with contextlib.suppress(Exception):  # The cluster may be gone, and the rows are stored.
            self._executor.shutdown(wait=False)
            self._payload.release()
            self._client.run(_close_workers, self._run, on_error="ignore")
        if self._owns_client:
            self._client.close()


def _pass_on(future: Future[Result | WorkerExit], remote: Future[Result | WorkerExit]) -> None:
    """Give `future` the outcome of Dask's, which is cancelled when the scheduler is lost."""
    from distributed import KilledWorker

    try:
        future.set_result(remote.result())
    except CancelledError:
        future.set_exception(ConnectionError(_LOST))
    except KilledWorker as error:
        # Dask blames a job for the workers that ended under it, as many do at their walltime.
        future.set_result(WorkerExit(code=1, activity=None, trace=str(error)))
    except BaseException as error:
        future.set_exception(error)


def _connect(scheduler: str | Client) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a scheduler needs Dask: install simstudy with its "dask" extra') from None
    if isinstance(scheduler, Client):
        return scheduler
    logging.getLogger("distributed.client").addFilter(_is_no_cancellation)
    try:
        return Client(scheduler, set_as_default=False, timeout=_CONNECT_SECONDS)
    except ValueError as error:
        raise InputError(f'"{scheduler}" is not a scheduler\'s address: {error}') from None


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """A client that is closed while it looks for a lost scheduler logs that as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _run_on_thread(run: str, payload: bytes, job: Job[Result]) -> Result | WorkerExit:
    """On a Dask worker: run a job in this thread's worker process."""
    key = run, threading.get_ident()
    with _LOCK:
        if timer := _IDLE_TIMERS.pop(key, None):
            timer.cancel()
        if key not in _WORKERS:
            _WORKERS[key] = WorkerProcess()
        worker = _WORKERS[key]
    try:
        return worker.run(payload, job, is_final)
    finally:
        _start_idle_timer(key)


def _start_idle_timer(key: tuple[str, int]) -> None:
    def close_if_still_idle() -> None:
        with _LOCK:
            if _IDLE_TIMERS.get(key) is timer:
                _close_worker(key)

    timer = threading.Timer(_IDLE_SECONDS, close_if_still_idle)
    timer.daemon = True
    with _LOCK:
        if key in _WORKERS:
            _IDLE_TIMERS[key] = timer
            timer.start()


def _close_workers(run: str) -> None:
    """On a Dask worker: close the worker processes of one run."""
    with _LOCK:
        for key in [key for key in _WORKERS if key[0] == run]:
            _close_worker(key)


def _close_worker(key: tuple[str, int]) -> None:
    if timer := _IDLE_TIMERS.pop(key, None):
        timer.cancel()
    _WORKERS.pop(key).close()
