"""A worker's black box: what it was doing, and where, if it dies."""

from __future__ import annotations

import faulthandler
import mmap
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

_MARK_BYTES = 1 << 20


class Watchdog:
    """Does nothing. It serves where fits run in the calling process."""

    def mark(self, doing: object) -> None:
        pass

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        yield


class FileWatchdog(Watchdog):
    """Time limits come from `faulthandler`'s C thread, so they fire in native code too."""

    def __init__(self, folder: Path) -> None:
        self.trace = (folder / "trace").open("w")
        faulthandler.enable(self.trace)
        with (folder / "mark").open("w+b") as file:
            file.truncate(_MARK_BYTES)
            self.marks = mmap.mmap(file.fileno(), _MARK_BYTES)
        self.mark(None)

    def mark(self, doing: object) -> None:
        content = pickle.dumps(doing)
        self.marks[: len(content)] = content

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True, file=self.trace)
        try:
            yield
        finally:
            if seconds:
                faulthandler.cancel_dump_traceback_later()


@attrs.frozen
class WorkerExit:
    """The result of a job whose process ended."""

    code: int
    doing: Any
    trace: str

    @property
    def timed_out(self) -> bool:
        return self.trace.startswith("Timeout")

    @classmethod
    def read(cls, folder: Path, code: int) -> WorkerExit:
        try:
            doing = pickle.loads((folder / "mark").read_bytes())
            trace = (folder / "trace").read_text(errors="replace")
        except (OSError, pickle.UnpicklingError, EOFError):
            doing, trace = None, ""
        return cls(code, doing, trace.partition("\nExtension modules")[0][:8000])
