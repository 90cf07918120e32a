"""Standard errors from influence functions, for independent rows or for clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import Batch, FloatArray
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.clusters import Clusters, clusters_of, satterthwaite_df
from simstudy_plugins.numerics.terms import design_of

#: The end of a refusal by an estimator whose errors do not allow for clusters.
CLUSTER_ADVICE = 'add "clusters: ignore" to use it as if rows were independent'

#: A cluster whose residuals keep under this fraction of its variance has been fitted exactly.
_EXACT_FIT = 1e-9


class StandardError(NamedTuple):
    """Standard errors, `(replicates,)`, and their degrees of freedom where those are few."""

    se: FloatArray
    df: FloatArray | None = None


class WorkingModel(NamedTuple):
    """A weighted least-squares estimate that resembles an estimator, or one arm's part of it.

    It is never computed. It only tells how much of each cluster's variation a fit absorbs.

    Attributes:
        design: X.
        weights: W, `(replicates, n)`, where 0 leaves a row out.
        contrast: c, `(replicates, p)`. The estimate is c'(X'WX)^-1 X'W y.
    """

    design: AnyDesign
    weights: FloatArray
    contrast: FloatArray


def standard_error(
    batch: Batch, influence: FloatArray, ddof: int = 0, models: Sequence[WorkingModel] = ()
) -> StandardError:
    """The error of an estimate that is the truth plus the mean of `influence`, `(replicates, n)`.

        se^2 = sum(influence^2) / (n (n - ddof))

    With clusters, the squares are those of the clusters' totals, on Satterthwaite's df:

        se^2 = sum(total^2 / (1 - leverage)) / n^2

    The leverages and the df are those of the sum of `models`, which have no row in common. The
    default is the mean of all rows, for which this error is CR2.

    In a padded block, the mean is still over all n columns, and `influence` is 0 in the padding.
    """
    n = batch.n
    if "cluster" not in batch.schema.roles:
        correction = batch.sizes / np.maximum(batch.sizes - ddof, 1)
        return StandardError(np.sqrt(np.vecdot(influence, influence) * correction) / n)
    if not models:
        models = [
            WorkingModel(design_of([], batch), np.ones(batch.shape), np.ones((len(batch), 1)))
        ]
    clusters = clusters_of(batch)
    inflation, df = _leverage_correction(clusters, models)
    se = np.sqrt(np.vecdot(inflation, clusters.totals(influence) ** 2)) / n
    return StandardError(se, df)


def cr1_error(batch: Batch, influence: FloatArray) -> StandardError:
    """The plain error for G clusters, G / (G - 1) sum(total^2) / n^2, on G - 1 df."""
    clusters = clusters_of(batch)
    totals, count = clusters.totals(influence), clusters.counts
    df = count.astype(np.float64) - 1
    return StandardError(np.sqrt(np.vecdot(totals, totals) * count / df) / batch.n, df)


def _leverage_correction(
    clusters: Clusters, models: Sequence[WorkingModel]
) -> tuple[FloatArray, FloatArray]:
    """1 / (1 - leverage) for each cluster, `(replicates, G)`, and the df, `(replicates,)`.

    The estimate is u'y. A cluster's leverage is the fraction by which u'e, on its rows, varies
    less than u'y does, where the rows are independent and e are the residuals.
    """
    diagonals, lefts, rights = zip(*(_covariance_of_totals(clusters, model) for model in models))
    diagonal = np.sum(diagonals, axis=0)
    left, right = np.concatenate(lefts, axis=-1), np.concatenate(rights, axis=-1)
    remaining = diagonal - np.vecdot(left, right)
    is_fitted_exactly = ~(remaining > _EXACT_FIT * diagonal.max(axis=1, keepdims=True))
    inflation = np.where(is_fitted_exactly, 1, diagonal / remaining)
    root = np.sqrt(inflation)[:, :, None]
    return inflation, satterthwaite_df(inflation * diagonal, root * left, root * right)


def _covariance_of_totals(
    clusters: Clusters, model: WorkingModel
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """That of the clusters' u'e, as diag(diagonal) - left right', for rows of variance 1.

    A cluster's u'e is its own u'y, less a'X'W y over all rows, where a = (X'WX)^-1 X'u.
    """
    design, weights, contrast = model
    weights = np.nan_to_num(weights, posinf=0)  # A failed fit must not stop the whole block.
    inverse = design.inverse_under(weights)[0]
    u = weights * design.linear_predictor(design.inverse_times(inverse, contrast))
    a = design.inverse_times(inverse, design.cluster_products(u, clusters))
    shared = design.cluster_products(weights * u, clusters)
    left = np.concatenate([a, shared], axis=-1)
    right = np.concatenate(
        [shared - design.gram_times(design.weighted_gram(weights**2), a), a], axis=-1
    )
    return clusters.totals(u**2), left.swapaxes(0, 1), right.swapaxes(0, 1)


def mean_weights(batch: Batch) -> FloatArray | None:
    """Weights with mean 1, `(replicates, n)`: a row's copies in a resample, and 0 for padding.

    `row_mean(weights * x)` is then the mean of x. They are None if every row weighs the same.
    """
    if batch.present is None:
        return batch.weights
    return batch.present / row_mean(batch.present)


def row_mean(values: FloatArray) -> FloatArray:
    """Each replicate's mean over its rows: from `(replicates, n)` to `(replicates, 1)`."""
    totals: FloatArray = values.sum(axis=1, keepdims=True)
    return totals / float(values.shape[1])


def mean_product(first: FloatArray, second: FloatArray) -> FloatArray:
    """`row_mean(first * second)`, without making the product."""
    totals: FloatArray = np.vecdot(first, second)
    return totals[:, None] / float(first.shape[1])
