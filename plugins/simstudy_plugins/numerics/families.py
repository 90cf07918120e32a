"""The families of generalised linear models, each with its canonical link."""

from __future__ import annotations

from typing import Literal

import numpy as np

from simstudy.interfaces import FloatArray

Family = Literal["linear", "logistic", "poisson"]

#: The bound on a linear predictor, which keeps its exponential, and the logarithm of that, finite.
_LARGEST_PREDICTOR = 100


def inverse_link(family: Family, linear: FloatArray) -> FloatArray:
    """The mean at a linear predictor of any shape: itself, its expit or its exponential.

    For the last two, `linear` is first clipped to [-100, 100], in place.
    """
    if family == "linear":
        return linear
    linear.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR, out=linear)
    if family == "poisson":
        return np.exp(linear)
    # 1 / (1 + exp(-linear)), in one array: this is the solver's innermost loop.
    mean = np.negative(linear)
    np.exp(mean, out=mean)
    mean += 1
    return np.divide(1, mean, out=mean)


def variance_function(family: Family, mean: FloatArray) -> FloatArray:
    """V(mean), of the same shape. It is also the mean's derivative in the linear predictor."""
    if family == "linear":
        return np.broadcast_to(1.0, mean.shape)
    if family == "poisson":
        return mean
    variance = 1 - mean
    variance *= mean
    return variance
