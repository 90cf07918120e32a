"""Folds for cross-fitting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from simstudy.interfaces import Array, Batch, FitStatus, Learner, Prediction, Problem, Streams


def assign_folds(batch: Batch, count: int, streams: Streams, strata: Array | None) -> Array:
    """Each row's fold. Strata are dealt out evenly. Copies of a row, and clusters, stay whole."""
    cluster = batch.schema.roles.get("cluster")
    groups = batch[cluster] if batch.origins is None and cluster else batch.origins
    folds = np.empty(batch.shape, dtype=np.intp)
    for row, rng in enumerate(streams.generators()):
        stratum = np.zeros(batch.n) if strata is None else strata[row]
        member: Array = slice(None)
        if groups is not None:
            _, member, sizes = np.unique(groups[row], return_inverse=True, return_counts=True)
            stratum = np.round(np.bincount(member, stratum) / sizes)
        order = np.argsort(2 * stratum + rng.random(len(stratum)))
        dealt = np.empty(len(order), dtype=np.intp)
        dealt[order] = np.arange(len(order)) % count
        folds[row] = dealt[member]
    return folds


def cross_fit(learner: Learner, problem: Problem, folds: Array, count: int) -> Prediction:
    """Predict each row from a fit to the other folds."""
    status, held = FitStatus(), [folds == fold for fold in range(count)]
    values = [np.empty(folds.shape) for _ in problem.settings]
    influences: list[Callable[[Sequence[Array]], Array]] = []
    for fold, is_held in enumerate(held):
        train = (1.0 if problem.train is None else problem.train) * ~is_held
        streams = problem.streams.child(fold)
        part = learner.predict(attrs.evolve(problem, train=train, streams=streams, wanted=is_held))
        status.include(part.status)
        influences += filter(None, [part.influence])
        for whole, piece in zip(values, part.values):
            np.copyto(whole, piece, where=is_held)

    def influence(slopes: Sequence[Array]) -> Array:
        return sum(
            each([None if slope is None else slope * is_held for slope in slopes])
            for each, is_held in zip(influences, held)
        )

    return Prediction(values, status, influence if influences else None)
