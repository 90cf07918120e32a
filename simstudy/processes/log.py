"""Keeping what a worker prints, in a way that can neither fail a fit nor fill the disk."""

from __future__ import annotations

import contextlib
from io import BufferedReader
from pathlib import Path

#: A log stops growing at about this size.
MOST_LOG_BYTES = 50 << 20
_LAST_LINE = b"\n[The log is full. Later output is dropped.]\n"


def copy_to_log(output: BufferedReader, log: Path) -> None:
    """Append a worker's output to the log until it ends. What the log can't take is dropped."""
    with output:
        while chunk := output.read1():
            with contextlib.suppress(OSError), log.open("ab") as file:
                room = MOST_LOG_BYTES - file.tell()
                if room > len(chunk):
                    file.write(chunk)
                elif room > 0:
                    file.write(chunk + _LAST_LINE)
