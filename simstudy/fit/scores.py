"""Scoring each fit's `extra` output against what the estimator could not see."""

from __future__ import annotations

from functools import partial

import numpy as np

from simstudy.data import Batch, BoolArray, Dataset, Estimates, FloatArray
from simstudy.interfaces import Hidden, Sampler
from simstudy.plan.scenario import Settings


def score_columns(
    settings: Settings, sampler: Sampler, estimates: Estimates, batch: Batch
) -> dict[str, FloatArray]:
    """Each score, `(replicates,)`, with NaN where it does not apply. One that raises warns."""

    def fresh(position: int, n: int) -> Dataset:
        streams = batch.streams.take([position])
        drawn = sampler.draw(n, streams, "fresh")[0]
        return Dataset.view(drawn.full or drawn, 0, streams.child("fresh"), settings.confidence)

    columns = {label: np.full(len(batch), np.nan) for label in settings.scores}
    for position in range(len(batch)):
        has_row = estimates.given is None or estimates.given[position]
        if not has_row or position in estimates.status.failures or estimates.extra is None:
            continue
        if (extra := estimates.extra(position)) is None:
            continue
        rows: BoolArray | slice = slice(batch.sizes[position])
        if estimates.rows_used is not None:
            rows = estimates.rows_used[position]
        hidden = Hidden(batch, position, partial(fresh, position), rows)
        for label, score in settings.scores.items():
            try:
                value = score.compute(extra, hidden)
            except Exception as error:
                estimates.status.warnings[position] = f'score "{label}" failed: {error!r}'
            else:
                columns[label][position] = np.nan if value is None else value
    return columns
