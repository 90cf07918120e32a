"""The mean and the deviance of a linear or a logistic regression, in loops that vectorise."""

from __future__ import annotations

import math

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.jit import compiled, compiled_in_place

#: Beyond this, a probability is within rounding of 0 or 1.
_LARGEST_LOGIT = 36.0
_TAYLOR_SERIES = tuple(1 / math.factorial(power) for power in range(14, -1, -1))
#: The product of this many probabilities, each at least 1e-9, does not underflow.
_FACTORS = 32


@compiled
def inverse_link(linear: float, is_binary: bool) -> float:
    """The mean at a linear predictor."""
    return 1 / (1 + _exp(-linear)) if is_binary else linear


@compiled
def _exp(logit: float) -> float:
    """exp(logit / 64) ** 64 by Taylor's series, to 13 digits. Unlike `math.exp`, it vectorises."""
    small = min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT) / 64
    total = 0.0
    for coefficient in _TAYLOR_SERIES:
        total = total * small + coefficient
    return total**64


@compiled_in_place
def deviance(y: FloatArray, mean: FloatArray, is_binary: bool, edge: float) -> float:
    """The sum of squares, or -2 log likelihood with each probability kept `edge` from 0 and 1."""
    total = 0.0
    if not is_binary:
        for i in range(len(y)):
            total += (y[i] - mean[i]) * (y[i] - mean[i])
        return total
    # A logarithm for each row would cost as much as a step of the solver.
    for first in range(0, len(y), _FACTORS):
        some_y, some_means = y[first : first + _FACTORS], mean[first : first + _FACTORS]
        likelihood = 1.0
        for i in range(len(some_y)):
            likelihood *= min(max(1 - abs(some_y[i] - some_means[i]), edge), 1 - edge)
        total -= 2 * math.log(likelihood)
    return total
