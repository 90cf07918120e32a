"""The elastic net's solver. On standardised terms, and with a free intercept, it minimises

    deviance / 2n + l1 |b|_1 + l2 |b|_2^2 / 2

by Newton's method on the active terms, those whose coefficients are not 0 (Osborne, Presnell and
Turlach, 2000).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.numerics.compiled.cholesky import delete_row, factor_row, solve
from simstudy_plugins.numerics.compiled.families import inverse_link
from simstudy_plugins.numerics.compiled.jit import compiled, compiled_in_place

#: The least error that is asked of the score equations.
_TOLERANCE = 1e-12
_MOST_STEPS = 1000
#: The information is kept from step to step, until one leaves more than this fraction of the error.
#: With more than `_MANY_TERMS` active, to renew it costs dozens of steps, and slower ones will do.
_SLOW_PROGRESS, _SLOW_PROGRESS_IF_MANY, _MANY_TERMS = 0.1, 0.5, 100
#: A logit may move this far towards 0 in a step, which is too little to overshoot. Beyond
#: `_FLAT_LOGIT` the deviance has no curvature, and it moves freely.
_SAFE_MOVE, _FLAT_LOGIT = 1.5, 10.0


class Fit(NamedTuple):
    """Where the solver stands. Its arrays are changed in place.

    Attributes:
        x: Ones and then the standardised terms, `(p + 1, n)`.
        y: The response, `(n,)`.
        is_binary: Whether it is 0 or 1. If not, it is standardised.
        coefficients: b, with the intercept first, `(p + 1,)`.
        signs: That of each active term's coefficient, and 0 for the rest, `(p + 1,)`.
        linear: Xb, `(n,)`.
        mean: The fitted means, `(n,)`.
        score: X'(y - mean) / n, `(p + 1,)`.
        active: The intercept and the active terms, in the order of the rows of `cholesky`, at
            the start of `(p + 1,)`.
        size: Their number, `(1,)`.
        weights: W, which is the variance over n as it was when last renewed, `(n,)`.
        information: X'WX, `(p + 1, p + 1)`, filled in for each active term and those before it.
        cholesky: The lower factor of their Hessian X'WX + l2 I, in a corner of `(p + 1, p + 1)`.
        by_row: Room to work in, `(n,)`.
        excess: By how much each active term's score exceeds its penalty's slope, `(p + 1,)`.
        step: Newton's step for each active term, `(p + 1,)`.
    """

    x: FloatArray
    y: FloatArray
    is_binary: bool
    coefficients: FloatArray
    signs: FloatArray
    linear: FloatArray
    mean: FloatArray
    score: FloatArray
    active: IntArray
    size: IntArray
    weights: FloatArray
    information: FloatArray
    cholesky: FloatArray
    by_row: FloatArray
    excess: FloatArray
    step: FloatArray


@compiled
def null_fit(x: FloatArray, y: FloatArray, is_binary: bool) -> Fit:
    """The fit with an intercept alone."""
    width, n = x.shape
    fit = Fit(
        x=x,
        y=y,
        is_binary=is_binary,
        coefficients=np.zeros(width),
        signs=np.zeros(width),
        linear=np.zeros(n),
        mean=np.empty(n),
        score=np.empty(width),
        active=np.zeros(width, dtype=np.intp),
        size=np.ones(1, dtype=np.intp),
        weights=np.empty(n),
        information=np.empty((width, width)),
        cholesky=np.empty((width, width)),
        by_row=np.empty(n),
        excess=np.empty(width),
        step=np.empty(width),
    )
    if is_binary:
        events = y.sum()
        fit.coefficients[0] = math.log(events / (n - events))
        fit.linear.fill(fit.coefficients[0])
    _update_score(fit)
    _renew_information(fit)
    factor_hessian(fit, 0.0)
    return fit


@compiled_in_place
def minimise(fit: Fit, l1: float, l2: float, tolerance: float) -> None:
    """Move `fit` to the minimum, where score = l1 sign(b) + l2 b, or b = 0 and |score| <= l1.

    `tolerance` is the error allowed in those equations, as a fraction of the largest score. The
    steps are few if the Hessian was last factored at about this `l2`.
    """
    last_error = math.inf
    for _ in range(_MOST_STEPS):
        allowed = max(tolerance * _largest_score(fit), _TOLERANCE)
        error = _update_excess(fit, l1, l2)
        slow = _SLOW_PROGRESS_IF_MANY if fit.size[0] > _MANY_TERMS + 1 else _SLOW_PROGRESS
        if error > allowed and error > slow * last_error:
            _renew_information(fit)
            factor_hessian(fit, l2)
        _admit_terms(fit, l1 + allowed, l2)
        last_error = _update_excess(fit, l1, l2)
        if last_error <= allowed:
            return
        _take_step(fit, l1 > 0)
        _update_score(fit)
        if not math.isfinite(fit.linear[0]):
            break
    raise ArithmeticError("the penalised fit did not converge")


@compiled_in_place
def factor_hessian(fit: Fit, l2: float) -> None:
    """Factor X'WX + l2 I for the active terms."""
    for row in range(fit.size[0]):
        _factor_row(fit, row, l2 if row else 0.0)


@compiled_in_place
def jump_to(fit: Fit, coefficients: FloatArray) -> None:
    """Move the active terms to these coefficients, `(p + 1,)`, whatever their signs."""
    for row, j in enumerate(fit.active[: fit.size[0]]):
        fit.step[row] = coefficients[j] - fit.coefficients[j]
    _move(fit, 1.0)
    _update_score(fit)


@compiled_in_place
def look_ahead(fit: Fit, coefficients: FloatArray) -> None:
    """Write the coefficients, `(p + 1,)`, that one more step of `minimise` would give."""
    solve(fit.cholesky, fit.size[0], fit.excess, fit.step)
    for row, j in enumerate(fit.active[: fit.size[0]]):
        coefficients[j] = fit.coefficients[j] + fit.step[row]


@compiled_in_place
def _largest_score(fit: Fit) -> float:
    largest = 0.0
    for j in range(1, len(fit.score)):
        largest = max(largest, abs(fit.score[j]))
    return largest


@compiled_in_place
def _update_score(fit: Fit) -> None:
    x, y, is_binary = fit.x, fit.y, fit.is_binary
    linear, mean, residual = fit.linear, fit.mean, fit.by_row
    width, n = x.shape
    for i in range(n):
        mean[i] = inverse_link(linear[i], is_binary)
        residual[i] = y[i] - mean[i]
    for j in range(width):
        total = 0.0
        for i in range(n):
            total += x[j, i] * residual[i]
        fit.score[j] = total / n


@compiled_in_place
def _update_excess(fit: Fit, l1: float, l2: float) -> float:
    """Return the largest in size, which is the error in the active terms' score equations."""
    error = 0.0
    for row, j in enumerate(fit.active[: fit.size[0]]):
        slope = l1 * fit.signs[j] + l2 * fit.coefficients[j] if j else 0.0
        fit.excess[row] = fit.score[j] - slope
        error = max(error, abs(fit.excess[row]))
    return error


@compiled_in_place
def _admit_terms(fit: Fit, threshold: float, l2: float) -> None:
    """Make active each term whose score is over the threshold."""
    for j in range(1, len(fit.score)):
        if fit.signs[j] == 0 and abs(fit.score[j]) > threshold:
            fit.signs[j] = math.copysign(1.0, fit.score[j])
            fit.active[fit.size[0]] = j
            fit.size[0] += 1
            _information_row(fit, fit.size[0] - 1)
            _factor_row(fit, fit.size[0] - 1, l2)


@compiled_in_place
def _take_step(fit: Fit, keeps_signs: bool) -> None:
    """Newton's step. A term whose coefficient reaches 0 leaves, and the rest go on without it."""
    while True:
        solve(fit.cholesky, fit.size[0], fit.excess, fit.step)
        fraction, leaving = 1.0, -1
        for row, j in enumerate(fit.active[: fit.size[0]]):
            is_shrinking = keeps_signs and fit.signs[j] * fit.step[row] < 0
            if is_shrinking and abs(fit.coefficients[j]) < fraction * abs(fit.step[row]):
                fraction, leaving = abs(fit.coefficients[j] / fit.step[row]), row

        moved = _move(fit, fraction) if fraction > 0 else 0.0
        if leaving < 0 or moved < fraction:
            return
        for row in range(fit.size[0]):
            fit.excess[row] *= 1 - moved
        _remove_term(fit, leaving)


@compiled_in_place
def _move(fit: Fit, fraction: float) -> float:
    """Go a `fraction` of the step, or less if that might overshoot, and return how far it went."""
    x, change, linear = fit.x, fit.by_row, fit.linear
    change.fill(0.0)
    for row, j in enumerate(fit.active[: fit.size[0]]):
        step = fit.step[row]
        for i in range(len(change)):
            change[i] += step * x[j, i]
    long_moves = 0
    for i in range(len(change)):
        long_moves += abs(change[i]) > _SAFE_MOVE
    if fit.is_binary and long_moves:
        for i in range(len(change)):
            if abs(change[i]) > _SAFE_MOVE and change[i] * linear[i] < 0:
                safe = _SAFE_MOVE + max(abs(linear[i]) - _FLAT_LOGIT, 0.0)
                fraction = min(fraction, safe / abs(change[i]))

    for i in range(len(change)):
        linear[i] += fraction * change[i]
    for row, j in enumerate(fit.active[: fit.size[0]]):
        fit.coefficients[j] += fraction * fit.step[row]
    return fraction


@compiled
def _renew_information(fit: Fit) -> None:
    """Compute the active terms' information afresh, at the present means."""
    n = len(fit.mean)
    for i in range(n):
        variance = fit.mean[i] * (1 - fit.mean[i]) if fit.is_binary else 1.0
        fit.weights[i] = variance / n
    size = fit.size[0]
    roots = np.sqrt(fit.weights)
    weighted = np.empty((size, n))
    for row, j in enumerate(fit.active[: fit.size[0]]):
        for i in range(n):
            weighted[row, i] = roots[i] * fit.x[j, i]
    information = np.dot(weighted, weighted.T)
    for row, j in enumerate(fit.active[: fit.size[0]]):
        for column in range(row + 1):
            fit.information[j, fit.active[column]] = information[row, column]


@compiled_in_place
def _information_row(fit: Fit, row: int) -> None:
    """The information between one active term and those up to it."""
    x, weighted = fit.x, fit.by_row
    j = fit.active[row]
    for i in range(len(weighted)):
        weighted[i] = fit.weights[i] * x[j, i]
    for column in range(row + 1):
        k = fit.active[column]
        total = 0.0
        for i in range(len(weighted)):
            total += weighted[i] * x[k, i]
        fit.information[j, k] = total


@compiled_in_place
def _factor_row(fit: Fit, row: int, l2: float) -> None:
    j = fit.active[row]
    for column in range(row + 1):
        fit.cholesky[row, column] = fit.information[j, fit.active[column]]
    fit.cholesky[row, row] += l2
    factor_row(fit.cholesky, row)


@compiled_in_place
def _remove_term(fit: Fit, leaving: int) -> None:
    delete_row(fit.cholesky, fit.size[0], leaving)
    j = fit.active[leaving]
    fit.size[0] -= 1
    fit.coefficients[j] = fit.signs[j] = 0
    for row in range(leaving, fit.size[0]):
        fit.active[row] = fit.active[row + 1]
        fit.excess[row] = fit.excess[row + 1]
