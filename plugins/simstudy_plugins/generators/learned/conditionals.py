"""Training each node's network on the inputs before it.

The nodes of a group train as one stack, and so do several members for each node: a few that
each leave out a fold, and one that sees every row. A node keeps the last member's running
average of weights, at the step where the others' held-out loss was least. That may be the
first step, which is independence.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import attrs
import numpy as np
import torch
from torch import Tensor

from simstudy.interfaces import Array, Batch, Streams
from simstudy_plugins.generators.learned.heads import initial_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.networks import Targets, hidden_outputs, initial, product
from simstudy_plugins.generators.learned.optimiser import Parameters
from simstudy_plugins.generators.learned.options import Report, Sizes

_GROUP = 16
_BATCH, _HELD_ROWS, _PATIENCE = 128, 1000, 250
_CENTRED_ROWS = 20_000
#: To beat independence, the held-out loss must fall by more than luck would give 2000 rows.
_MARGIN = 1.5e-3
_RATE, _SKIP_RATE = 0.03, 0.02
#: The lasso on the inputs' weights, at 625 rows. It is what keeps a small table's fit honest.
_SPARSITY = {"w1": 0.56, "skip": 0.2}

Networks = dict[int, dict[str, Array]]


def conditional_jobs(
    layout: Layout, positions: Sequence[int], table: Batch, sizes: Sizes, streams: Streams
) -> list[Callable[[Report], Networks]]:
    """A job for each group of the nodes at `positions`."""
    inputs = torch.tensor(layout.encode(table.columns, table.shape)[0], device=sizes.device)
    jobs: list[Callable[[Report], Networks]] = []
    for unordered in (False, True):
        alike = [i for i in positions if layout.nodes[i].unordered == unordered]
        for start in range(0, len(alike), _GROUP):
            group = {i: layout.nodes[i] for i in alike[start : start + _GROUP]}
            targets = Targets.of(list(group.values()), layout, table, sizes.device)
            jobs.append(
                partial(_train, group, inputs, targets, sizes, streams.child(*group).seed())
            )
    return jobs


@attrs.frozen
class _Folds:
    """Each member but the last leaves out one run of `size` rows of `order`."""

    order: Tensor
    count: int
    size: int

    @classmethod
    def of(cls, n: int, generator: torch.Generator, device: str) -> _Folds:
        size = min(n // 4, _HELD_ROWS)
        order = torch.randperm(n, generator=generator).to(device)
        return cls(order, min(3, math.ceil(2 * _HELD_ROWS / size)), size)

    @property
    def held(self) -> Tensor:
        return self.order[: self.count * self.size].view(self.count, self.size)

    def batch(self, size: int, generator: torch.Generator) -> Tensor:
        """Rows for each member, `(members, size)`."""
        members = torch.arange(self.count + 1)[:, None]
        skipped = self.size * (members < self.count)
        picks = (torch.rand(size, generator=generator) * (len(self.order) - skipped)).long()
        return self.order[(picks + skipped * (picks >= members * self.size)).to(self.order.device)]


def _train(
    group: dict[int, Node],
    inputs: Tensor,
    targets: Targets,
    sizes: Sizes,
    seed: int,
    report: Report,
) -> Networks:
    nodes = list(group.values())
    device = sizes.device
    generator = torch.Generator().manual_seed(seed)
    inputs, n = inputs[: nodes[-1].inputs].T.contiguous(), inputs.shape[1]
    folds, steps = _Folds.of(n, generator, device), sizes.steps or round(min(2000, 6 * n**0.66))
    outputs = max(x.classes.max() + 1 for x in nodes) if targets.unordered else 3 * sizes.components
    biases = torch.tensor(np.array([initial_outputs(node, outputs) for node in nodes]))
    width = sizes.width or (16 if n < 500 else 32)
    start = initial(biases, inputs.shape[1], width, outputs if targets.unordered else 1, generator)
    stack = {name: x.expand(folds.count + 1, *x.shape) for name, x in start.items()}
    parameters = Parameters(stack, 2, device)
    seen = torch.tensor([node.inputs for node in nodes])[:, None, None]
    mask = (torch.arange(inputs.shape[1]) < seen).float().to(device)

    def outputs_at(rows: Tensor, flat: Tensor | None) -> tuple[Tensor, Tensor]:
        weights, x = parameters.named(flat), inputs[rows].mT[:, None]
        weights["w1"] = weights["w1"] * mask
        return hidden_outputs(weights, x), product(weights["skip"] * mask, x)

    def losses(rows: Tensor, flat: Tensor | None = None) -> Tensor:
        hidden, shift = outputs_at(rows, flat)
        return targets.losses(hidden, rows, shift).mean(2)

    rates = parameters.by_name({"skip": _SKIP_RATE}, _RATE)
    sparsity = parameters.by_name(_SPARSITY, 0.0) * (625 / min(n, 20_000)) ** 0.75
    average = parameters.flat.detach().clone()
    best, least, last = average[-1].clone(), torch.full((len(nodes),), math.inf, device=device), 0
    for step in range(steps + 1):
        if step % 10 == 0 or step == steps:
            loss = losses(folds.held, average[:-1]).mean(0)
            best = torch.where((loss < least)[:, None], average[-1], best)
            last = step if (least - loss).max() > 1e-3 else last
            least = torch.fmin(loss, least) - (step == 0) * _MARGIN
            report(step / steps)
            if step == steps or step - last > _PATIENCE:
                break
        rate = rates * (0.5 + 0.5 * math.cos(math.pi * step / steps))
        parameters.step(losses(folds.batch(_BATCH, generator)).sum(), rate, 1e-8, 0.99)
        flat = parameters.flat.detach()
        # The more rows there are, the more a large weight is spared the shrinkage.
        threshold = rate * sparsity / (1 + (flat * min(n / 1000, 5)) ** 2)
        flat -= flat.clamp(-threshold, threshold)
        average.lerp_(flat, max(0.02, 4 / (step + 4)))
    if not targets.unordered:
        rows = folds.order[None, :_CENTRED_ROWS]
        offsets = _offsets(targets, rows, *outputs_at(rows, best[None]))
        parameters.named(best)["b3"].chunk(3, 1)[1].add_(offsets[:, None])
    weights = {name: x.cpu().numpy() for name, x in parameters.named(best).items()}
    return {i: _single(weights, index, node) for index, (i, node) in enumerate(group.items())}


def _offsets(targets: Targets, rows: Tensor, hidden: Tensor, shift: Tensor) -> Tensor:
    """A scoring step for each node's location, which an early stop leaves at a few batches'."""
    shift.requires_grad_()
    (slopes,) = torch.autograd.grad(targets.losses(hidden, rows, shift).sum(), shift)
    return (-slopes.sum(3) / (slopes.square().sum(3) + 1))[0]


def _single(weights: dict[str, Array], index: int, node: Node) -> dict[str, Array]:
    """One node's network, with its skip spread over the outputs that it shifts."""
    own = {name: values[index] for name, values in weights.items()}
    own |= {name: own[name][:, : node.inputs] for name in ("w1", "skip")}
    if not node.unordered:
        own["skip"] = (
            np.repeat([0, 1, 0], len(own["b3"]) // 3).astype(np.float32)[:, None] * own["skip"]
        )
    return own
