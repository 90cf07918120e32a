"""Scores, which judge one fit's `extra` output against what it could not see."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import simstudy
from simstudy.interfaces import Array, Count, Hidden


def _one_each(values: Any, count: int, name: str) -> Array:
    array = np.ravel(np.asarray(values, dtype=float))
    if len(array) not in (1, count):
        raise ValueError(f"there are {len(array)} {name} for {count} rows")
    return array


@simstudy.score
def pehe(extra: Any, hidden: Hidden) -> float | None:
    """The root mean squared error of `extra["effects"]` against the conditional effects."""
    effects = extra.get("effects") if isinstance(extra, Mapping) else extra
    if effects is None or callable(effects) or "mean0" not in hidden:
        return None
    truth = hidden["mean1"] - hidden["mean0"]
    return float(np.sqrt(np.mean((_one_each(effects, len(truth), "effects") - truth) ** 2)))


@simstudy.score
def prediction_error(extra: Any, hidden: Hidden, *, test_size: Count = 1000) -> float | None:
    """The mean squared error of `extra["predict"](data)` on a fresh sample."""
    predict = extra.get("predict") if isinstance(extra, Mapping) else extra
    if not callable(predict):
        return None
    test = hidden.fresh(test_size)
    return float(np.mean((_one_each(predict(test), len(test), "predictions") - test.outcome) ** 2))
