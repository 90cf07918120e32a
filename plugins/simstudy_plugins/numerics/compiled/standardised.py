"""Regressions on the standard scale."""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.jit import compiled

#: A term whose standard deviation is this small beside its mean is constant but for rounding.
_CONSTANT = 1e-13


@compiled
def standardised(
    x: FloatArray, y: FloatArray, is_binary: bool
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Standardise the terms `x`, `(n, p)`, and the response `y`, `(n,)`, unless it is binary.

    Returns:
        Ones and then the terms, `(p + 1, n)`, of which a constant is 0. The response, `(n,)`. The
        means, `(p + 1,)`, with the response's first. And the SDs, likewise.
    """
    n, p = x.shape
    design, response = np.empty((p + 1, n)), np.empty(n)
    for i in range(n):
        response[i] = y[i]
        design[0, i] = 1
        for j in range(p):
            design[j + 1, i] = x[i, j]
    centre, scale = np.empty(p + 1), np.empty(p + 1)
    centre[0], scale[0] = (0.0, 1.0) if is_binary else _standardise(response)
    for j in range(1, p + 1):
        centre[j], scale[j] = _standardise(design[j])
    return design, response, centre, scale


@compiled
def _standardise(values: FloatArray) -> tuple[float, float]:
    """Standardise in place, and return the mean and SD. A constant becomes 0, with an SD of 1."""
    n = len(values)
    mean = variance = 0.0
    for i in range(n):
        mean += values[i] / n
    for i in range(n):
        values[i] -= mean
        variance += values[i] * values[i] / n
    sd = math.sqrt(variance)
    if not math.isfinite(sd):
        raise ValueError("a term or the response is not finite")
    varies = sd > _CONSTANT * abs(mean)
    for i in range(n):
        values[i] = values[i] / sd if varies else 0.0
    return mean, sd if varies else 1.0


@compiled
def in_own_units(fits: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    """The coefficients of m standardised fits, `(m, p + 1)`, in the units of the data."""
    coefficients = np.empty(fits.shape)
    for m in range(len(fits)):
        intercept = centre[0] + scale[0] * fits[m, 0]
        for j in range(1, len(centre)):
            coefficients[m, j] = fits[m, j] * scale[0] / scale[j]
            intercept -= coefficients[m, j] * centre[j]
        coefficients[m, 0] = intercept
    return coefficients
