"""Training many tries of the published model as stacks, and keeping the best."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from simstudy.interfaces import Batch, Column, Fitted, FloatArray, InputError, Schema, Streams
from simstudy_plugins.generators.learned.jobs import require_device, run_in_parallel
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.generators.learned.optimiser import Adam
from simstudy_plugins.generators.learned.options import Device, Progress
from simstudy_plugins.generators.learned.stored_schema import schema_to_facts
from simstudy_plugins.generators.published.columns import Columns
from simstudy_plugins.generators.published.model import Model
from simstudy_plugins.generators.published.sampler import PublishedSampler
from simstudy_plugins.generators.published.settings import PublishedSettings

#: The paper's epochs for its table that it left as it was, and for the one mapped to [0, 1].
_UNSCALED_EPOCHS, _SCALED_EPOCHS = 10, 40
#: Adam's usual value.
_BETA2 = 0.999
#: The correlation in the loss needs two rows.
_LEAST_BATCH_ROWS = 2
#: The codes in one step of a stack, over all its tries. On a CPU, about what stays in cache.
_STACK_CODES = {"cpu": 40_000, "cuda": 4_000_000}
#: The rows drawn to score a try. Their own noise in a KS distance is then about 0.01.
_SCORED_ROWS = 4000


class _StackResult(NamedTuple):
    """The score of each try in a stack, which is infinite if it diverged, and the best's arrays."""

    scores: list[float]
    best_arrays: dict[str, Float32Array]


def train(
    table: Batch,
    validation: Batch | None,
    streams: Streams,
    progress: Progress,
    *,
    settings: PublishedSettings,
    tries: int,
    device: Device,
) -> Fitted:
    """The try that is nearest to the `validation` rows, or to `table` where there are none."""
    require_device(device)
    columns = Columns.of(table, settings.scale)
    default_epochs = _SCALED_EPOCHS if columns.bounded else _UNSCALED_EPOCHS
    trainer = _Trainer(
        model=Model(settings, columns),
        rows=torch.tensor(columns.matrix(table), dtype=torch.float32, device=device),
        epochs=settings.epochs or default_epochs,
        batch_rows=max(_LEAST_BATCH_ROWS, round(settings.batch_share * table.n)),
    )
    facts = _sampler_facts(table.schema, columns)
    reference = table if validation is None else validation

    def run_stack(stack_tries: int, seed: int, stack_progress: Progress) -> _StackResult:
        candidates = trainer.train_stack(stack_tries, seed, stack_progress)
        scores = [_score(Fitted(arrays, facts), reference, streams) for arrays in candidates]
        return _StackResult(scores, candidates[int(np.argmin(scores))])

    tries_per_stack = max(1, _STACK_CODES[device] // (trainer.batch_rows * settings.draws))
    jobs = [
        partial(run_stack, min(tries_per_stack, tries - first), streams.child(first).seed())
        for first in range(0, tries, tries_per_stack)
    ]
    stacks = run_in_parallel(jobs, progress)
    scores = [score for stack in stacks for score in stack.scores]
    if min(scores) == math.inf:
        raise InputError(f'all {tries} tries diverged; try "scale: unit", or a lower learning_rate')

    arrays = min(stacks, key=lambda stack: min(stack.scores)).best_arrays
    scored_on = f"{reference.n} {'training' if validation is None else 'validation'} rows"
    return Fitted(arrays, facts | _training_facts(trainer, arrays, scores, scored_on))


@attrs.frozen
class _Trainer:
    """Adam on minibatches of `rows`, which are W, V, A and Y as `(columns, n)`."""

    model: Model
    rows: Tensor
    epochs: int
    batch_rows: int

    def train_stack(
        self, tries: int, seed: int, progress: Progress
    ) -> list[dict[str, Float32Array]]:
        """Each try's arrays. They see the same batches and noise, from other initial weights."""
        settings = self.model.settings
        generator = torch.Generator().manual_seed(seed)
        initial = self.model.initial_weights(tries, generator)
        device = self.rows.device
        adam = Adam(initial, stack_axes=1, device=device, beta2=_BETA2, epsilon=settings.epsilon)
        for epoch in range(self.epochs):
            order = torch.randperm(self.rows.shape[1], generator=generator).to(device)
            for start in range(0, len(order) - self.batch_rows + 1, self.batch_rows):
                minibatch = self.rows[:, order[start : start + self.batch_rows]]
                normal, uniform = self._noise(generator)
                losses = self.model.loss(adam.named(adam.flat), minibatch, normal, uniform)
                adam.step(losses.sum(), settings.learning_rate)
            progress((epoch + 1) / self.epochs)

        tensors = adam.named(adam.flat.detach())
        mean, log_variance = self.model.encode(tensors, self.rows)
        tensors |= {"code.mean": mean, "code.sd": (log_variance / 2).exp()}
        return [
            {name: tensor[index].cpu().numpy() for name, tensor in tensors.items()}
            for index in range(tries)
        ]

    def _noise(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The normal and the uniform noise that `Model.loss` takes for one minibatch."""
        settings = self.model.settings
        discrete_count = len(self.model.columns.categorical) + 1
        normal = torch.randn(settings.latent, settings.draws, self.batch_rows, generator=generator)
        uniform = torch.rand(discrete_count, settings.draws * self.batch_rows, generator=generator)
        return normal.to(self.rows.device), uniform.to(self.rows.device)


def _sampler_facts(schema: Schema, columns: Columns) -> dict[str, Any]:
    """The facts that `PublishedSampler` reads."""
    # The decoder gives real numbers, even for a column of whole ones.
    decoded_columns = dict(schema.columns)
    for name in columns.continuous:
        decoded_columns[name] = Column("real")
    if not columns.binary_outcome:
        decoded_columns[columns.outcome] = Column("real")
    facts = schema_to_facts(attrs.evolve(schema, columns=decoded_columns))
    return facts | {"model": "published", "layout": attrs.asdict(columns), "notes": []}


def _training_facts(
    trainer: _Trainer, arrays: dict[str, Float32Array], scores: list[float], scored_on: str
) -> dict[str, Any]:
    """What a reader is told of the training. JSON has None for a diverged try's score."""
    parameters = sum(array.size for name, array in arrays.items() if not name.startswith("code."))
    diverged = scores.count(math.inf)
    scale = "unit" if trainer.model.columns.bounded else "none"
    return {
        "parameters": parameters,
        "diverged": diverged,
        "scores": [score if score < math.inf else None for score in scores],
        "notes": [
            f"published model, {parameters} parameters, {trainer.epochs} epochs, scale: {scale}",
            f"best of {len(scores)} tries ({diverged} diverged), "
            f"with worst-column KS {min(scores):.3f} on {scored_on}",
        ],
    }


def _score(fitted: Fitted, reference: Batch, streams: Streams) -> float:
    """The worst column's KS distance from a try's draws to these rows; infinite if it diverged."""
    if not all(np.isfinite(array).all() for array in fitted.arrays.values()):
        return math.inf
    with np.errstate(all="ignore"):
        synthetic = PublishedSampler(fitted).draw(_SCORED_ROWS, streams.child("score"))[0]
    if not all(np.isfinite(column).all() for column in synthetic.columns.values()):
        return math.inf
    return max(ks_distance(synthetic[name][0], reference[name][0]) for name in reference.columns)


def ks_distance(x: FloatArray, y: FloatArray) -> float:
    """The two-sample Kolmogorov-Smirnov statistic, sup |F_x - F_y|.

    SciPy's `ks_2samp` always works out a p-value too, and takes four times as long.
    """
    x, y = np.sort(x), np.sort(y)
    pooled = np.concatenate([x, y])
    cdf_x = np.searchsorted(x, pooled, side="right") / len(x)
    cdf_y = np.searchsorted(y, pooled, side="right") / len(y)
    return float(np.abs(cdf_x - cdf_y).max())
