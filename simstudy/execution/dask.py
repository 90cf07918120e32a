"""Jobs on a Dask cluster.

Each Dask thread runs its jobs in a sandbox of its own, as the local pool does. So time limits
and crashes behave the same everywhere, and no plugin can take a Dask worker down.
"""

from __future__ import annotations

import contextlib
import pickle
import threading
import time
import uuid
import warnings
from typing import Any

from simstudy.errors import InputError
from simstudy.execution.jobs import Job
from simstudy.execution.payload import WorkerPayload
from simstudy.execution.process import WorkerProcess
from simstudy.plan.plan import Plan
from simstudy.spec.context import StudyContext

#: A sandbox that has had no job for this long is closed, in case its run was killed.
_IDLE_SECONDS = 20
_COUNT_SECONDS = 2

_LOCK = threading.Lock()
_SANDBOXES: dict[tuple[str, int], tuple[WorkerProcess, threading.Timer | None]] = {}


def _run(run: str, parcel: bytes, job: Job) -> Any:
    key = run, threading.get_ident()
    with _LOCK:
        sandbox, timer = _SANDBOXES.get(key) or (WorkerProcess(), None)
        _SANDBOXES[key] = sandbox, None
        if timer:
            timer.cancel()
    try:
        return sandbox.run(parcel, job)
    finally:
        timer = threading.Timer(_IDLE_SECONDS, _close_idle, [key])
        timer.daemon = True
        with _LOCK:
            if key in _SANDBOXES:
                _SANDBOXES[key] = sandbox, timer
                timer.start()


def _close_idle(key: tuple[str, int]) -> None:
    with _LOCK:
        if key in _SANDBOXES and _SANDBOXES[key][1] is threading.current_thread():
            _SANDBOXES.pop(key)[0].close()


def _close_all(run: str) -> None:
    with _LOCK:
        for key in [key for key in _SANDBOXES if key[0] == run]:
            _SANDBOXES.pop(key)[0].close()


class DaskPool:
    """`scheduler` is an address or a `Client`. Workers may come and go during a run."""

    def __init__(self, plan: Plan, context: StudyContext, scheduler: Any) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                'a scheduler needs Dask: install simstudy with its "dask" extra'
            ) from None
        self._is_own = not isinstance(scheduler, Client)
        try:
            self._client = (
                Client(scheduler, set_as_default=False, timeout=10) if self._is_own else scheduler
            )
        except ValueError as error:
            raise InputError(f'"{scheduler}" is not a scheduler\'s address: {error}') from None
        self._executor, self._run = self._client.get_executor(pure=False), uuid.uuid4().hex
        parcel = WorkerPayload.pack(plan, context.sources, context.paths, is_remote=True)
        # As a task, and not scattered, so that the scheduler can give it out again after a loss.
        with warnings.catch_warnings(action="ignore"):
            self._parcel = self._client.submit(
                bytes, pickle.dumps(parcel), key=f"study-{self._run}"
            )
        self._slots, self._counted_at = 1, -float("inf")

    @property
    def slots(self) -> int:
        if time.monotonic() - self._counted_at > _COUNT_SECONDS:
            self._slots = max(1, sum(self._client.nthreads().values()))
            self._counted_at = time.monotonic()
        return self._slots

    def submit(self, job: Job) -> Any:
        return self._executor.submit(_run, self._run, self._parcel, job)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # The cluster may be gone, and the rows are stored.
            self._executor.shutdown(wait=False)
            self._parcel.release()
            self._client.run(_close_all, self._run, on_error="ignore")
        if self._is_own:
            self._client.close()
