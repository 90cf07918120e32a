"""Scores, which judge one fit's `extra` output against what it could not see."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

import simstudy
from simstudy.interfaces import Count, FloatArray, Hidden


def _entry(extra: object, name: str) -> object:
    """`extra[name]`, or None. An `extra` that is no mapping is taken for the entry itself."""
    return extra.get(name) if isinstance(extra, Mapping) else extra


def _per_row(values: object, rows: int, description: str) -> FloatArray:
    """A user's values as `(rows,)`, or as `(1,)` where one serves every row."""
    array = np.ravel(np.asarray(values, dtype=float))
    if len(array) not in (1, rows):
        raise ValueError(f"there are {len(array)} {description} for {rows} rows")
    return array


@simstudy.score
def pehe(extra: object, hidden: Hidden) -> float | None:
    """The root mean squared error of `extra["effects"]` against the conditional effects.

    This is the precision in estimating heterogeneous effects. The truth for a row is
    E(Y | A = 1, W) - E(Y | A = 0, W), so it needs a generator that knows those means.
    """
    effects = _entry(extra, "effects")
    if effects is None or callable(effects) or "mean0" not in hidden:
        return None
    true_effects = hidden["mean1"] - hidden["mean0"]
    errors = _per_row(effects, len(true_effects), "effects") - true_effects
    return float(np.sqrt(np.mean(errors**2)))


@simstudy.score
def prediction_error(extra: object, hidden: Hidden, *, test_size: Count = 1000) -> float | None:
    """The mean squared error of `extra["predict"](data)` on a fresh sample.

    Args:
        test_size: The number of rows in that sample, which is the same for every estimator.
    """
    predict = _entry(extra, "predict")
    if not callable(predict):
        return None
    test = hidden.fresh(test_size)
    errors = _per_row(predict(test), len(test), "predictions") - test.outcome
    return float(np.mean(errors**2))
