"""Workers that are started before they are needed, to import while this process does the same."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from simstudy.processes.process import WorkerProcess


class _Inheritance(NamedTuple):
    """What a process takes from this one as it starts."""

    working_folder: Path
    environment: dict[str, str]

    @classmethod
    def now(cls) -> _Inheritance:
        return cls(Path.cwd(), dict(os.environ))


_UNCLAIMED: list[tuple[WorkerProcess, _Inheritance]] = []


@contextmanager
def started_early(count: int, modules: Sequence[str]) -> Iterator[None]:
    """Start workers that import these modules. Those that `claim_worker` leaves end on leaving."""
    try:
        for _ in range(count):
            worker = WorkerProcess()
            _UNCLAIMED.append((worker, _Inheritance.now()))
            worker.start_early(modules)
        yield
    finally:
        while _UNCLAIMED:
            unused, _ = _UNCLAIMED.pop()
            unused.close()


def claim_worker(log: Path | None) -> WorkerProcess:
    """A worker that writes to `log`: one that was started early, or else a new one."""
    while log and _UNCLAIMED:
        worker, inheritance = _UNCLAIMED.pop()
        if inheritance == _Inheritance.now():  # A study's plugin file may have changed it since.
            worker.write_to(log)
            return worker
        worker.close()
    return WorkerProcess(log)
