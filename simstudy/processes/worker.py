"""The worker process: jobs come in on standard input, and results go out on standard output."""

from __future__ import annotations

import gc
import importlib
import io
import os
import pickle
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from simstudy.errors import InputError
from simstudy.processes.watchdog import OUT_OF_MEMORY, FileWatchdog

_STDIN, _STDOUT, _STDERR = 0, 1, 2
#: Imports make many objects and little garbage, so frequent collections only slow the start.
_THRESHOLD_WHILE_LOADING = 500_000


def main(folder: Path, modules: Sequence[str]) -> None:
    """Import `modules`, and run jobs until standard input ends. `folder` is this worker's own."""
    jobs, results = _take_pipes()
    watchdog = FileWatchdog(folder)
    state = None
    usual_thresholds = gc.get_threshold()
    gc.set_threshold(_THRESHOLD_WHILE_LOADING)
    for module in modules:
        importlib.import_module(module)
    while jobs.peek(1):
        payload = pickle.load(jobs) if state is None else None
        job = pickle.load(jobs)
        try:
            if payload is not None:
                # Rebinding frees the bytes, whose memory the plan can then use.
                payload = pickle.loads(payload)
                state = payload.load(folder, watchdog)
                gc.set_threshold(*usual_thresholds)
            result = job.run(state)
        except InputError as error:
            result = error
        except MemoryError:
            raise
        except Exception:
            result = RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
        watchdog.mark(None)
        results.write(pickle.dumps((result, watchdog.has_leaked()), pickle.HIGHEST_PROTOCOL))
        results.flush()


def _take_pipes() -> tuple[io.BufferedReader, io.BufferedWriter]:
    """The pipes for jobs and results, moved out of the way of plugins that read or print."""
    jobs = os.fdopen(os.dup(_STDIN), "rb")
    results = os.fdopen(os.dup(_STDOUT), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, _STDIN)
    os.dup2(_STDERR, _STDOUT)

    def release_pipes() -> None:
        """A plugin's forked child must not keep a dead worker's pipes open."""
        os.dup2(nothing, jobs.fileno())
        os.dup2(nothing, results.fileno())

    if os.name == "posix":
        os.register_at_fork(after_in_child=release_pipes)
    return jobs, results


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), modules=sys.argv[2:])
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
