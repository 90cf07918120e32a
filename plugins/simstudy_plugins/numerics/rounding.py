"""Telling rounding noise from a result, so that noise over noise is never a test statistic."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Estimates, FloatArray
from simstudy_plugins.numerics.families import Family

#: A fit may lose this fraction of its response's range, and this fraction of its size.
_OF_RANGE, _OF_SIZE = 1e-11, 1e-14


def rounding_error(values: FloatArray) -> FloatArray:
    """A bound on the rounding in a fitted mean: from `(replicates, n)` to `(replicates,)`."""
    low, high = values.min(axis=1), values.max(axis=1)
    size = np.maximum(np.abs(low), np.abs(high))
    # In a sum of equal values the errors all have one sign, so they do not cancel.
    spread = np.where(low == high, size, high - low)
    bound: FloatArray = _OF_RANGE * spread + _OF_SIZE * size
    return bound


def predictor_rounding(family: Family, response: FloatArray) -> FloatArray:
    """The same for a linear predictor, which for a logit or a logarithm has no units."""
    return rounding_error(response if family == "linear" else np.ones((len(response), 1)))


def without_noise(estimates: Estimates, rounding: FloatArray, no_effect: float = 0.0) -> Estimates:
    """Within `rounding`, `(replicates,)`, an error becomes 0 and a value becomes `no_effect`."""
    value = np.where(np.abs(estimates.value - no_effect) < rounding, no_effect, estimates.value)
    se = None if estimates.se is None else np.where(estimates.se < rounding, 0, estimates.se)
    return attrs.evolve(estimates, value=value, se=se)
