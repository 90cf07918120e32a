"""How many cores this process may use."""

from __future__ import annotations

import os
import sys


def core_count() -> int:
    """The number of cores that this process may run on."""
    if sys.platform == "linux":  # A batch scheduler may allow it only some of the machine's.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
