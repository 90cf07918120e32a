"""Training the covariates' variational autoencoder.

A standard normal code is decoded to each node's distribution, which has the same likelihood as
in `autoregressive`. Tries train as one stack, and the best step of the best try is kept, by
the evidence bound on rows that the training never sees.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch

from simstudy.interfaces import Array, Batch
from simstudy_plugins.generators.learned.conditionals import Networks
from simstudy_plugins.generators.learned.heads import forward, initial_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.marginal import LOG_SD
from simstudy_plugins.generators.learned.networks import Targets, hidden_outputs, initial
from simstudy_plugins.generators.learned.optimiser import Parameters, Weights
from simstudy_plugins.generators.learned.options import Report, Sizes

_BATCH, _HELD_ROWS, _DRAWS = 128, 1000, 4
_RATE, _SKIP_RATE = 0.005, 0.03


def _width(node: Node) -> int:
    return int(node.classes.max()) + 1 if node.unordered else 3


class _Autoencoder:
    def __init__(self, layout: Layout, nodes: Sequence[Node], table: Batch, device: str) -> None:
        self.groups = [
            group for kind in (False, True) if (group := [x for x in nodes if x.unordered == kind])
        ]
        self.targets = [Targets.of(group, layout, table, device) for group in self.groups]
        self.widths = [max(map(_width, group)) for group in self.groups]
        count = layout.rows[nodes[-1].column].stop
        self.inputs = torch.tensor(
            layout.encode(table.columns, table.shape)[0, :count], device=device
        )

    def start(
        self, latent: int, width: int, tries: int, generator: torch.Generator
    ) -> dict[str, torch.Tensor]:
        outputs = [
            initial_outputs(x, size) for group, size in zip(self.groups, self.widths) for x in group
        ]
        biases = torch.tensor(np.concatenate(outputs)).expand(tries, -1)
        decoder = initial(biases, latent, width, biases.shape[1], generator)
        decoder["skip"] = 0.1 * torch.randn(decoder["skip"].shape, generator=generator)
        encoder = initial(
            torch.zeros(tries, 2 * latent), len(self.inputs), width, 2 * latent, generator
        )
        return decoder | {f"encoder.{name}": value for name, value in encoder.items()}

    def loss(self, weights: Weights, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Minus each try's importance-weighted evidence bound. `noise` is `(latent, draws, n)`."""
        encoder = {k.removeprefix("encoder."): v for k, v in weights.items()}
        x = self.inputs[:, rows]
        mean, log_sd = (hidden_outputs(encoder, x) + encoder["skip"] @ x)[:, :, None].chunk(2, 1)
        code = mean + log_sd.clamp(-6, 2).exp() * noise
        bound = (0.5 * (noise**2 - code**2) + log_sd.clamp(-6, 2)).sum(1)
        outputs = hidden_outputs(weights, code.flatten(2)) + weights["skip"] @ code.flatten(2)
        sizes = [len(group) * width for group, width in zip(self.groups, self.widths)]
        for targets, width, part in zip(self.targets, self.widths, torch.split(outputs, sizes, 1)):
            losses = targets.losses(
                torch.unflatten(part, 1, (-1, width)), rows.repeat(noise.shape[1])[None]
            )
            bound = bound - losses.sum(1).view_as(bound)
        return -bound.logsumexp(1).mean(1)


def train_covariates(
    layout: Layout,
    positions: Sequence[int],
    table: Batch,
    sizes: Sizes,
    latent: int,
    tries: int,
    seed: int,
    report: Report,
) -> Networks:
    """Each node's network, from the code to its outputs. They share their hidden layers."""
    nodes = [layout.nodes[i] for i in positions]
    device = sizes.device
    generator = torch.Generator().manual_seed(seed)
    model = _Autoencoder(layout, nodes, table, device)
    parameters = Parameters(model.start(latent, sizes.width or 32, tries, generator), 1, device)
    order = torch.randperm(table.n, generator=generator).to(device)
    held, free = order.tensor_split([min(table.n // 5, _HELD_ROWS)])
    held_noise = torch.randn(latent, 2 * _DRAWS, len(held), generator=generator).to(device)
    steps = sizes.steps or round(min(1500, 12 * math.sqrt(table.n)))
    rates = parameters.by_name(dict.fromkeys(["skip", "encoder.skip"], _SKIP_RATE), _RATE)
    best, least, last = parameters.flat.detach()[0], math.inf, 0
    for step in range(steps + 1):
        if step % 20 == 0 or step == steps:
            with torch.no_grad():
                losses = model.loss(parameters.named(), held, held_noise).nan_to_num(math.inf)
            if losses.min() < least:
                best = parameters.flat.detach()[losses.argmin()].clone()
                least = float(losses.min())
                last = step
            report(step / steps)
            if step == steps or step - last > 150:
                break
        rows = free[torch.randint(len(free), (_BATCH,), generator=generator).to(device)]
        noise = torch.randn(latent, _DRAWS, _BATCH, generator=generator).to(device)
        rate = rates * (0.5 + 0.5 * math.cos(math.pi * step / steps))
        parameters.step(model.loss(parameters.named(), rows, noise).sum(), rate, 1e-8, 0.99)
    weights: dict[str, Array] = {
        k: x.cpu().numpy() for k, x in parameters.named(best).items() if "." not in k
    }
    networks, start = {}, 0
    codes = torch.randn(1, latent, 10_000, generator=generator).numpy()
    codes = np.concatenate([codes, -codes], axis=2)
    for group, width in zip(model.groups, model.widths):
        for node in group:
            own = {name: weights[name][start : start + width] for name in ("w3", "b3", "skip")}
            networks[layout.nodes.index(node)], start = weights | own, start + width
            if not node.unordered and node.marginal.counts.max() < 0.1 * node.marginal.counts.sum():
                _standardise(weights | own, codes)
    return networks


def _standardise(weights: dict[str, Array], codes: Array) -> None:
    """Give a continuous node's score the mean 0 and the variance 1 that it has in the table."""
    _, location, log_sd = forward(weights, codes)
    scale = 1 / np.sqrt(location.var() + np.exp(2 * log_sd.clip(*LOG_SD)).mean())
    weights["b3"][1] -= location.mean()
    for name in ("w3", "b3", "skip"):
        weights[name][1] *= scale
    weights["b3"][2] += np.log(scale)
