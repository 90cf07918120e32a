"""A worker's time limit, and its record of what it was doing, and where, if it ends."""

from __future__ import annotations

import faulthandler
import mmap
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import attrs

from simstudy.processes.memory import MemoryGauge

#: The exit status of a worker that has run out of memory.
OUT_OF_MEMORY = 112
_ACTIVITY_FILE = "activity"
_TRACE_FILE = "trace"
_ACTIVITY_BYTES = 1 << 20
_LONGEST_TRACE = 8000
#: Windows has no signals, and gives an exit status from this up for a fault such as a segfault.
_WINDOWS_FAULTS = 0xC000_0000

_RESTART_CLOCK: ContextVar[Callable[[], None] | None] = ContextVar("restart_clock", default=None)


def renew_time_limit() -> None:
    """Start the current time limit, if there is one, again: the next call of a plugin is due."""
    if restart_clock := _RESTART_CLOCK.get():
        restart_clock()


class Watchdog:
    """Does nothing. It serves where jobs run in the calling process."""

    def mark(self, activity: object) -> None:
        """Record what the worker does from now on, as a small value that can be pickled."""

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        """End the worker if the code inside takes longer than this. None is no limit."""
        yield

    def has_leaked(self) -> bool:
        """Whether the worker's memory has grown too much since this was first asked."""
        return False


class FileWatchdog(Watchdog):
    """Keeps its records in files of `folder`, which outlast the process.

    Time limits come from `faulthandler`'s C thread, so they fire in native code too.
    """

    def __init__(self, folder: Path) -> None:
        self._trace = (folder / _TRACE_FILE).open("w")
        faulthandler.enable(self._trace)
        with (folder / _ACTIVITY_FILE).open("w+b") as file:
            file.truncate(_ACTIVITY_BYTES)
            self._activity = mmap.mmap(file.fileno(), _ACTIVITY_BYTES)
        self.mark(None)
        self._memory = MemoryGauge()

    def mark(self, activity: object) -> None:
        """Record what the worker does from now on, as a small value that can be pickled."""
        content = pickle.dumps(activity)
        self._activity[: len(content)] = content

    @contextmanager
    def limit(self, seconds: float | None) -> Iterator[None]:
        """End the worker if the code inside takes longer than this. None is no limit."""
        if not seconds:
            yield
            return
        start_clock = partial(
            faulthandler.dump_traceback_later, seconds, exit=True, file=self._trace
        )
        token = _RESTART_CLOCK.set(start_clock)
        start_clock()
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            _RESTART_CLOCK.reset(token)

    def has_leaked(self) -> bool:
        """Whether the worker's memory has grown too much since this was first asked."""
        return self._memory.has_leaked()


def forget_activity(folder: Path) -> None:
    """Remove a worker's record, so that it cannot be taken for that of the next."""
    (folder / _ACTIVITY_FILE).unlink(missing_ok=True)


@attrs.frozen
class WorkerExit:
    """The result of a job whose process ended.

    Attributes:
        code: The exit status, or minus the number of the signal that killed it.
        activity: What it had last marked, if anything.
        trace: Python's stack at the crash or the time limit, where `faulthandler` wrote one.
    """

    code: int
    activity: object
    trace: str

    @classmethod
    def read(cls, folder: Path, code: int) -> WorkerExit:
        """From the files that a `FileWatchdog` left in `folder`."""
        try:
            activity = pickle.loads((folder / _ACTIVITY_FILE).read_bytes())
            trace = (folder / _TRACE_FILE).read_text(errors="replace")
        except (OSError, pickle.UnpicklingError, EOFError):
            return cls(code, None, "")
        stack, _, _ = trace.partition("\nExtension modules")
        return cls(code, activity, stack[:_LONGEST_TRACE])

    @property
    def timed_out(self) -> bool:
        """Whether the time limit ended it, which `faulthandler` tells only by this heading."""
        return self.trace.startswith("Timeout")

    def cause(self, timeout: float | None) -> str:
        """How the process ended, in words. `timeout` is the limit that it was under."""
        if self.timed_out and timeout:
            return f"it took over {timeout:g} s"
        if self.code == OUT_OF_MEMORY:
            return "the process ran out of memory"
        if self.code >= _WINDOWS_FAULTS:
            return f"the process crashed with the code 0x{self.code:X}"
        if self.code >= 0:
            return f"the process exited with status {self.code}"
        names = {member.value: member.name for member in signal.Signals}
        cause = f"the process was killed by {names.get(-self.code, -self.code)}"
        if -self.code == signal.SIGKILL:
            return f"{cause} (out of memory?)"
        return cause
