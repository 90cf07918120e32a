"""Folds, and cross-fitting over them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from simstudy.interfaces import (
    AnyArray,
    Batch,
    BoolArray,
    FitStatus,
    FloatArray,
    IntArray,
    Learner,
    Prediction,
    Problem,
    Streams,
)


def assign_folds(batch: Batch, count: int, streams: Streams, strata: FloatArray | None) -> IntArray:
    """Each row's fold, from 0 to `count - 1`, `(replicates, n)`.

    The copies of a resampled row share a fold, and so do the rows of a cluster, since a learner
    that has seen one of them has in part seen the others.

    Args:
        batch: The block whose rows are divided.
        count: The number of folds.
        streams: The source of the division, as in `batch.streams.child("my folds")`.
        strata: Whole numbers, `(replicates, n)`, such as the treatment. Each stratum is spread
            evenly over the folds. None means one stratum.
    """
    shape = batch.shape if batch.weights is None else batch.weights.shape
    strata = np.broadcast_to(0.0 if strata is None else strata, shape)
    groups = _inseparable_groups(batch)
    if groups is not None:
        groups = np.broadcast_to(groups, shape)
    folds = np.zeros(shape, dtype=np.intp)
    for replicate, (rng, rows) in enumerate(zip(streams.generators(), _rows_to_deal(batch))):
        row_strata = strata[replicate][rows]
        if groups is None:
            folds[replicate][rows] = deal(row_strata, count, rng)
            continue
        _, group, sizes = np.unique(
            groups[replicate][rows], return_inverse=True, return_counts=True
        )
        group_strata = np.round(np.bincount(group, row_strata) / sizes)
        folds[replicate][rows] = deal(group_strata, count, rng)[group]
    return folds


def _rows_to_deal(batch: Batch) -> Iterable[IntArray | slice]:
    """Each replicate's rows, without its padding or those that a resample did not draw."""
    if batch.weights is None:
        return map(slice, batch.sizes.tolist())
    return (is_drawn.nonzero()[0] for is_drawn in batch.weights > 0)


def _inseparable_groups(batch: Batch) -> AnyArray | None:
    """An id that rows share if they must share a fold, `(replicates, n)`."""
    if batch.origins is not None:
        return batch.origins
    if "cluster" in batch.schema.roles:
        return batch.role("cluster")
    return None


def deal(strata: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Shuffle the units within strata, and deal them out to the folds in turn, like cards."""
    order = np.argsort(2 * strata + rng.random(len(strata)))
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds


def checked_prediction(learner: Learner, problem: Problem) -> Prediction:
    """A learner's means at each setting, or its chances of each class where there are several.

    Raises `TypeError` if the answer is not of the form that `Learner` asks for.
    """
    if problem.class_count > 2:
        prediction, count = learner.predict_classes(problem), problem.class_count
    else:
        prediction, count = learner.predict(problem), len(problem.settings)
    is_well_formed = (
        isinstance(prediction, Prediction)
        and len(prediction.values) == count
        and all(np.shape(means)[1:] == (problem.batch.n,) for means in prediction.values)
    )
    if not is_well_formed:
        raise TypeError(
            f"{learner.title} must return a Prediction whose values are a list of {count} "
            "array(s) of shape (replicates, n)"
        )
    if learner.parametric and prediction.influence is None and not prediction.status.failures:
        raise TypeError(
            f"{learner.title} is parametric, so its Prediction needs an influence; "
            'give one, or set "parametric = False" and take the error from "resamples:"'
        )
    return prediction


def cross_fit(learner: Learner, problem: Problem, folds: IntArray, count: int) -> Prediction:
    """Predict each row from a fit to the other folds.

    Args:
        learner: What is fitted, `count` times.
        problem: What is predicted. Only the rows of its `train` are learnt from.
        folds: Each row's fold, `(replicates, n)`, as from `assign_folds`. A row whose fold is -1
            gets no prediction.
        count: The number of folds.

    Returns:
        For each of the problem's settings, or each class of a response that has several,
        predictions of shape `(replicates, n)`. A replicate fails if the fit for any fold does.
        It has an `influence` if the learner's fits do, except in a block of resamples, from
        which no error is read.
    """
    weights = np.ones(1) if problem.train is None else problem.train
    has_classes = problem.class_count > 2
    prediction_count = problem.class_count if has_classes else len(problem.settings)
    values = [np.empty(folds.shape) for _ in range(prediction_count)]
    status = FitStatus()
    influences = []
    for fold in range(count):
        is_held_out = folds == fold
        held_out = np.flatnonzero(is_held_out)  # Positions are far quicker than a mask.
        train = np.array(np.broadcast_to(weights, folds.shape), dtype=np.float64, order="C")
        train.ravel()[held_out] = 0
        fold_problem = attrs.evolve(
            problem,
            train=train,
            streams=problem.streams.child(fold),
            wanted=is_held_out,
        )
        prediction = checked_prediction(learner, fold_problem)
        status.include(prediction.status)
        for all_folds, this_fold in zip(values, prediction.values):
            all_folds.ravel()[held_out] = np.broadcast_to(this_fold, folds.shape).take(held_out)
        if prediction.influence is not None and problem.batch.weights is None:
            influences.append((prediction.influence, is_held_out))

    def influence(slopes: Sequence[FloatArray | None]) -> FloatArray:
        """Each fold's fit acts on the sum only through the rows that it predicts."""
        total = np.zeros(folds.shape)
        for fold_influence, is_held_out in influences:
            total += fold_influence(_within(slopes, is_held_out))
        return total

    return Prediction(values, status, influence if influences else None)


def _within(slopes: Sequence[FloatArray | None], rows: BoolArray) -> list[FloatArray | None]:
    return [None if slope is None else slope * rows for slope in slopes]
