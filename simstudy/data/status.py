"""Failures and warnings, replicate by replicate."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import attrs
import numpy as np

from simstudy.data.arrays import BoolArray, IntArray

_MESSAGE_LENGTH, _TRACEBACK_LENGTH = 1000, 8000
_IS_DEBUGGING = ContextVar("is_debugging", default=False)


@attrs.define
class FitStatus:
    """What went wrong in a block. Each dictionary maps a replicate's position to a text.

    A replicate that is not among `failures` succeeded. The first cause of a failure is kept.
    """

    failures: dict[int, str] = attrs.field(factory=dict)
    warnings: dict[int, str] = attrs.field(factory=dict)
    tracebacks: dict[int, str] = attrs.field(factory=dict)

    def fail(self, where: BoolArray | np.bool_, message: str) -> None:
        """Fail the replicates at which `where`, of shape `(replicates,)`, is true."""
        for position in _positions(where):
            self.failures.setdefault(position, message)

    def warn(self, where: BoolArray | np.bool_, message: str) -> None:
        """Warn on the replicates at which `where`, of shape `(replicates,)`, is true."""
        for position in _positions(where):
            self.warnings.setdefault(position, message)

    def fail_with(self, position: int, error: BaseException, prefix: str = "") -> None:
        """Fail one replicate with an exception and its traceback. `replay --pdb` stops here."""
        if _IS_DEBUGGING.get():
            import pdb

            traceback.print_exception(error)
            pdb.post_mortem(error.__traceback__)
        message = f"{prefix}{type(error).__name__}: {error}"
        self.failures[position] = message[:_MESSAGE_LENGTH]
        self.tracebacks[position] = "".join(traceback.format_exception(error))[-_TRACEBACK_LENGTH:]

    def include(self, other: FitStatus, prefix: str = "") -> None:
        """Take over the status of one step of a fit, with `prefix` before each message."""
        for position, message in other.failures.items():
            self.failures.setdefault(position, prefix + message)
        for position, message in other.warnings.items():
            self.warnings.setdefault(position, prefix + message)
        for position, text in other.tracebacks.items():
            self.tracebacks.setdefault(position, text)

    def copy(self) -> FitStatus:
        """The same status, to which more can be added without changing this one."""
        return FitStatus(dict(self.failures), dict(self.warnings), dict(self.tracebacks))

    def at(self, positions: IntArray) -> FitStatus:
        """The status of a part of a block, renumbered: its replicate i is `positions[i]`."""

        def renumbered(texts: dict[int, str]) -> dict[int, str]:
            return {int(positions[position]): text for position, text in texts.items()}

        return FitStatus(*map(renumbered, (self.failures, self.warnings, self.tracebacks)))


def _positions(where: BoolArray | np.bool_) -> list[int]:
    """Most checks find nothing, which is several times quicker to tell than where."""
    if not np.count_nonzero(where):
        return []
    positions: list[int] = np.flatnonzero(where).tolist()
    return positions


def warning_text(caught: Sequence[warnings.WarningMessage]) -> str:
    """Python's warnings as one text, with a line for each distinct one."""
    lines = (f"{warning.category.__name__}: {warning.message}" for warning in caught)
    return "\n".join(dict.fromkeys(lines))[:_MESSAGE_LENGTH]


@contextmanager
def debugging(is_wanted: bool) -> Iterator[None]:
    """Open the debugger wherever a plugin raises inside."""
    token = _IS_DEBUGGING.set(is_wanted)
    try:
        yield
    finally:
        _IS_DEBUGGING.reset(token)
