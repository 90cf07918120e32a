"""Training each node's network on the inputs before it.

The nodes of a group train as one stack, and so do several members for each node: a few that
each leave out a fold, and a last one that sees every row. A node keeps the last member's running
average of weights, at the step where the others' held-out loss was least. That may be the
first step, which is independence.

The constants are empirical: after changing one, run `tests/benchmarks/bench_realism.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import attrs
import numpy as np
import torch
from torch import Tensor

from simstudy.expressions import normal_quantile
from simstudy.interfaces import Batch, Streams
from simstudy_plugins.generators.learned.distributions import (
    OUTPUTS_PER_COMPONENT,
    location_outputs,
    marginal_outputs,
)
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.likelihood import Likelihood
from simstudy_plugins.generators.learned.network import Float32Array, Network
from simstudy_plugins.generators.learned.optimiser import Adam, cosine_decay
from simstudy_plugins.generators.learned.options import Device, Progress, Sizes
from simstudy_plugins.generators.learned.screening import Screen
from simstudy_plugins.generators.learned.stack import (
    initial_weights,
    outputs_without_skip,
    shared_product,
)

#: Enough nodes to share PyTorch's cost for each call, and few enough to spread over the cores.
_NODES_PER_GROUP = 16
_BATCH_ROWS = 128
#: Adam's first learning rates: of the hidden path, and of the linear skip.
_RATE, _SKIP_RATE = 0.03, 0.02

#: The default width, and the narrower one for a table of under `_SMALL_TABLE` rows.
_WIDTH, _SMALL_WIDTH, _SMALL_TABLE = 32, 16, 500
#: The default steps are `scale * n ** power`: more rows support a finer fit.
_STEPS_SCALE, _STEPS_POWER, _MOST_STEPS = 6, 0.66, 2000

#: A table with more nodes than this for its covariates is wide. Their networks then read a few
#: screened features, and are narrow. By default they share `_WIDE_STEPS`, with a least for each.
_WIDE_NODES, _WIDE_STEPS, _LEAST_WIDE_STEPS = 32, 50_000, 250

#: A fold is a quarter of the rows, up to a limit. There are as many as hold `_HELD_OUT_ROWS`.
_MOST_FOLD_ROWS, _HELD_OUT_ROWS, _MOST_FOLDS = 1000, 2000, 3
_STEPS_PER_VALIDATION = 10
#: Training ends when no node's held-out loss has fallen by `_LEAST_GAIN` for `_PATIENCE` steps.
_LEAST_GAIN, _PATIENCE = 1e-3, 250
#: To beat independence, the held-out loss must fall by more than luck would give 2000 rows.
_INDEPENDENCE_MARGIN = 1.5e-3

#: The lasso on the inputs' weights, at `_LASSO_ROWS` rows. It is what keeps a small table's fit
#: honest, and it weakens as a power of the rows, up to `_LASSO_MOST_ROWS`.
_LASSO = {"w1": 0.56, "skip": 0.2}
_LASSO_ROWS, _LASSO_POWER, _LASSO_MOST_ROWS = 625, 0.75, 20_000
#: A weight w is shrunk by 1 / (1 + (c w)^2) of the lasso, where c = n / `_RELIEF_ROWS` up to a
#: limit. So the more rows there are, the more a large weight is spared.
_RELIEF_ROWS, _MOST_RELIEF = 1000, 5

#: The running average gives a step the weight `start / (step + start)`, so that it soon forgets
#: the initial weights, and at least `_LEAST_AVERAGING`: a memory of 50 steps.
_AVERAGING_START, _LEAST_AVERAGING = 4, 0.02
#: More rows than this would hardly change a node's final location.
_CENTRING_ROWS = 20_000

Job: TypeAlias = Callable[[Progress], dict[Node, Network]]


def conditional_jobs(
    layout: Layout,
    nodes: Sequence[Node],
    table: Batch,
    sizes: Sizes,
    device: Device,
    streams: Streams,
) -> list[Job]:
    """Jobs that each train the networks of a group of these nodes."""
    encoded = layout.encode(table.columns, table.shape)[0]
    inputs = torch.tensor(encoded, device=device)

    def job(group: list[Node], group_sizes: Sizes, screen: Screen | None) -> Job:
        likelihood = Likelihood.of(group, layout, table, device)
        seed = streams.child(*(layout.nodes.index(node) for node in group)).seed()
        projections = None
        if screen is not None:
            responses = [_responses(node, layout, table) for node in group]
            projections = torch.tensor(screen.projections(group, responses), device=device)
        return partial(_train, group, inputs, projections, likelihood, group_sizes, seed)

    covariate_nodes = [node for node in nodes if node.column in table.schema.covariates]
    if len(covariate_nodes) <= _WIDE_NODES:
        return [job(group, sizes, None) for group in _groups(nodes)]

    response_nodes = [node for node in nodes if node not in covariate_nodes]
    jobs = [job(group, sizes, None) for group in _groups(response_nodes)]
    steps = min(
        _default_steps(table.n), max(_WIDE_STEPS // len(covariate_nodes), _LEAST_WIDE_STEPS)
    )
    narrow = attrs.evolve(sizes, width=sizes.width or _SMALL_WIDTH, steps=sizes.steps or steps)
    screen = Screen(encoded)
    return jobs + [job(group, narrow, screen) for group in _groups(covariate_nodes)]


def _groups(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Runs of nodes that are all ordered, or all unordered."""
    for unordered in (False, True):
        alike = [node for node in nodes if node.unordered == unordered]
        for start in range(0, len(alike), _NODES_PER_GROUP):
            yield alike[start : start + _NODES_PER_GROUP]


def _responses(node: Node, layout: Layout, table: Batch) -> Float32Array:
    """A node's normal score, or its classes' indicators, `(responses, n)`: 0 where not learnt."""
    values, is_learnt = layout.training_values(table, node.column, node.is_missingness)
    positions = node.marginal.positions(values)
    if node.unordered:
        responses = node.classes[positions] == np.arange(node.class_count)[:, None]
    else:
        counts = node.marginal.counts
        responses = normal_quantile((counts.cumsum() - counts / 2) / counts.sum())[None, positions]
    means = (responses * is_learnt).sum(axis=1, keepdims=True) / max(is_learnt.sum(), 1)
    return np.where(is_learnt, responses - means, 0).astype(np.float32)


def _default_steps(n: int) -> int:
    return round(min(_MOST_STEPS, _STEPS_SCALE * math.pow(n, _STEPS_POWER)))


def _train(
    nodes: Sequence[Node],
    inputs: Tensor,
    projections: Tensor | None,
    likelihood: Likelihood,
    sizes: Sizes,
    seed: int,
    progress: Progress,
) -> dict[Node, Network]:
    """Train one group. `inputs` are the whole table's, `(inputs, n)`.

    With `projections`, `(nodes, features, inputs)`, each node reads only its own features.
    """
    n = inputs.shape[1]
    steps = sizes.steps or _default_steps(n)
    generator = torch.Generator().manual_seed(seed)
    folds = _Folds.of(n, generator, inputs.device)
    stack = _Stack(nodes, inputs, projections, likelihood, sizes, folds.count + 1, generator)
    stopping = _EarlyStopping(stack.average[-1])

    for step in range(steps + 1):
        if step % _STEPS_PER_VALIDATION == 0 or step == steps:
            held_out_loss = stack.mean_losses(stack.average[:-1], folds.held_out).mean(0)
            stopping.record(step, held_out_loss, stack.average[-1])
            progress(step / steps)
            if step == steps or stopping.has_stalled(step):
                break
        stack.descend(folds.minibatch(generator), cosine_decay(step, steps))
        stack.update_average(step)

    if not likelihood.unordered:
        stack.centre(stopping.best_weights, folds.order[:_CENTRING_ROWS])
    return stack.networks(stopping.best_weights)


@attrs.frozen
class _Folds:
    """Member k, for k < `count`, leaves out the k-th run of `size` rows in the shuffled `order`."""

    order: Tensor
    count: int
    size: int

    @classmethod
    def of(cls, n: int, generator: torch.Generator, device: torch.device) -> _Folds:
        size = min(n // 4, _MOST_FOLD_ROWS)
        count = min(_MOST_FOLDS, math.ceil(_HELD_OUT_ROWS / size))
        return cls(torch.randperm(n, generator=generator).to(device), count, size)

    @property
    def held_out(self) -> Tensor:
        """Each fold's rows, `(count, size)`."""
        return self.order[: self.count * self.size].view(self.count, self.size)

    def minibatch(self, generator: torch.Generator) -> Tensor:
        """Rows for each member, from outside its fold: `(count + 1, batch rows)`."""
        member = torch.arange(self.count + 1)[:, None]
        fold_size = torch.where(member < self.count, self.size, 0)
        uniform = torch.rand(_BATCH_ROWS, generator=generator)
        position = (uniform * (len(self.order) - fold_size)).long()
        is_past_fold_start = position >= member * self.size
        position = torch.where(is_past_fold_start, position + fold_size, position)
        return self.order[position.to(self.order.device)]


class _EarlyStopping:
    """Each node's weights, `(nodes, elements)`, at the step of its least held-out loss so far."""

    def __init__(self, initial_weights: Tensor) -> None:
        self.best_weights = initial_weights.clone()
        self._least_loss = torch.full_like(initial_weights[:, 0], math.inf)
        self._last_gain_step = 0

    def record(self, step: int, loss: Tensor, weights: Tensor) -> None:
        """Take note of the held-out loss, `(nodes,)`, that stands for these weights."""
        is_better = loss < self._least_loss
        self.best_weights = torch.where(is_better[:, None], weights, self.best_weights)
        if (self._least_loss - loss).max() > _LEAST_GAIN:
            self._last_gain_step = step
        self._least_loss = torch.fmin(loss, self._least_loss)
        if step == 0:
            self._least_loss -= _INDEPENDENCE_MARGIN

    def has_stalled(self, step: int) -> bool:
        """Whether no node has gained for a long time."""
        return step - self._last_gain_step > _PATIENCE


class _Stack:
    """A network for each member and node. Flat weights are `(members, nodes, elements)`.

    An ordered node's skip has one output, which shifts all its components alike.

    Attributes:
        average: The running average of the flat weights.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Tensor,
        projections: Tensor | None,
        likelihood: Likelihood,
        sizes: Sizes,
        members: int,
        generator: torch.Generator,
    ) -> None:
        input_count = max(node.input_count for node in nodes)
        n = inputs.shape[1]
        self._nodes = nodes
        self._likelihood = likelihood
        self._projections = projections
        if projections is None:
            features = inputs[None, :input_count]
            visible_counts = torch.tensor([node.input_count for node in nodes])[:, None, None]
            is_visible = torch.arange(input_count) < visible_counts
        else:
            features = projections @ inputs[:input_count]
            is_visible = projections.any(2)[:, None]
        self._features = features.permute(2, 0, 1).contiguous()
        self._is_visible = is_visible.float().to(inputs.device)

        initial = _initial_networks(nodes, features.shape[1], sizes, n, generator)
        by_member = {
            name: weight.expand(members, *weight.shape) for name, weight in initial.items()
        }
        self._adam = Adam(by_member, stack_axes=2, device=inputs.device)
        self.average = self._adam.flat.detach().clone()

        self._rates = self._adam.per_element({"skip": _SKIP_RATE}, default=_RATE)
        lasso_scale = (_LASSO_ROWS / min(n, _LASSO_MOST_ROWS)) ** _LASSO_POWER
        self._lasso = self._adam.per_element(_LASSO, default=0.0) * lasso_scale
        self._relief = min(n / _RELIEF_ROWS, _MOST_RELIEF)

    def mean_losses(self, flat: Tensor, rows: Tensor) -> Tensor:
        """The loss of each member and node, `(members, nodes)`, on rows of `(members, size)`."""
        outputs, skip = self._outputs_and_skip(flat, rows)
        return self._likelihood.losses(outputs, rows, skip).mean(2)

    def descend(self, rows: Tensor, rate_multiplier: float) -> None:
        """Take a step of Adam on a minibatch, and then the lasso's soft threshold."""
        rates = self._rates * rate_multiplier
        self._adam.step(self.mean_losses(self._adam.flat, rows).sum(), rates)
        flat = self._adam.flat.detach()
        threshold = rates * self._lasso / (1 + (flat * self._relief) ** 2)
        flat -= flat.clamp(-threshold, threshold)

    def update_average(self, step: int) -> None:
        """Move the running average towards the present weights."""
        weight = max(_LEAST_AVERAGING, _AVERAGING_START / (step + _AVERAGING_START))
        self.average.lerp_(self._adam.flat.detach(), weight)

    def centre(self, flat: Tensor, rows: Tensor) -> None:
        """Shift each ordered node's locations in `flat`, `(nodes, elements)`, to fit these rows.

        An early stop leaves the location where a few minibatches put it. This is one step of
        Fisher scoring, -sum(g) / (sum(g^2) + 1), where g is the slope of a row's loss.
        """
        outputs, skip = self._outputs_and_skip(flat[None], rows[None])
        skip.requires_grad_()
        loss = self._likelihood.losses(outputs, rows[None], skip).sum()
        (slopes,) = torch.autograd.grad(loss, skip)
        shifts = -slopes.sum(3) / (slopes.square().sum(3) + 1)
        biases = self._adam.named(flat)["b3"]
        biases[:, location_outputs(biases.shape[1])] += shifts[0, :, None]

    def networks(self, flat: Tensor) -> dict[Node, Network]:
        """Each node's own network, from flat weights of `(nodes, elements)`."""
        named = self._adam.named(flat)
        if self._projections is not None:
            named |= {name: named[name] @ self._projections for name in ("w1", "skip")}
        weights = {name: weight.cpu().numpy() for name, weight in named.items()}
        return {
            node: _as_stored(node, {name: weight[index] for name, weight in weights.items()})
            for index, node in enumerate(self._nodes)
        }

    def _outputs_and_skip(self, flat: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The two terms of the networks, each `(members, nodes, its outputs, size)`."""
        weights = self._adam.named(flat)
        x = self._features[rows].permute(0, 2, 3, 1)
        weights["w1"] = weights["w1"] * self._is_visible
        outputs = outputs_without_skip(weights, x)
        return outputs, shared_product(weights["skip"] * self._is_visible, x)


def _initial_networks(
    nodes: Sequence[Node], input_count: int, sizes: Sizes, n: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """Weights, `(nodes, ...)`, under which each node is independent of its inputs."""
    if nodes[0].unordered:
        output_count = max(node.class_count for node in nodes)
        skip_count = output_count
    else:
        output_count = OUTPUTS_PER_COMPONENT * sizes.components
        skip_count = 1
    biases = torch.tensor(np.array([marginal_outputs(node, output_count) for node in nodes]))
    width = sizes.width or (_SMALL_WIDTH if n < _SMALL_TABLE else _WIDTH)
    return initial_weights(biases, input_count, width, skip_count, generator)


def _as_stored(node: Node, network: Network) -> Network:
    """Drop the weights of inputs that the node cannot see, and give the skip every output."""
    skip = network["skip"][:, : node.input_count]
    if not node.unordered:
        is_location = np.zeros_like(network["b3"])
        is_location[location_outputs(len(is_location))] = 1
        skip = is_location * skip
    return network | {"w1": network["w1"][:, : node.input_count], "skip": skip}
