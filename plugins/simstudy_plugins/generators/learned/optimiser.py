"""Adam, on one flat tensor that holds the weights of a whole stack of networks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

import torch
from torch import Tensor

Weights: TypeAlias = Mapping[str, Tensor]

_BETA1 = 0.9


class Adam:
    """Named weights, and the state of Adam (Kingma and Ba, 2015) for them.

    It is written out because `torch.optim` takes a second to import, half of a small fit.
    Every element has its own state, so a member of the stack that diverges harms no other.

    Attributes:
        flat: All the weights, `(*stack, elements)`.
    """

    def __init__(
        self,
        initial: Weights,
        stack_axes: int,
        device: str | torch.device,
        beta2: float = 0.99,
        epsilon: float = 1e-8,
    ) -> None:
        """The first `stack_axes` axes of every initial weight index the networks of the stack.

        The default `beta2` forgets sooner than the usual 0.999, for fits of a few hundred steps.
        """
        self._shapes = {name: weight.shape[stack_axes:] for name, weight in initial.items()}
        pieces = [weight.flatten(stack_axes) for weight in initial.values()]
        self.flat = torch.cat(pieces, -1).to(device).requires_grad_()
        self._beta2 = beta2
        self._epsilon = epsilon
        self._first_moment = torch.zeros_like(self.flat)
        self._second_moment = torch.zeros_like(self.flat)
        self._steps = 0

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views by name of a tensor whose last axis is laid out like that of `self.flat`."""
        pieces = torch.split(flat, [math.prod(shape) for shape in self._shapes.values()], -1)
        return {
            name: piece.reshape(*flat.shape[:-1], *shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces)
        }

    def per_element(self, by_name: Mapping[str, float], default: float) -> Tensor:
        """A value for each element, `(elements,)`, such as its learning rate."""
        pieces = [
            torch.full((math.prod(shape),), by_name.get(name, default))
            for name, shape in self._shapes.items()
        ]
        return torch.cat(pieces).to(self.flat.device)

    def step(self, loss: Tensor, rate: Tensor | float) -> None:
        """Move the weights down the gradient of `loss`, a scalar computed from `self.flat`."""
        (gradient,) = torch.autograd.grad(loss, self.flat)
        self._steps += 1
        bias_correction = math.sqrt(1 - self._beta2**self._steps) / (1 - _BETA1**self._steps)
        with torch.no_grad():
            self._first_moment.lerp_(gradient, 1 - _BETA1)
            self._second_moment.lerp_(gradient.square_(), 1 - self._beta2)
            scale = self._second_moment.sqrt().add_(self._epsilon)
            self.flat.addcdiv_(self._first_moment * rate, scale, value=-bias_correction)


def cosine_decay(step: int, steps: int) -> float:
    """A multiplier of the learning rate, which falls from 1 to 0 over the steps."""
    return 0.5 + 0.5 * math.cos(math.pi * step / steps)
