"""Training many tries as stacks, and keeping the best."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import attrs
import numpy as np
import torch

from simstudy.interfaces import Array, Batch, Column, Fitted, InputError, Streams
from simstudy_plugins.criteria.marginals import largest_gap
from simstudy_plugins.generators.learned.optimiser import Parameters, check_device, side_by_side
from simstudy_plugins.generators.learned.options import Report, schema_facts
from simstudy_plugins.generators.published.model import Model
from simstudy_plugins.generators.published.sampler import PublishedSampler
from simstudy_plugins.generators.published.settings import Columns, PublishedSettings

#: Draws in one stack. On a CPU, about what stays in cache.
_STACK_DRAWS = {"cpu": 40_000, "cuda": 4_000_000}
_SCORED_ROWS = 4000


def train(
    settings: PublishedSettings,
    device: str,
    table: Batch,
    held: Batch,
    streams: Streams,
    report: Report,
) -> Fitted:
    """Tries are scored by their worst column's Kolmogorov-Smirnov distance to the `held` rows."""
    check_device(device)
    columns = Columns.of(table, settings.scale)
    model, epochs = Model(settings, columns), settings.epochs or (40 if columns.bounded else 10)
    real = {
        k: Column()
        for k in (*columns.continuous, *[columns.outcome] * (not columns.binary_outcome))
    }
    facts = schema_facts(attrs.evolve(table.schema, columns={**table.schema.columns, **real}))
    facts |= {"model": "published", "layout": attrs.asdict(columns), "notes": []}
    rows = torch.tensor(columns.matrix(table), dtype=torch.float32, device=device)
    size = max(2, round(settings.batch_share * table.n))

    def best_of(tries: int, seed: int, progress: Report) -> tuple[list[float], dict[str, Array]]:
        candidates = _train_stack(model, rows, tries, size, epochs, seed, progress)
        scores = [_score(Fitted(arrays, facts), held, streams) for arrays in candidates]
        return scores, candidates[int(np.argmin(scores))]

    step = max(1, _STACK_DRAWS[device] // (size * settings.draws))
    jobs: list[Callable[[Report], tuple[list[float], dict[str, Array]]]] = [
        partial(best_of, min(step, settings.tries - start), streams.child(start).seed())
        for start in range(0, settings.tries, step)
    ]
    stacks = side_by_side(jobs, report)
    scores = [score for found, _ in stacks for score in found]
    diverged, arrays = scores.count(math.inf), min(stacks, key=lambda stack: min(stack[0]))[1]
    if diverged == len(scores):
        raise InputError(
            f'all {diverged} tries diverged; try "scale: unit", or a lower learning_rate'
        )
    count = sum(x.size for name, x in arrays.items() if not name.startswith("code"))
    notes = [
        f"published model, {count} parameters, {epochs} epochs, "
        f"scale: {'unit' if columns.bounded else 'none'}",
        f"best of {len(scores)} tries ({diverged} diverged), "
        f"with worst-column KS {min(scores):.3f} on "
        f"{held.n} {'training' if held is table else 'validation'} rows",
    ]
    found = {
        "parameters": count,
        "diverged": diverged,
        "scores": [x if x < math.inf else None for x in scores],
    }
    return Fitted(arrays, facts | found | {"notes": notes})


def _train_stack(
    model: Model,
    rows: torch.Tensor,
    tries: int,
    size: int,
    epochs: int,
    seed: int,
    progress: Report,
) -> list[dict[str, Array]]:
    """The tries of one stack see the same batches and noise, from different initial weights."""
    settings, device, generator = model.settings, rows.device, torch.Generator().manual_seed(seed)
    parameters = Parameters(model.initial(tries, generator), 1, str(device))
    for epoch in range(epochs):
        order = torch.randperm(rows.shape[1], generator=generator).to(device)
        for start in range(0, len(order) - size + 1, size):
            normal = torch.randn(settings.latent, settings.draws, size, generator=generator)
            uniform = torch.rand(
                len(model.columns.categorical) + 1, settings.draws * size, generator=generator
            )
            batch = rows[:, order[start : start + size]]
            loss = model.loss(parameters.named(), batch, normal.to(device), uniform.to(device))
            parameters.step(loss.sum(), settings.learning_rate, settings.epsilon)
        progress((epoch + 1) / epochs)
    weights = parameters.named(parameters.flat.detach())
    mean, log_variance = model.encode(weights, rows)
    weights |= {"code.mean": mean, "code.sd": (log_variance / 2).exp()}
    return [{name: x[i].cpu().numpy() for name, x in weights.items()} for i in range(tries)]


def _score(fitted: Fitted, held: Batch, streams: Streams) -> float:
    if not all(np.isfinite(values).all() for values in fitted.arrays.values()):
        return math.inf
    with np.errstate(all="ignore"):
        made = PublishedSampler(fitted).draw(_SCORED_ROWS, streams.child("score"))[0]
    if not all(np.isfinite(values).all() for values in made.columns.values()):
        return math.inf
    return max(largest_gap(made[name][0], held[name][0]) for name in held.columns)
