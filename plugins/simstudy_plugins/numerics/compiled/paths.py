"""The elastic net along a path of falling penalties, each fit starting from those before it.

`x` is ones and then the standardised terms, `(p + 1, n)`, and `y`, `(n,)`, is binary or
standardised. A penalty is `alpha` parts L1 and `1 - alpha` parts L2.
"""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.active_set import (
    factor_hessian,
    jump_to,
    look_ahead,
    minimise,
    null_fit,
)
from simstudy_plugins.numerics.compiled.families import deviance, inverse_link
from simstudy_plugins.numerics.compiled.jit import compiled

# glmnet's path: its ends, and its rule for stopping early.
_LEAST_ALPHA = 1e-3
_LAST_FRACTION, _LAST_FRACTION_IF_WIDE = 1e-4, 1e-2
_SHORTEST_PATH = 5
_LEAST_GAIN, _MOST_EXPLAINED = 1e-5, 0.999
#: glmnet keeps probabilities this far from 0 and 1, in a fit's deviance and in a held-out one.
_EDGE, _HELD_OUT_EDGE = 1e-9, 1e-5

#: The error allowed in the score equations on a path, as a fraction of the largest score. It is
#: tighter than glmnet's own rule.
_PATH_TOLERANCE = 1e-4
#: The ratio of one penalty to the last, on the way down to a given one.
_DESCENT = 0.6
#: The next value of a cubic is this mix of the last four, from the oldest.
_EXTRAPOLATION = (-1.0, 4.0, -6.0, 4.0)
#: On a ridge path, the Hessian is factored again once the penalty has fallen to this fraction.
_STALE_PENALTY = 0.8
_NEAR_UNDERFLOW = 1e-200


@compiled
def path_penalties(x: FloatArray, y: FloatArray, alpha: float, length: int) -> FloatArray:
    """glmnet's penalties, `(length,)`, evenly spaced in the logarithm."""
    width, n = x.shape
    last_fraction = _LAST_FRACTION_IF_WIDE if n < width - 1 else _LAST_FRACTION
    ratio = math.pow(last_fraction, 1 / (length - 1))
    penalties = np.empty(length)
    penalties[0] = largest_penalty(x, y, alpha)
    for m in range(1, length):
        penalties[m] = ratio * penalties[m - 1]
    return penalties


@compiled
def largest_penalty(x: FloatArray, y: FloatArray, alpha: float) -> float:
    """The least that keeps no term. Ridge regression has none, and borrows a small alpha."""
    width, n = x.shape
    mean = y.sum() / n
    largest_score = 0.0
    for j in range(1, width):
        total = 0.0
        for i in range(n):
            total += x[j, i] * (y[i] - mean)
        largest_score = max(largest_score, abs(total) / n)
    return largest_score / max(alpha, _LEAST_ALPHA)


@compiled
def follow_path(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, penalties: FloatArray
) -> FloatArray:
    """The coefficients at each of `penalties` until the path ends, `(m, p + 1)`.

    The first is the fit with no term. Without the L1 penalty a path is smooth, so the cubic through
    the last four fits is often within the tolerance of the next, and Newton's method need not step.
    """
    fit = null_fit(x, y, is_binary)
    coefficients = np.zeros((len(penalties), len(x)))
    coefficients[0, 0] = fit.coefficients[0]
    null_deviance = deviance(y, fit.mean, is_binary, _EDGE)
    explained = np.zeros(len(penalties))
    factored_at = math.inf
    for m in range(1, len(penalties)):
        l1, l2 = alpha * penalties[m], (1 - alpha) * penalties[m]
        is_extrapolated = alpha == 0 and m > len(_EXTRAPOLATION)
        if l2 < (_STALE_PENALTY * factored_at if is_extrapolated else factored_at):
            factor_hessian(fit, l2)
            factored_at = l2
        if is_extrapolated:
            _extrapolate(coefficients, m)
            jump_to(fit, coefficients[m])
        minimise(fit, l1, l2, _PATH_TOLERANCE)
        if alpha == 0:
            # The cubic would magnify what error is left.
            look_ahead(fit, coefficients[m])
        else:
            for j in range(len(x)):
                coefficients[m, j] = fit.coefficients[j]

        explained[m] = 1 - deviance(y, fit.mean, is_binary, _EDGE) / null_deviance
        if _is_last(explained, m, is_binary):
            return coefficients[: m + 1]
    return coefficients


@compiled
def _extrapolate(coefficients: FloatArray, m: int) -> None:
    for k, weight in enumerate(_EXTRAPOLATION):
        for j in range(coefficients.shape[1]):
            coefficients[m, j] += weight * coefficients[m - len(_EXTRAPOLATION) + k, j]


@compiled
def path_length(explained: FloatArray, is_binary: bool) -> int:
    """How many fits glmnet keeps, given the share of the deviance that each explains, `(m,)`."""
    for m in range(len(explained)):
        if _is_last(explained, m, is_binary):
            return m + 1
    return len(explained)


@compiled
def _is_last(explained: FloatArray, m: int, is_binary: bool) -> bool:
    """A path ends once the share of the deviance that is explained stops growing, or nears 1."""
    if m + 1 < _SHORTEST_PATH:
        return False
    share: float = explained[m]
    gain: float = share - explained[m - 1]
    least_gain = _LEAST_GAIN if is_binary else _LEAST_GAIN * share
    return gain < least_gain or share > _MOST_EXPLAINED


@compiled
def descend_to(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, penalty: float
) -> FloatArray:
    """The coefficients at one penalty, to full precision, `(p + 1,)`."""
    fit = null_fit(x, y, is_binary)
    on_the_way = largest_penalty(x, y, alpha)
    while True:
        on_the_way = max(_DESCENT * on_the_way, penalty)
        is_last = on_the_way == penalty
        l1, l2 = alpha * on_the_way, (1 - alpha) * on_the_way
        if l2 > 0:
            factor_hessian(fit, l2)
        minimise(fit, l1, l2, 0.0 if is_last else _PATH_TOLERANCE)
        if is_last:
            return fit.coefficients


@compiled
def held_out_deviances(
    linear: FloatArray, path: FloatArray, y: FloatArray, is_binary: bool, penalties: FloatArray
) -> FloatArray:
    """The deviance of new rows at each of some falling `penalties`, as in cv.glmnet.

    `linear`, `(m, n)`, is those rows' linear predictor at each penalty of a `path`, `(m,)`. It is
    interpolated between them, and constant beyond. `y`, `(n,)`, is the rows' response.
    """
    deviances = np.empty(len(penalties))
    mean = np.empty(len(y))
    below = 1
    for m, penalty in enumerate(penalties):
        while path[below] > penalty and below < len(path) - 1:
            below += 1
        fraction = (penalty - path[below]) / (path[below - 1] - path[below] + _NEAR_UNDERFLOW)
        fraction = min(max(fraction, 0.0), 1.0)
        for i in range(len(y)):
            between = fraction * linear[below - 1, i] + (1 - fraction) * linear[below, i]
            mean[i] = inverse_link(between, is_binary)
        deviances[m] = deviance(y, mean, is_binary, _HELD_OUT_EDGE)
    return deviances
