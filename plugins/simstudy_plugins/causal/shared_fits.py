"""The nuisance regressions that a block keeps, each under a key that says all about it."""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    BoolArray,
    FitStatus,
    FloatArray,
    IntArray,
    Learner,
    Prediction,
    Problem,
    cached_on_batch,
)
from simstudy_plugins.causal.arms import arm_count, has_arms
from simstudy_plugins.causal.target import in_arm, row_weights
from simstudy_plugins.numerics.folds import assign_folds, checked_prediction, cross_fit


@attrs.frozen
class Regression:
    """All that a nuisance fit depends on, besides the data. `arm` confines it to one arm's rows."""

    title: str
    learner: Learner
    features: tuple[str, ...]
    response: str
    arm: int | None
    folds: int
    repeat: int
    lenient: bool
    by_cluster: bool


@cached_on_batch
def predict(batch: Batch, regression: Regression) -> Prediction:
    """The learner's answer, cross-fitted if there are folds."""
    learner, folds, repeat = regression.learner, regression.folds, regression.repeat
    treatment = batch.schema.role("treatment")
    problem = Problem(
        batch,
        regression.features,
        regression.response,
        batch.streams.child(
            regression.title, regression.features, folds, repeat, type(learner).__name__
        ),
        row_weights(batch, by_cluster=True) if regression.by_cluster else batch.weights,
        lenient=regression.lenient,
    )
    if regression.arm is not None:
        rows = in_arm(batch, regression.arm)
        train = rows if problem.train is None else problem.train * rows
        problem = attrs.evolve(problem, train=train, within={treatment: regression.arm})
    elif treatment in regression.features:
        settings = tuple({treatment: arm} for arm in range(arm_count(batch.schema)))
        problem = attrs.evolve(problem, settings=settings)
    if folds > 1:
        return cross_fit(learner, problem, folds_by_arm(batch, folds, repeat), folds)
    return checked_prediction(learner, problem)


@cached_on_batch
def folds_by_arm(batch: Batch, count: int, repeat: int) -> IntArray:
    """Each row's fold, from 0, with each arm spread evenly over them, `(replicates, n)`."""
    strata = batch.treatment if has_arms(batch.schema) else None
    return assign_folds(batch, count, batch.streams.child("folds", count, repeat), strata)


class Propensities(NamedTuple):
    """A fitted propensity. Arrays are `(replicates, n)`, or `(arms, replicates, n)` for several.

    Attributes:
        clipped: g, which is NaN where the fit failed.
        unclipped: g as the learner gave it.
        is_unmoved: Whether the two are equal. None if there is no bound to clip at.
        clipped_share: The share of the rows in which they are not, `(replicates,)`.
    """

    clipped: FloatArray
    unclipped: FloatArray
    is_unmoved: BoolArray | None
    clipped_share: FloatArray


@cached_on_batch
def fit_propensities(batch: Batch, regression: Regression, clip: float) -> Propensities:
    """The regression's propensities, kept between `clip` and 1 - `clip`."""
    fit = predict(batch, regression)
    unclipped = np.stack(fit.values) if batch.schema.arms else fit.values[0]
    g = unless_failed(unclipped, fit.status, batch)
    if not clip:
        return Propensities(g, unclipped, None, np.zeros(len(batch)))

    g = g.clip(clip, 1 - clip)
    is_unmoved = g == unclipped
    is_moved = ~is_unmoved.all(axis=0) if batch.schema.arms else ~is_unmoved
    if batch.present is not None:
        is_moved &= batch.present > 0
    moved: IntArray = is_moved.sum(axis=1, dtype=np.int32)
    return Propensities(g, unclipped, is_unmoved, moved / batch.sizes)


def unless_failed(means: FloatArray, status: FitStatus, batch: Batch) -> FloatArray:
    """NaN keeps a failed fit from passing for a sound one, should `status` go unread."""
    if status.failures:
        means = np.broadcast_to(means, (*means.shape[:-2], len(batch), batch.n)).copy()
        means[..., list(status.failures), :] = np.nan
    means.flags.writeable = False  # Other estimators read it too.
    return means
