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
from typing import Any

from simstudy.execution.watchdog import WorkerExit

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    # Without these, glibc hands each large temporary back to the system: a quarter of the time.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class WorkerProcess:
    """Use it from one thread, which must outlive it: on Linux the worker dies with that thread."""

    def __init__(self, log: Path | None = None) -> None:
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None
        self.folder = Path(tempfile.mkdtemp(prefix="simstudy-"))
        self.is_loaded = self.is_closed = False

    def start(self) -> subprocess.Popen[bytes]:
        if self.is_closed:
            raise RuntimeError("the worker was shut down")
        if self.process is None:
            (self.folder / "mark").unlink(missing_ok=True)
            command = [
                sys.executable,
                "-P",
                "-u",
                "-m",
                "simstudy.execution.worker",
                str(self.folder),
            ]
            with self.log.open("ab") if self.log else contextlib.nullcontext() as log:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ | _ENVIRONMENT,
                    start_new_session=True,
                )
            self.is_loaded = False
        return self.process

    def run(self, parcel: bytes, job: object) -> Any:
        """The job's result, or a `WorkerExit`. An exception in the job is raised here."""
        process = self.start()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(job if self.is_loaded else (parcel, job)))
            process.stdin.flush()
            self.is_loaded = True
            result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self.stop()
            return WorkerExit.read(self.folder, process.returncode)
        if isinstance(result, BaseException):
            raise result
        return result

    def kill(self) -> None:
        """End the worker and whatever it started. Any thread may call this."""
        if process := self.process:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()

    def stop(self) -> None:
        self.kill()
        process, self.process = self.process, None
        if process:
            with contextlib.suppress(OSError), process:
                pass

    def close(self) -> None:
        self.is_closed = True
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
