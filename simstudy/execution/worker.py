"""The worker process: jobs come in on standard input, and results go out on standard output."""

from __future__ import annotations

import ctypes
import gc
import io
import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

from simstudy.errors import InputError
from simstudy.execution.jobs import WorkerState
from simstudy.execution.watchdog import FileWatchdog, Watchdog

_PR_SET_PDEATHSIG = 1
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def main(folder: Path) -> None:
    """Run jobs until standard input ends. `folder` is this worker's own."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    jobs, results = _take_pipes()
    watchdog = FileWatchdog(folder)
    state = None
    while jobs.peek(1):
        job = pickle.load(jobs)
        try:
            if state is None:
                payload, job = job
                state = _load(payload, folder, watchdog)
            result = job.run(state)
        except InputError as error:
            result = error
        except Exception:
            result = RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
        results.write(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
        results.flush()


def _take_pipes() -> tuple[io.BufferedReader, io.BufferedWriter]:
    """The pipes for jobs and results, moved out of the way of plugins that read or print."""
    jobs = os.fdopen(os.dup(_STDIN), "rb")
    results = os.fdopen(os.dup(_STDOUT), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, _STDIN)
    os.dup2(_STDERR, _STDOUT)
    if os.name == "posix":  # A plugin's forked child must not keep a dead worker's pipe open.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, results.fileno()))
    return jobs, results


def _load(payload: bytes, folder: Path, watchdog: Watchdog) -> WorkerState:
    """Unpack the plan and import what its fits need, so that no fit is charged for that."""
    import scipy.special  # noqa: F401

    plan = pickle.loads(payload).unpack(folder)
    cells = (cell for scenario in plan.scenarios for cell in scenario.cells.values())
    for estimator in {cell.estimator for cell in cells}:
        estimator.wrapped.load()
    gc.freeze()  # The plan lives as long as the worker, so the collector need never scan it.
    return WorkerState(plan, watchdog)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
