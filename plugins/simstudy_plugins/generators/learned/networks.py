"""A stack of small networks in PyTorch, and the likelihood of nodes under their outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from simstudy.interfaces import Batch
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.marginal import LOG_SD
from simstudy_plugins.generators.learned.optimiser import Weights


def initial(
    biases: Tensor, inputs: int, width: int, skips: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """Two hidden layers and a linear skip. Whatever its inputs, each starts out giving `biases`."""
    *stack, outputs = biases.shape
    return {
        "w1": torch.randn(*stack, width, inputs, generator=generator)
        * min(0.3, 1.2 / math.sqrt(inputs + 1)),
        "b1": torch.zeros(*stack, width, 1),
        "w2": torch.randn(*stack, width, width, generator=generator) / math.sqrt(width),
        "b2": torch.zeros(*stack, width, 1),
        "w3": torch.zeros(*stack, outputs, width),
        "b3": biases[..., None].float(),
        "skip": torch.zeros(*stack, skips, inputs),
    }


def product(weights: Tensor, inputs: Tensor) -> Tensor:
    """`weights @ inputs`, without a copy of the inputs for each node that shares them."""
    if weights.dim() == 4 and inputs.shape[1] == 1:
        return torch.unflatten(weights.flatten(1, 2) @ inputs[:, 0], 1, weights.shape[1:3])
    return weights @ inputs


def hidden_outputs(weights: Weights, inputs: Tensor) -> Tensor:
    """The outputs without the skip."""
    hidden = silu(product(weights["w1"], inputs) + weights["b1"])
    hidden = silu(weights["w2"] @ hidden + weights["b2"])
    return weights["w3"] @ hidden + weights["b3"]


@attrs.frozen
class Targets:
    """For nodes of one sort, `(nodes, n)` each. An unordered node's class is in `low`."""

    low: Tensor
    high: Tensor
    is_free: Tensor
    unordered: bool

    @classmethod
    def of(cls, nodes: Sequence[Node], layout: Layout, table: Batch, device: str) -> Targets:
        parts = []
        for node in nodes:
            values, is_free = layout.target(node, table)
            if node.unordered:
                position = np.searchsorted(node.marginal.values, values).clip(
                    max=len(node.classes) - 1
                )
                parts.append((node.classes[position], node.classes[position], is_free))
            else:
                parts.append((*node.marginal.intervals(values), is_free))
        low, high, free = torch.tensor(np.array(parts), dtype=torch.float32, device=device).unbind(
            1
        )
        return cls(low, high, free, nodes[0].unordered)

    def losses(self, outputs: Tensor, rows: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Minus the log-likelihood, `(members, nodes, size)`, or 0 where a node is not free.

        `outputs` are `(members, nodes, width, size)`, and `rows` are `(members, size)`. `shift`
        is added to the logits, or to every component's mean.
        """
        low, high, is_free = (
            x[:, rows].transpose(0, 1)[:, :, None] for x in (self.low, self.high, self.is_free)
        )
        if self.unordered:
            logs = (outputs + shift).log_softmax(2)
            return -(logs.gather(2, low.long().expand(len(logs), -1, -1, -1)) * is_free)[:, :, 0]
        logits, locations, log_sds = outputs.chunk(3, 2)
        locations, sharpness = locations + shift, (-log_sds.clamp(*LOG_SD)).exp()
        # Reflected so that both ends are in a tail where erfc is precise.
        sharpness = sharpness * torch.where(
            low + high > 2 * locations, math.sqrt(0.5), -math.sqrt(0.5)
        )
        mass = (
            torch.erfc((low - locations) * sharpness) - torch.erfc((high - locations) * sharpness)
        ).abs()
        weights = (logits - logits.detach().amax(2, True)).exp()
        return -((weights * mass).sum(2) / (2 * weights.sum(2)) + 1e-9).log() * is_free[:, :, 0]
