"""The elastic net as glmnet defines it (Friedman, Hastie and Tibshirani, 2010), compiled by Numba.

On standardised terms, and a response that is binary or standardised too, it minimises

    deviance / 2n + l1 |b|_1 + l2 |b|_2^2 / 2,

where l1 = alpha lambda / s, l2 = (1 - alpha) lambda / s, and s is the response's SD, or 1 if it is
binary. The intercept is free. The solver is Newton's method on the active terms, those whose
coefficients are not 0 (Osborne, Presnell and Turlach, 2000).

Importing Numba is slow, so import this module only to fit. All the compiled code is in this one
file, since Numba's cache does not notice a change to another. It is written in loops, which
compile several times as fast as expressions of arrays.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np

from simstudy.interfaces import FloatArray

P = ParamSpec("P")
T = TypeVar("T")

# glmnet's path: its ends, and its rule for stopping early.
_LEAST_ALPHA = 1e-3
_LAST_FRACTION, _LAST_FRACTION_IF_WIDE = 1e-4, 1e-2
_SHORTEST_PATH = 5
_LEAST_GAIN, _MOST_EXPLAINED = 1e-5, 0.999
#: glmnet keeps probabilities this far from 0 and 1, in a fit's deviance and in a held-out one.
_EDGE, _HELD_OUT_EDGE = 1e-9, 1e-5

#: The error allowed in the score equations: on a path, as a fraction of the largest score, which
#: is tighter than glmnet's own rule; and in the fit that predicts.
_PATH_TOLERANCE, _TOLERANCE = 1e-4, 1e-12
_MOST_STEPS = 1000
#: The ratio of one penalty to the last, on the way down to a given one.
_DESCENT = 0.6
#: The information is kept from step to step, until one leaves more than this fraction of the error.
_SLOW_PROGRESS = 0.1
#: A logit may move this far towards 0 in a step, which is too little to overshoot. Beyond
#: `_FLAT_LOGIT` the deviance has no curvature, and it moves freely.
_SAFE_MOVE, _FLAT_LOGIT = 1.5, 10.0
#: Added to the Hessian's diagonal, so that terms may enter that the active ones determine. It
#: changes the steps, and not the minimum.
_JITTER = 1e-12
#: A term whose standard deviation is this small beside its mean is constant but for rounding.
_CONSTANT = 1e-13
_NEAR_UNDERFLOW = 1e-200
#: Beyond this, a probability is within rounding of 0 or 1.
_LARGEST_LOGIT = 36.0
_TAYLOR_SERIES = tuple(1 / math.factorial(power) for power in range(14, -1, -1))


def _compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Compile at the first call, and keep the code beside this file or in the user's cache."""
    dispatcher = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")(function)
    # Where neither folder can be written to, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    compiled: Callable[P, T] = dispatcher
    return compiled


class _Data(NamedTuple):
    """A standardised regression.

    Attributes:
        x: Ones and then the terms, `(p + 1, n)`. A constant term is 0.
        y: The response, `(n,)`.
        is_binary: Whether it is 0 or 1, and so is left as it was.
        centre: The terms' means, after the response's, `(p + 1,)`.
        scale: The terms' SDs, after the response's, `(p + 1,)`.
    """

    x: FloatArray
    y: FloatArray
    is_binary: bool
    centre: FloatArray
    scale: FloatArray


class _Fit(NamedTuple):
    """Where the solver stands. Its arrays are changed in place.

    Attributes:
        coefficients: b, with the intercept first, `(p + 1,)`.
        signs: That of each active term's coefficient, and 0 for the rest, `(p + 1,)`.
        linear: Xb, `(n,)`.
        mean: The fitted means, `(n,)`.
        score: X'(y - mean) / n, `(p + 1,)`.
        active: The intercept and the active terms, in the order of the rows of `cholesky`.
        weights: W, which is the variance over n as it was when last renewed, `(n,)`.
        information: X'WX, `(p + 1, p + 1)`, filled in for each active term and those before it.
        cholesky: The lower factor of their Hessian X'WX + l2 I, in a corner of `(p + 1, p + 1)`.
        by_row: Room to work in, `(n,)`.
        excess: By how much each active term's score exceeds its penalty's slope, `(p + 1,)`.
        step: Newton's step for each active term, `(p + 1,)`.
    """

    coefficients: FloatArray
    signs: FloatArray
    linear: FloatArray
    mean: FloatArray
    score: FloatArray
    active: list[int]
    weights: FloatArray
    information: FloatArray
    cholesky: FloatArray
    by_row: FloatArray
    excess: FloatArray
    step: FloatArray


@_compiled
def fit_path(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, length: int
) -> tuple[FloatArray, FloatArray]:
    """glmnet's path for terms `x`, `(n, p)`, and a response `y`, `(n,)`, that varies.

    It has `length` penalties, evenly spaced in the logarithm, from the least that keeps no term.
    It ends sooner once the share of the deviance that is explained stops growing, or nears 1.

    Returns:
        The penalties lambda, `(m,)`, and the coefficients at each, `(m, p + 1)`. They are in the
        data's own units, with the intercept first.
    """
    n, p = x.shape
    data = _standardised(x, y, is_binary)
    fit = _null_fit(data)
    last_fraction = _LAST_FRACTION_IF_WIDE if n < p else _LAST_FRACTION
    ratio = math.pow(last_fraction, 1 / (length - 1))
    null_deviance = _deviance(data.y, fit.mean, is_binary, _EDGE)

    penalties = np.empty(length)
    coefficients = np.empty((length, p + 1))
    penalties[0] = _largest_penalty(data, fit, alpha)
    _write_in_own_units(data, fit, coefficients[0])
    explained = 0.0
    for m in range(1, length):
        penalties[m] = ratio * penalties[m - 1]
        _minimise(data, fit, alpha, penalties[m], _PATH_TOLERANCE)
        _write_in_own_units(data, fit, coefficients[m])

        gain = 1 - _deviance(data.y, fit.mean, is_binary, _EDGE) / null_deviance - explained
        explained += gain
        least_gain = _LEAST_GAIN if is_binary else _LEAST_GAIN * explained
        if m + 1 >= _SHORTEST_PATH and (gain < least_gain or explained > _MOST_EXPLAINED):
            return penalties[: m + 1], coefficients[: m + 1]
    return penalties, coefficients


@_compiled
def fit_at(
    x: FloatArray, y: FloatArray, is_binary: bool, alpha: float, penalty: float
) -> FloatArray:
    """The coefficients at one penalty, `(p + 1,)`. The data and the units are as in `fit_path`."""
    data = _standardised(x, y, is_binary)
    fit = _null_fit(data)
    on_the_way = _DESCENT * _largest_penalty(data, fit, alpha)
    while on_the_way > penalty:
        _minimise(data, fit, alpha, on_the_way, _PATH_TOLERANCE)
        on_the_way *= _DESCENT
    _minimise(data, fit, alpha, penalty, 0.0)
    coefficients = np.empty(len(data.x))
    _write_in_own_units(data, fit, coefficients)
    return coefficients


@_compiled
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
            mean[i] = _inverse_link(between, is_binary)
        deviances[m] = _deviance(y, mean, is_binary, _HELD_OUT_EDGE)
    return deviances


@_compiled
def _inverse_link(linear: float, is_binary: bool) -> float:
    return 1 / (1 + _exp(-linear)) if is_binary else linear


@_compiled
def _exp(logit: float) -> float:
    """exp(logit / 64) ** 64 by Taylor's series, to 13 digits. Unlike `math.exp`, it vectorises."""
    small = min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT) / 64
    total = 0.0
    for coefficient in _TAYLOR_SERIES:
        total = total * small + coefficient
    return total**64


@_compiled
def _deviance(y: FloatArray, mean: FloatArray, is_binary: bool, edge: float) -> float:
    """The sum of squares, or -2 log likelihood with each probability kept `edge` from 0 and 1."""
    deviance = 0.0
    if not is_binary:
        for i in range(len(y)):
            deviance += (y[i] - mean[i]) * (y[i] - mean[i])
        return deviance
    # A logarithm for each row would cost as much as a step of the solver.
    likelihood = 1.0
    for i in range(len(y)):
        likelihood *= min(max(1 - abs(y[i] - mean[i]), edge), 1 - edge)
        if likelihood < _NEAR_UNDERFLOW:
            deviance -= 2 * math.log(likelihood)
            likelihood = 1.0
    return deviance - 2 * math.log(likelihood)


@_compiled
def _standardised(x: FloatArray, y: FloatArray, is_binary: bool) -> _Data:
    n, p = x.shape
    data = _Data(np.empty((p + 1, n)), np.empty(n), is_binary, np.empty(p + 1), np.empty(p + 1))
    for i in range(n):
        data.y[i] = y[i]
        data.x[0, i] = 1
        for j in range(p):
            data.x[j + 1, i] = x[i, j]
    data.centre[0], data.scale[0] = (0.0, 1.0) if is_binary else _standardise(data.y)
    for j in range(1, p + 1):
        data.centre[j], data.scale[j] = _standardise(data.x[j])
    return data


@_compiled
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


@_compiled
def _write_in_own_units(data: _Data, fit: _Fit, coefficients: FloatArray) -> None:
    coefficients[0] = data.centre[0] + data.scale[0] * fit.coefficients[0]
    for j in range(1, len(coefficients)):
        coefficients[j] = fit.coefficients[j] * data.scale[0] / data.scale[j]
        coefficients[0] -= coefficients[j] * data.centre[j]


@_compiled
def _null_fit(data: _Data) -> _Fit:
    """The fit with an intercept alone."""
    width, n = data.x.shape
    fit = _Fit(
        coefficients=np.zeros(width),
        signs=np.zeros(width),
        linear=np.zeros(n),
        mean=np.empty(n),
        score=np.empty(width),
        active=[0],
        weights=np.empty(n),
        information=np.empty((width, width)),
        cholesky=np.empty((width, width)),
        by_row=np.empty(n),
        excess=np.empty(width),
        step=np.empty(width),
    )
    if data.is_binary:
        events = data.y.sum()
        fit.coefficients[0] = math.log(events / (n - events))
        fit.linear.fill(fit.coefficients[0])
    _update_score(data, fit)
    _renew_information(data, fit)
    _factor(fit, 0.0)
    return fit


@_compiled
def _largest_score(fit: _Fit) -> float:
    largest = 0.0
    for j in range(1, len(fit.score)):
        largest = max(largest, abs(fit.score[j]))
    return largest


@_compiled
def _largest_penalty(data: _Data, null_fit: _Fit, alpha: float) -> float:
    """The least lambda that keeps no term. Ridge regression has none, and borrows a small alpha."""
    response_sd: float = data.scale[0]
    return response_sd * _largest_score(null_fit) / max(alpha, _LEAST_ALPHA)


@_compiled
def _minimise(data: _Data, fit: _Fit, alpha: float, penalty: float, tolerance: float) -> None:
    """Move `fit` to the minimum, where score = l1 sign(b) + l2 b, or b = 0 and |score| <= l1."""
    l1 = alpha * penalty / data.scale[0]
    l2 = (1 - alpha) * penalty / data.scale[0]
    if l2 > 0:
        _factor(fit, l2)
    last_error = math.inf
    for _ in range(_MOST_STEPS):
        allowed = max(tolerance * _largest_score(fit), _TOLERANCE)
        error = _update_excess(fit, l1, l2)
        if error > allowed and error > _SLOW_PROGRESS * last_error:
            _renew_information(data, fit)
            _factor(fit, l2)
        _admit_terms(data, fit, l1 + allowed, l2)
        last_error = _update_excess(fit, l1, l2)
        if last_error <= allowed:
            return
        _take_step(data, fit, l1 > 0)
        _update_score(data, fit)
        if not math.isfinite(fit.linear[0]):
            break
    raise ArithmeticError("the penalised fit did not converge")


@_compiled
def _update_score(data: _Data, fit: _Fit) -> None:
    x, y, is_binary = data.x, data.y, data.is_binary
    linear, mean, residual = fit.linear, fit.mean, fit.by_row
    width, n = x.shape
    for i in range(n):
        mean[i] = _inverse_link(linear[i], is_binary)
        residual[i] = y[i] - mean[i]
    for j in range(width):
        total = 0.0
        for i in range(n):
            total += x[j, i] * residual[i]
        fit.score[j] = total / n


@_compiled
def _update_excess(fit: _Fit, l1: float, l2: float) -> float:
    """Return the largest in size, which is the error in the active terms' score equations."""
    error = 0.0
    for row, j in enumerate(fit.active):
        slope = l1 * fit.signs[j] + l2 * fit.coefficients[j] if j else 0.0
        fit.excess[row] = fit.score[j] - slope
        error = max(error, abs(fit.excess[row]))
    return error


@_compiled
def _admit_terms(data: _Data, fit: _Fit, threshold: float, l2: float) -> None:
    """Make active each term whose score is over the threshold."""
    for j in range(1, len(fit.score)):
        if fit.signs[j] == 0 and abs(fit.score[j]) > threshold:
            fit.signs[j] = math.copysign(1.0, fit.score[j])
            fit.active.append(j)
            _information_row(data, fit, len(fit.active) - 1)
            _factor_row(fit, len(fit.active) - 1, l2)


@_compiled
def _take_step(data: _Data, fit: _Fit, keeps_signs: bool) -> None:
    """Newton's step. A term whose coefficient reaches 0 leaves, and the rest go on without it."""
    while True:
        _solve_for_step(fit)
        fraction, leaving = 1.0, -1
        for row, j in enumerate(fit.active):
            is_shrinking = keeps_signs and fit.signs[j] * fit.step[row] < 0
            if is_shrinking and abs(fit.coefficients[j]) < fraction * abs(fit.step[row]):
                fraction, leaving = abs(fit.coefficients[j] / fit.step[row]), row

        moved = _move(data, fit, fraction) if fraction > 0 else 0.0
        if leaving < 0 or moved < fraction:
            return
        for row in range(len(fit.active)):
            fit.excess[row] *= 1 - moved
        _remove_term(fit, leaving)


@_compiled
def _move(data: _Data, fit: _Fit, fraction: float) -> float:
    """Go a `fraction` of the step, or less if that might overshoot, and return how far it went."""
    x, change, linear = data.x, fit.by_row, fit.linear
    change.fill(0.0)
    for row, j in enumerate(fit.active):
        step = fit.step[row]
        for i in range(len(change)):
            change[i] += step * x[j, i]
    if data.is_binary:
        for i in range(len(change)):
            if abs(change[i]) > _SAFE_MOVE and change[i] * linear[i] < 0:
                safe = _SAFE_MOVE + max(abs(linear[i]) - _FLAT_LOGIT, 0.0)
                fraction = min(fraction, safe / abs(change[i]))

    for i in range(len(change)):
        linear[i] += fraction * change[i]
    for row, j in enumerate(fit.active):
        fit.coefficients[j] += fraction * fit.step[row]
    return fraction


@_compiled
def _solve_for_step(fit: _Fit) -> None:
    """Solve L L' step = excess, by forward and back substitution."""
    lower, step, size = fit.cholesky, fit.step, len(fit.active)
    for row in range(size):
        known = 0.0
        for column in range(row):
            known += lower[row, column] * step[column]
        step[row] = (fit.excess[row] - known) / lower[row, row]
    for row in range(size - 1, -1, -1):
        solved = step[row] / lower[row, row]
        step[row] = solved
        for column in range(row):
            step[column] -= lower[row, column] * solved


@_compiled
def _renew_information(data: _Data, fit: _Fit) -> None:
    """Compute the active terms' information afresh, at the present means."""
    n = len(fit.mean)
    for i in range(n):
        variance = fit.mean[i] * (1 - fit.mean[i]) if data.is_binary else 1.0
        fit.weights[i] = variance / n
    for row in range(len(fit.active)):
        _information_row(data, fit, row)


@_compiled
def _information_row(data: _Data, fit: _Fit, row: int) -> None:
    """The information between one active term and those up to it."""
    x, weighted = data.x, fit.by_row
    j = fit.active[row]
    for i in range(len(weighted)):
        weighted[i] = fit.weights[i] * x[j, i]
    for column in range(row + 1):
        k = fit.active[column]
        total = 0.0
        for i in range(len(weighted)):
            total += weighted[i] * x[k, i]
        fit.information[j, k] = total


@_compiled
def _factor(fit: _Fit, l2: float) -> None:
    for row in range(len(fit.active)):
        _factor_row(fit, row, l2 if row else 0.0)


@_compiled
def _factor_row(fit: _Fit, row: int, l2: float) -> None:
    """One row of the Cholesky factor, from those above it."""
    lower, j = fit.cholesky, fit.active[row]
    for column in range(row + 1):
        known = 0.0
        for earlier in range(column):
            known += lower[row, earlier] * lower[column, earlier]
        entry = fit.information[j, fit.active[column]] - known
        if column < row:
            lower[row, column] = entry / lower[column, column]
        else:
            lower[row, row] = math.sqrt(max(entry + l2, 0.0) + _JITTER)


@_compiled
def _remove_term(fit: _Fit, leaving: int) -> None:
    """Delete a term's row of the factor, and make it triangular again by Givens rotations."""
    j = fit.active.pop(leaving)
    fit.coefficients[j] = fit.signs[j] = 0
    lower, size = fit.cholesky, len(fit.active)
    for row in range(leaving, size):
        fit.excess[row] = fit.excess[row + 1]
        for column in range(row + 2):
            lower[row, column] = lower[row + 1, column]
    for column in range(leaving, size):
        length = math.hypot(lower[column, column], lower[column, column + 1])
        cosine, sine = lower[column, column] / length, lower[column, column + 1] / length
        for row in range(column, size):
            left, right = lower[row, column], lower[row, column + 1]
            lower[row, column] = cosine * left + sine * right
            lower[row, column + 1] = cosine * right - sine * left
