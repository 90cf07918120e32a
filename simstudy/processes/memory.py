"""Noticing that this process keeps more and more memory."""

from __future__ import annotations

import math
import mmap
import os
import sys

#: A process has leaked once the memory that it holds has doubled, and grown by this much more ...
_RESIDENT_ALLOWANCE = 1 << 30
#: ... or once it has taken this fraction of the room that was left under a limit (`ulimit -v`).
_FRACTION_OF_ROOM = 0.25
_STATM_BYTES = 256


class MemoryGauge:
    """Compares this process's memory with that at the first look. It works on Linux alone."""

    def __init__(self) -> None:
        self._statm: int | None = None
        self._limit = math.inf
        self._most: tuple[float, float] | None = None  # Of address space, and resident.
        if sys.platform == "linux":
            import resource

            self._statm = os.open("/proc/self/statm", os.O_RDONLY)
            for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
                limit, _ = resource.getrlimit(kind)
                if limit != resource.RLIM_INFINITY:
                    self._limit = min(self._limit, limit)

    def has_leaked(self) -> bool:
        """Whether it has grown so much that a new process should take over."""
        if self._statm is None:
            return False
        pages = os.pread(self._statm, _STATM_BYTES, 0).split()
        size, resident = (int(count) * mmap.PAGESIZE for count in pages[:2])
        if self._most is None:
            room = max(self._limit - size, 0)
            self._most = size + _FRACTION_OF_ROOM * room, 2 * resident + _RESIDENT_ALLOWANCE
        most_size, most_resident = self._most
        return size > most_size or resident > most_resident
