"""Where training runs: the device, and threads for the independent jobs of one fit."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from simstudy.interfaces import InputError, core_count
from simstudy_plugins.generators.learned.options import Device, Progress

T = TypeVar("T")


def require_device(device: Device) -> None:
    """Raise `InputError` unless PyTorch can train on this device."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device here", "device")


def run_in_parallel(jobs: Sequence[Callable[[Progress], T]], progress: Progress) -> list[T]:
    """The jobs' results, in order. `progress` is told the mean of what the jobs report.

    Each job runs on one core, so that results do not depend on how many cores there are.
    """
    fractions_done = [0.0] * len(jobs)
    cancelled = threading.Event()

    def run(index: int) -> T:
        def job_progress(fraction: float) -> None:
            # A thread cannot be killed, so after an error or Ctrl-C it ends at its next report.
            if cancelled.is_set():
                raise InterruptedError
            fractions_done[index] = fraction
            progress(sum(fractions_done) / len(jobs))

        torch.set_num_threads(1)
        # Decaying weights and moments become denormal numbers, on which a CPU is very slow.
        torch.set_flush_denormal(True)
        return jobs[index](job_progress)

    callers_threads = torch.get_num_threads()
    with ThreadPoolExecutor(core_count()) as pool:
        try:
            return list(pool.map(run, range(len(jobs))))
        finally:
            cancelled.set()
            torch.set_num_threads(callers_threads)
