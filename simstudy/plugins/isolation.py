"""Calling a user's code from the main process, without sharing its fate."""

from __future__ import annotations

import pickle
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Self, TypeVar

import attrs
import numpy as np

from simstudy.errors import InputError
from simstudy.plugins.files import ModuleSource
from simstudy.plugins.keys.module_state import ModuleState
from simstudy.plugins.keys.reach import Reach
from simstudy.plugins.own_modules import OwnModules
from simstudy.processes.process import WorkerProcess
from simstudy.processes.watchdog import Watchdog, WorkerExit

Result = TypeVar("Result")

_IS_IN_PROCESS = ContextVar("is_in_process", default=False)


class CallError(Exception):
    """An isolated call raised, exited, crashed or ran out of time.

    Attributes:
        cause: What happened, in a line.
        trace: Python's stack at that moment, if it is known.
        ended_process: Whether it crashed or ran out of time, which is costly to repeat.
        input_error: The exception, if it was an `InputError`.
    """

    def __init__(
        self,
        cause: str,
        trace: str = "",
        ended_process: bool = False,
        input_error: InputError | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.trace = trace
        self.ended_process = ended_process
        self.input_error = input_error

    def __str__(self) -> str:
        return f"{self.cause}\n{self.trace}".rstrip()


class Isolation:
    """A process for such calls. It starts on need, and ends with a `with` block or this object.

    Args:
        sources: The study's own modules, by name.
        reach: What the calls use of modules, whose state the process gets as it is at the first.
        timeout: The time limit of a call in seconds, if there is one.
    """

    def __init__(
        self, sources: Mapping[str, ModuleSource], reach: Reach, timeout: float | None
    ) -> None:
        self._reach = reach
        self._sources = sources
        self._timeout = timeout
        self._payload = b""
        self._worker: WorkerProcess | None = None
        self._close_worker: Callable[[], object] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_worker()
        self._worker = None

    def call(self, function: Callable[[], Result]) -> Result:
        """The function's result. Both are pickled. Raises `CallError` if there is none."""
        outcome = _outcome(function) if _IS_IN_PROCESS.get() else self._in_worker(function)
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    def _in_worker(self, function: Callable[[], Result]) -> Result | CallError:
        import cloudpickle

        if self._worker is None:
            self._payload = pickle.dumps(
                _Payload(OwnModules(self._sources), ModuleState.of(self._reach))
            )
            self._worker = WorkerProcess()
            self._close_worker = weakref.finalize(self, self._worker.close)
        job = _CallJob(cloudpickle.dumps(function), self._timeout)
        reply = self._worker.run(self._payload, job)
        if isinstance(reply, WorkerExit):
            return CallError(reply.cause(self._timeout), reply.trace, ended_process=True)
        outcome: Result | CallError = pickle.loads(reply)
        return outcome


@contextmanager
def in_this_process(is_wanted: bool) -> Iterator[None]:
    """Make the isolated calls inside in this process, for debugging, with no time limit."""
    token = _IS_IN_PROCESS.set(is_wanted)
    try:
        yield
    finally:
        _IS_IN_PROCESS.reset(token)


def _outcome(function: Callable[[], Result]) -> Result | CallError:
    try:
        with np.errstate(all="ignore"):
            return function()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        input_error = error if isinstance(error, InputError) else None
        return CallError(repr(error), traceback.format_exc(), input_error=input_error)


@attrs.frozen
class _Payload:
    modules: OwnModules
    module_state: ModuleState

    def load(self, folder: Path, watchdog: Watchdog) -> Watchdog:
        self.modules.install(folder)
        self.module_state.restore()
        return watchdog


@attrs.frozen
class _CallJob:
    """The function and its outcome travel as pickles of their own, since they may be closures."""

    function: bytes
    timeout: float | None

    def run(self, watchdog: Watchdog) -> bytes:
        import cloudpickle

        function = pickle.loads(self.function)  # Its imports don't count towards the limit.
        with watchdog.limit(self.timeout):
            outcome = _outcome(function)
        reply: bytes = cloudpickle.dumps(outcome)
        return reply
