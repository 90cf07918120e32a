"""Giving a run's first workers a head start. This module is quick to import."""

from __future__ import annotations

from contextlib import AbstractContextManager

from simstudy.cores import core_count
from simstudy.processes.early import started_early

#: What the workers of every study import.
_MODULES = (
    "simstudy.execution.recording",
    "simstudy.execution.truth_jobs",
    "simstudy_plugins",
    "scipy.special",
)
#: A study that is finished, or is refused, needs none of them.
_MOST_WORKERS = 7


def head_start(workers: int | None) -> AbstractContextManager[None]:
    """Start workers on the cores that would be idle while this process imports and plans."""
    count = min(core_count() - 1, _MOST_WORKERS)
    if workers is not None:
        count = min(count, workers)
    return started_early(count, _MODULES)
