"""One worker process, which may be killed at any time and is then started again.

It is a fresh interpreter and not a fork, so it needs no `__main__` guard, inherits no
threads, and can be started from inside a Dask worker.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from simstudy.processes.log import copy_to_log
from simstudy.processes.watchdog import WorkerExit, forget_activity

_COMMAND = [sys.executable, "-P", "-u", "-m", "simstudy.processes.worker"]
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    # Without these, glibc hands each large temporary back to the system: a quarter of the time.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
#: Given a worker's process group and its folder, this waits for its input to end, which happens
#: however this process dies, and then removes both. A shell costs far less than an interpreter.
_GUARD = ["/bin/sh", "-c", 'read line; kill -s KILL -- "-$1"; rm -rf -- "$2"', "simstudy-guard"]
#: On Windows, Ctrl-C would end the workers too, and their fits would be stored as crashes.
_NO_CTRL_C = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
#: A worker that has closed its pipe gets this long to end by itself, which tells us why it did.
_EXIT_SECONDS = 1

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Runnable(Protocol[Result_co]):
    """Work for a worker. Both it and its result are pickled."""

    def run(self, state: Any, /) -> Result_co:
        """Do the work, given what the worker's payload loaded."""


class _NoWork:
    def run(self, state: object, /) -> None:
        pass


class WorkerProcess:
    """A worker, which is started on need. It and all that it starts end when this process does.

    Args:
        log: The file for what plugins print, or None for this process's standard error.
    """

    def __init__(self, log: Path | None = None) -> None:
        self._log = log
        self._folder = Path(tempfile.mkdtemp(prefix="simstudy-"))
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._log_copier: threading.Thread | None = None
        self._has_payload = False
        self._is_closed = False
        self._lock = threading.Lock()  # So that `abort` cannot miss a process that is starting.

    def start_early(self, modules: Sequence[str]) -> None:
        """Start the process, and have it import these modules. Its output waits for `write_to`."""
        self._start(modules, captures_output=True)

    def write_to(self, log: Path) -> None:
        """Give its log to a worker that was started early."""
        self._log = log
        self._copy_output()

    def load(self, payload: bytes) -> None:
        """Send the payload ahead of any job, and wait until it is loaded. It raises as `run`."""
        self._run_once(payload, _NoWork())

    def run(
        self,
        payload: bytes,
        job: Runnable[Result],
        is_final: Callable[[WorkerExit], bool] = lambda ending: True,
    ) -> Result | WorkerExit:
        """The job's result, or how the process ended. An exception in the job is raised here.

        Args:
            payload: A pickle that is sent with a process's first job. Its object's
                `load(folder, watchdog)` gives the state that all the jobs are run with.
            job: The work.
            is_final: Whether a crash would be recorded as the job's fault. If so, it must also
                crash a new process: earlier jobs may have used up the memory, or damaged it.
        """
        was_used = self._has_payload
        result = self._run_once(payload, job)
        if not isinstance(result, WorkerExit) or result.timed_out:
            return result
        if was_used and is_final(result):
            return self._run_once(payload, job)
        return result

    def _run_once(self, payload: bytes, job: Runnable[Result]) -> Result | WorkerExit:
        message = pickle.dumps(job)
        process = self._process or self._start(modules=(), captures_output=bool(self._log))
        had_payload = self._has_payload
        self._has_payload = True
        assert process.stdin and process.stdout
        try:
            if not had_payload:
                # It may hold all of a study's data, which this does not copy.
                pickle.dump(payload, process.stdin)
            process.stdin.write(message)
            process.stdin.flush()
            reply: tuple[Result | BaseException, bool] = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            self._stop()
            return WorkerExit.read(self._folder, process.returncode)
        result, has_leaked = reply
        if has_leaked or isinstance(result, BaseException):
            self._stop()
        if isinstance(result, BaseException):
            raise result
        return result

    def abort(self) -> None:
        """End the worker for good, with whatever it started. Any thread may call this."""
        with self._lock:
            self._is_closed = True
            self._kill()

    def close(self) -> None:
        """End the worker for good, and remove its files."""
        self.abort()
        self._stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, modules: Sequence[str], captures_output: bool) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the worker was shut down")
            forget_activity(self._folder)
            process = self._process = subprocess.Popen(
                [*_COMMAND, self._folder, *modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if captures_output else None,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,
                creationflags=_NO_CTRL_C,
            )
            if os.name == "posix":
                self._guard = subprocess.Popen(
                    [*_GUARD, str(process.pid), self._folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            if self._log:
                self._copy_output()
            return process

    def _copy_output(self) -> None:
        assert self._process
        self._log_copier = threading.Thread(
            target=copy_to_log, args=(self._process.stderr, self._log), daemon=True
        )
        self._process.stderr = None  # The copier closes it, once it has read all.
        self._log_copier.start()

    def _kill(self) -> None:
        if self._process is None:
            return
        with contextlib.suppress(OSError):  # It may have ended already.
            if os.name == "posix":
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                subprocess.run(command, capture_output=True, check=False)

    def _stop(self) -> None:
        with self._lock:
            self._kill()
            for process in filter(None, (self._guard, self._process)):
                # Leaving the block closes the pipes, and waits for the process.
                with contextlib.suppress(OSError), process:
                    process.kill()
            if self._log_copier:
                self._log_copier.join(_EXIT_SECONDS)
            self._process = self._guard = self._log_copier = None
            self._has_payload = False
