"""The weighted bootstrap of an estimator that cannot be fitted anew to resamples."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from simstudy.data import Batch, FloatArray
from simstudy.data.padding import unpadded
from simstudy.data.resample import cluster_weights, count_copies
from simstudy.interfaces import Estimator, Request
from simstudy.streams import Streams


def resampled_linear_forms(
    estimator: Estimator, data: Batch, request: Request, blocks: Iterable[Streams]
) -> dict[str, FloatArray]:
    """By estimand, the mean of one data set's terms in each resample of its rows or clusters.

    `blocks` have a stream for each resample, and each result is `(resamples,)`.
    """
    ((_, data),) = unpadded(data)
    forms = estimator.linear_form(data, request)
    terms = np.concatenate(list(forms.values()))
    means = [terms @ _copies(data, streams).T / data.n for streams in blocks]
    return dict(zip(forms, np.concatenate(means, axis=1)))


def _copies(data: Batch, streams: Streams) -> FloatArray:
    """How often each row is in each resample, with a mean of 1: `(resamples, n)`."""
    if "cluster" in data.schema.roles:
        return cluster_weights(data, streams)
    rows = [rng.integers(data.n, size=data.n) for rng in streams.generators()]
    return count_copies(np.array(rows))
