"""Summaries over rows. All are made of one mean, so that the rows may have weights."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstudy.data import FloatArray
from simstudy.errors import InputError
from simstudy.expressions.backend import ArrayOrTensor, Backend

#: The mean over rows: from (..., n) to (..., 1).
Average = Callable[[ArrayOrTensor], ArrayOrTensor]


def summarize(
    function: str, arguments: list[ArrayOrTensor], mean: Average, xp: Backend
) -> ArrayOrTensor:
    """The summary that `function` names: from (..., n) to (..., 1)."""
    match function, arguments:
        case "mean", [x]:
            return mean(x)
        case "median", [x]:
            return _quantile(x, 0.5, mean)
        case "quantile", [x, probability]:
            return _quantile(x, probability, mean)
        case "var", [x]:
            return _covariance(x, x, mean)
        case "sd", [x]:
            return xp.sqrt(_covariance(x, x, mean))
        case "cov", [x, y]:
            return _covariance(x, y, mean)
        case "corr", [x, y]:
            variances = _covariance(x, x, mean) * _covariance(y, y, mean)
            return _covariance(x, y, mean) / xp.sqrt(variances)
    raise ValueError(f"{function}() of {len(arguments)} arguments is not a summary")


def _covariance(x: ArrayOrTensor, y: ArrayOrTensor, mean: Average) -> ArrayOrTensor:
    return mean((x - mean(x)) * (y - mean(y)))


def _quantile(x: FloatArray, probability: FloatArray | float, mean: Average) -> FloatArray:
    """The least value q of x with P(x <= q) >= probability, by bisection of the sorted values."""
    is_variable = isinstance(x, np.ndarray) and x.ndim > 0
    if not is_variable or not np.all((probability > 0) & (probability < 1)):
        raise InputError("a quantile needs a variable and a share between 0 and 1")
    ordered = np.sort(x, axis=-1)
    low = np.zeros((*x.shape[:-1], 1), dtype=np.intp)
    high = low + x.shape[-1] - 1
    while (low < high).any():
        middle = (low + high) // 2
        is_high_enough = mean(x <= np.take_along_axis(ordered, middle, axis=-1)) >= probability
        low = np.where(is_high_enough, low, middle + 1)
        high = np.where(is_high_enough, middle, high)
    return np.take_along_axis(ordered, high, axis=-1)
