"""The worker process: jobs come in on standard input, and results go out on standard output."""

from __future__ import annotations

import ctypes
import gc
import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

from simstudy.errors import InputError
from simstudy.execution.jobs import WorkerState
from simstudy.execution.watchdog import FileWatchdog

_SET_PARENT_DEATH_SIGNAL = 1


def main(folder: Path) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # Plugins may print or read, so the pipes move out of their way.
    jobs, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if os.name == "posix":  # A plugin's forked child must not keep a dead worker's pipe open.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, results.fileno()))
    watch, desk = FileWatchdog(folder), None
    import scipy.special  # noqa: F401  (every row needs it, and no fit should be charged for it)

    while jobs.peek(1):
        job = pickle.load(jobs)
        try:
            if desk is None:
                parcel, job = job
                desk = WorkerState(pickle.loads(parcel).unpack(folder), watch)
                for method in {c.estimator for s in desk.plan.scenarios for c in s.cells.values()}:
                    method.wrapped.load()
                gc.freeze()
            result = job.run(desk)
        except InputError as error:
            result = error
        except Exception:
            result = RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
        results.write(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
        results.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
