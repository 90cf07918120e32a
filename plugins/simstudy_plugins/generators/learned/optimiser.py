"""What every model trained here shares: one flat parameter tensor, Adam, and the device."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from simstudy.interfaces import InputError, core_count

T = TypeVar("T")
Weights = Mapping[str, Tensor]


class Parameters:
    """Named tensors that share their first `stacked` axes, in one tensor that Adam updates.

    Adam is written out because `torch.optim` takes a second to import, half of a small fit.
    Every element has its own state, so a member of the stack that diverges harms no other.
    """

    def __init__(self, initial: Weights, stacked: int, device: str) -> None:
        self.shapes = {name: value.shape[stacked:] for name, value in initial.items()}
        self.flat = torch.cat([x.flatten(stacked) for x in initial.values()], -1).to(device)
        self.flat.requires_grad_()
        self._mean, self._square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._steps = 0

    def named(self, flat: Tensor | None = None) -> dict[str, Tensor]:
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        flat = self.flat if flat is None else flat
        pieces = zip(self.shapes.items(), torch.split(flat, sizes, -1))
        return {name: piece.reshape(*flat.shape[:-1], *shape) for (name, shape), piece in pieces}

    def by_name(self, values: Mapping[str, float], default: float) -> Tensor:
        """A value for each element, such as its learning rate."""
        pieces = [
            torch.full((math.prod(x),), values.get(k, default)) for k, x in self.shapes.items()
        ]
        return torch.cat(pieces).to(self.flat.device)

    def step(
        self, loss: Tensor, rate: Tensor | float, epsilon: float, memory: float = 0.999
    ) -> None:
        (gradient,) = torch.autograd.grad(loss, self.flat)
        self._steps += 1
        with torch.no_grad():
            self._mean.lerp_(gradient, 0.1)
            self._square.lerp_(gradient.square_(), 1 - memory)
            correction = math.sqrt(1 - memory**self._steps) / (1 - 0.9**self._steps)
            self.flat.addcdiv_(
                self._mean * rate, self._square.sqrt().add_(epsilon), value=-correction
            )


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device here", "device")


def side_by_side(
    jobs: Sequence[Callable[[Callable[[float], None]], T]], report: Callable[[float], None]
) -> list[T]:
    """Run each job on one core, so that results do not depend on how many cores there are."""
    shares, stop, threads = [0.0] * len(jobs), threading.Event(), torch.get_num_threads()

    def run(index: int) -> T:
        def progress(share: float) -> None:
            if stop.is_set():
                raise InterruptedError
            shares[index] = share
            report(sum(shares) / len(shares))

        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        return jobs[index](progress)

    with ThreadPoolExecutor(core_count()) as pool:
        try:
            return list(pool.map(run, range(len(jobs))))
        finally:
            stop.set()
            torch.set_num_threads(threads)
