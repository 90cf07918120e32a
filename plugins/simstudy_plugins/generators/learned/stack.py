"""The network of `network.py` in PyTorch, many at once, for training.

Every weight has leading axes, written `...`, that index the networks of the stack.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import silu

from simstudy_plugins.generators.learned.optimiser import Weights

#: The first layer's initial weights have the SD `gain / sqrt(inputs + 1)`, up to a limit that
#: keeps a network of few inputs nearly linear at first.
_FIRST_LAYER_GAIN, _FIRST_LAYER_MOST_SD = 1.2, 0.3


def initial_weights(
    biases: Tensor, input_count: int, width: int, skip_count: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """Networks that start out giving `biases`, `(..., outputs)`, whatever their inputs.

    `width` is the size of each hidden layer, and `skip_count` the number of the skip's outputs.
    """
    *stack, output_count = biases.shape
    first_layer_sd = min(_FIRST_LAYER_MOST_SD, _FIRST_LAYER_GAIN / math.sqrt(input_count + 1))
    return {
        "w1": torch.randn(*stack, width, input_count, generator=generator) * first_layer_sd,
        "b1": torch.zeros(*stack, width, 1),
        "w2": torch.randn(*stack, width, width, generator=generator) / math.sqrt(width),
        "b2": torch.zeros(*stack, width, 1),
        "w3": torch.zeros(*stack, output_count, width),
        "b3": biases[..., None].float(),
        "skip": torch.zeros(*stack, skip_count, input_count),
    }


def outputs_without_skip(weights: Weights, inputs: Tensor) -> Tensor:
    """From `(..., inputs, rows)` to `(..., outputs, rows)`, through the hidden layers."""
    hidden = silu(shared_product(weights["w1"], inputs) + weights["b1"])
    hidden = silu(weights["w2"] @ hidden + weights["b2"])
    return weights["w3"] @ hidden + weights["b3"]


def shared_product(weights: Tensor, inputs: Tensor) -> Tensor:
    """`weights @ inputs`, without a copy of the inputs for each node that shares them.

    They are shared where weights of `(members, nodes, outputs, inputs)` meet inputs of
    `(members, 1, inputs, rows)`.
    """
    if weights.dim() == 4 and inputs.shape[1] == 1:
        return torch.unflatten(weights.flatten(1, 2) @ inputs[:, 0], 1, weights.shape[1:3])
    return weights @ inputs
