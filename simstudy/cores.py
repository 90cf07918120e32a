"""How many cores this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
#: Where each version of cgroups gives the CPU time that is allowed in a period, and that period.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def core_count() -> int:
    """The number of cores that this process may run on, or fewer under a container's quota."""
    if sys.platform == "linux":  # A batch scheduler may allow it only some of the machine's.
        return int(min(len(os.sched_getaffinity(0)), _quota()))
    return os.cpu_count() or 1


def _quota() -> float:
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # No limit is written "max", or -1.
            allowed, period = map(int, " ".join((_CGROUP / x).read_text() for x in names).split())
            if allowed > 0:
                return math.ceil(allowed / period)
    return math.inf
