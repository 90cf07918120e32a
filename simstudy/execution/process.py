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
from pathlib import Path
from typing import TypeVar

from simstudy.execution.jobs import Job
from simstudy.execution.watchdog import WorkerExit, forget_activity

_COMMAND = [sys.executable, "-P", "-u", "-m", "simstudy.execution.worker"]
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
#: A worker that has closed its pipe gets this long to end by itself, which tells us why it did.
_EXIT_SECONDS = 1

Result = TypeVar("Result")


class WorkerProcess:
    """A worker. Use it from one thread, which must outlive it: on Linux it ends with that thread.

    Args:
        log: The file for what plugins print, or None for this process's standard error.
    """

    def __init__(self, log: Path | None = None) -> None:
        self._log = log
        self._folder = Path(tempfile.mkdtemp(prefix="simstudy-"))
        self._process: subprocess.Popen[bytes] | None = None
        self._has_payload = False
        self._is_closed = False

    def start(self) -> subprocess.Popen[bytes]:
        """The process, which is started if it is not running."""
        if self._is_closed:
            raise RuntimeError("the worker was shut down")
        if self._process is None:
            forget_activity(self._folder)
            with self._log.open("ab") if self._log else contextlib.nullcontext() as log:
                self._process = subprocess.Popen(
                    [*_COMMAND, self._folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ | _ENVIRONMENT,
                    start_new_session=True,
                )
            self._has_payload = False
        return self._process

    def run(self, payload: bytes, job: Job[Result]) -> Result | WorkerExit:
        """The job's result, or how the process ended. An exception in the job is raised here.

        `payload` is a pickled `WorkerPayload`, which is sent with a process's first job.
        """
        process = self.start()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(job if self._has_payload else (payload, job)))
            process.stdin.flush()
            self._has_payload = True
            result: Result | BaseException = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            self._stop()
            return WorkerExit.read(self._folder, process.returncode)
        if isinstance(result, BaseException):
            raise result
        return result

    def abort(self) -> None:
        """End the worker for good, with whatever it started. Any thread may call this."""
        self._is_closed = True
        self._kill()

    def close(self) -> None:
        """End the worker for good, and remove its files."""
        self._is_closed = True
        self._stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _kill(self) -> None:
        process = self._process
        if process is None:
            return
        with contextlib.suppress(OSError):  # It may have ended already.
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()

    def _stop(self) -> None:
        self._kill()
        if self._process:
            # Leaving the block closes the pipes, and waits for the process.
            with contextlib.suppress(OSError), self._process:
                self._process = None
