"""Training the covariates' variational autoencoder.

A standard normal code is decoded to each node's distribution, which has the same likelihood as
in `autoregressive`, with one normal component. Tries train as one stack, and the best step of the
best try is kept, by the evidence bound on rows that the training never sees.

The constants are empirical: after changing one, run `tests/benchmarks/bench_realism.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from simstudy.interfaces import Batch
from simstudy_plugins.generators.learned.distributions import (
    OUTPUTS_PER_COMPONENT,
    marginal_outputs,
)
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.likelihood import Likelihood
from simstudy_plugins.generators.learned.marginal import LOG_SD_LIMITS
from simstudy_plugins.generators.learned.network import (
    WEIGHT_NAMES,
    Float32Array,
    Network,
    forward,
)
from simstudy_plugins.generators.learned.optimiser import Adam, Weights, cosine_decay
from simstudy_plugins.generators.learned.options import Device, Progress, Sizes
from simstudy_plugins.generators.learned.stack import initial_weights, outputs_without_skip

_WIDTH = 32
_BATCH_ROWS = 128
#: The skips alone are a factor analysis. They learn first, and the hidden layers refine them.
_RATE, _SKIP_RATE = 0.005, 0.03
#: A decoder that ignored its code at first would give the encoder no gradient.
_INITIAL_SKIP_SD = 0.1
#: The default steps are `scale * sqrt(n)`.
_STEPS_SCALE, _MOST_STEPS = 12, 1500
#: Codes for each row in the bound. More make it tighter, which matters most in choosing a try.
_TRAINING_DRAWS, _VALIDATION_DRAWS = 4, 8
#: A fifth of the rows are for validation, up to this many.
_MOST_VALIDATION_ROWS = 1000
#: Training ends when the best bound has not improved for `_PATIENCE` steps.
_STEPS_PER_VALIDATION, _PATIENCE = 20, 150
#: Limits on the log SD of a row's code, which keep the importance weights finite.
_CODE_LOG_SD_LIMITS = (-6, 2)
#: A node is continuous if no value has this fraction of its rows.
_HEAP_FRACTION = 0.1
#: Antithetic pairs of codes, over which a decoded score's mean and variance are taken.
_CALIBRATION_PAIRS = 10_000

#: The weights of a network that differ between nodes. The hidden layers are shared.
_OUTPUT_WEIGHTS = ("w3", "b3", "skip")
#: The outputs of a single component.
_LOCATION, _LOG_SD = 1, 2


def train_autoencoder(
    layout: Layout,
    nodes: Sequence[Node],
    table: Batch,
    progress: Progress,
    *,
    sizes: Sizes,
    latent: int,
    tries: int,
    device: Device,
    seed: int,
) -> dict[Node, Network]:
    """Each covariate node's network, whose inputs are the `latent` dimensions of the code."""
    generator = torch.Generator().manual_seed(seed)
    model = _Autoencoder(layout, nodes, table, latent, device)
    initial = model.initial_weights(sizes.width or _WIDTH, tries, generator)
    adam = Adam(initial, stack_axes=1, device=device)
    steps = sizes.steps or round(min(_MOST_STEPS, _STEPS_SCALE * math.sqrt(table.n)))
    best = adam.named(_best_weights(model, adam, steps, generator, progress))

    networks = model.split_decoder({name: best[name].cpu().numpy() for name in WEIGHT_NAMES})
    codes = torch.randn(1, latent, _CALIBRATION_PAIRS, generator=generator).numpy()
    codes = np.concatenate([codes, -codes], axis=2)
    for node, network in networks.items():
        if _is_continuous(node):
            _standardise_score(network, codes)
    return networks


def _best_weights(
    model: _Autoencoder, adam: Adam, steps: int, generator: torch.Generator, progress: Progress
) -> Tensor:
    """Train every try, and return the flat weights with the least validation loss."""
    device = adam.flat.device
    order = torch.randperm(model.n, generator=generator).to(device)
    validation_rows, training_rows = order.tensor_split([min(model.n // 5, _MOST_VALIDATION_ROWS)])
    validation_noise = model.noise(_VALIDATION_DRAWS, len(validation_rows), generator)
    rates = adam.per_element({"skip": _SKIP_RATE, "encoder.skip": _SKIP_RATE}, default=_RATE)

    best = adam.flat.detach()[0]
    least_loss = math.inf
    best_step = 0
    for step in range(steps + 1):
        if step % _STEPS_PER_VALIDATION == 0 or step == steps:
            flat = adam.flat.detach()
            losses = model.loss(adam.named(flat), validation_rows, validation_noise)
            losses = losses.nan_to_num(math.inf)
            if losses.min() < least_loss:
                best = flat[losses.argmin()].clone()
                least_loss = float(losses.min())
                best_step = step
            progress(step / steps)
            if step == steps or step - best_step > _PATIENCE:
                break
        picks = torch.randint(len(training_rows), (_BATCH_ROWS,), generator=generator)
        noise = model.noise(_TRAINING_DRAWS, _BATCH_ROWS, generator)
        losses = model.loss(adam.named(adam.flat), training_rows[picks.to(device)], noise)
        adam.step(losses.sum(), rates * cosine_decay(step, steps))
    return best


@attrs.frozen
class _Group:
    """Nodes of one kind, which each take `outputs_per_node` of the decoder's outputs, in turn."""

    nodes: list[Node]
    likelihood: Likelihood
    outputs_per_node: int


class _Autoencoder:
    """The model and its data. Weights are `(tries, ...)`, and the encoder's start `encoder.`."""

    def __init__(
        self, layout: Layout, nodes: Sequence[Node], table: Batch, latent: int, device: Device
    ) -> None:
        self.n = table.n
        self._latent = latent
        self._groups = []
        for unordered in (False, True):
            alike = [node for node in nodes if node.unordered == unordered]
            if alike:
                likelihood = Likelihood.of(alike, layout, table, device)
                self._groups.append(_Group(alike, likelihood, max(map(_output_count, alike))))
        covariate_inputs = layout.input_rows[nodes[-1].column].stop
        inputs = layout.encode(table.columns, table.shape)[0, :covariate_inputs]
        self._inputs = torch.tensor(inputs, device=device)

    def initial_weights(
        self, width: int, tries: int, generator: torch.Generator
    ) -> dict[str, Tensor]:
        """A decoder near each node's marginal, and an encoder that gives the prior."""
        outputs = [
            marginal_outputs(node, group.outputs_per_node)
            for group in self._groups
            for node in group.nodes
        ]
        biases = torch.tensor(np.concatenate(outputs)).expand(tries, -1)
        decoder = initial_weights(biases, self._latent, width, biases.shape[1], generator)
        decoder["skip"] = _INITIAL_SKIP_SD * torch.randn(decoder["skip"].shape, generator=generator)

        prior = torch.zeros(tries, 2 * self._latent)
        encoder = initial_weights(prior, len(self._inputs), width, prior.shape[1], generator)
        return decoder | {f"encoder.{name}": weight for name, weight in encoder.items()}

    def noise(self, draws: int, size: int, generator: torch.Generator) -> Tensor:
        """Standard normal noise for the codes of `size` rows: `(latent, draws, size)`."""
        return torch.randn(self._latent, draws, size, generator=generator).to(self._inputs.device)

    def loss(self, weights: Weights, rows: Tensor, noise: Tensor) -> Tensor:
        """Minus each try's importance-weighted evidence bound, up to a constant: `(tries,)`.

        That is the mean over rows x of -log sum_k p(x | z_k) p(z_k) / q(z_k | x), for codes z_k
        drawn from the encoder q (Burda, Grosse and Salakhutdinov, 2016).
        """
        encoder = {name: weights[f"encoder.{name}"] for name in WEIGHT_NAMES}
        mean, log_sd = _outputs(encoder, self._inputs[:, rows])[:, :, None].chunk(2, 1)
        log_sd = log_sd.clamp(*_CODE_LOG_SD_LIMITS)
        code = mean + log_sd.exp() * noise
        log_weight = (0.5 * (noise**2 - code**2) + log_sd).sum(1)  # log p(z) - log q(z | x)

        outputs = _outputs(weights, code.flatten(2))
        row_of_draw = rows.repeat(noise.shape[1])[None]
        group_sizes = [len(group.nodes) * group.outputs_per_node for group in self._groups]
        for group, group_outputs in zip(self._groups, torch.split(outputs, group_sizes, 1)):
            by_node = torch.unflatten(group_outputs, 1, (-1, group.outputs_per_node))
            losses = group.likelihood.losses(by_node, row_of_draw)
            log_weight = log_weight - losses.sum(1).view_as(log_weight)
        return -log_weight.logsumexp(1).mean(1)

    def split_decoder(self, decoder: Network) -> dict[Node, Network]:
        """A network for each node: the decoder's hidden layers, and that node's outputs."""
        networks = {}
        start = 0
        for group in self._groups:
            for node in group.nodes:
                outputs = slice(start, start + group.outputs_per_node)
                networks[node] = decoder | {
                    name: decoder[name][outputs] for name in _OUTPUT_WEIGHTS
                }
                start = outputs.stop
        return networks


def _outputs(weights: Weights, inputs: Tensor) -> Tensor:
    return outputs_without_skip(weights, inputs) + weights["skip"] @ inputs


def _output_count(node: Node) -> int:
    return node.class_count if node.unordered else OUTPUTS_PER_COMPONENT


def _is_continuous(node: Node) -> bool:
    counts = node.marginal.counts
    return not node.unordered and bool(counts.max() < _HEAP_FRACTION * counts.sum())


def _standardise_score(network: Network, codes: Float32Array) -> None:
    """Change a network so that its score has the mean 0 and variance 1 that it has in the table.

    `codes` are draws from the prior, `(1, latent, draws)`.
    """
    outputs = forward(network, codes)
    location = outputs[_LOCATION]
    variance = np.exp(2 * outputs[_LOG_SD].clip(*LOG_SD_LIMITS))
    scale = 1 / np.sqrt(location.var() + variance.mean())
    network["b3"][_LOCATION] -= location.mean()
    for name in _OUTPUT_WEIGHTS:
        network[name][_LOCATION] *= scale
    network["b3"][_LOG_SD] += np.log(scale)
