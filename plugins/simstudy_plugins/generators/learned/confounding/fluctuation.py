"""Moving a fitted model along some directions, until its residuals are orthogonal to them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.confounding.terms import (
    Combination,
    Correction,
    Term,
    combination_values,
)
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.numerics import Family, inverse_link

#: From a shift of each row's score or linear predictor to the row's mean. Both are `(n,)`, and the
#: mean rises with the shift.
ShiftedMean: TypeAlias = Callable[[FloatArray], FloatArray]

#: The ridge weighs as much as this many rows. It only keeps a separated direction finite.
_RIDGE_ROWS = 0.25
#: Half the span of the difference that gives a mean's slope.
_SLOPE_SPAN = 0.01
_MOST_ITERATIONS, _MOST_HALVINGS = 30, 12
#: Iterations end when no row's shift changes by this much.
_TOLERANCE = 1e-4
#: A correction's limits are rounded outwards to a multiple of this, and so are no row's own value.
_LIMIT_SPACING = 0.25


def linked_mean(family: Family, offset: FloatArray | float = 0.0) -> ShiftedMean:
    """The mean of a GLM whose linear predictor is `offset` plus the shift."""
    return lambda shift: inverse_link(family, offset + shift)


def fit_correction(
    directions: Sequence[Combination],
    inputs: Float32Array,
    response: FloatArray,
    mean: ShiftedMean,
) -> Correction:
    """The sum of multiples of `directions` that fits a response, `(n,)`, which may have gaps."""
    design = np.array([combination_values(direction, inputs) for direction in directions])
    return combined(directions, solve_shifts(design, response, mean), design)


def combined(
    directions: Sequence[Combination], multiples: FloatArray, design: FloatArray
) -> Correction:
    """The sum of these multiples of the directions, whose values in the table are `design`."""
    combination: dict[Term, float] = defaultdict(float)
    for direction, multiple in zip(directions, multiples):
        for term, coefficient in direction.items():
            combination[term] += float(multiple * coefficient)

    shifts = multiples @ design / _LIMIT_SPACING
    limits = (math.floor(shifts.min()) * _LIMIT_SPACING, math.ceil(shifts.max()) * _LIMIT_SPACING)
    return Correction(dict(combination), limits)


def solve_shifts(design: FloatArray, response: FloatArray, mean: ShiftedMean) -> FloatArray:
    """The b that solves X (y - mean(b'X)) = ridge b, by Newton's method. X is `(directions, n)`.

    With the inverse of a canonical link as `mean`, this is a GLM's maximum likelihood.
    """
    is_seen = ~np.isnan(response)

    def slopes(shift: FloatArray) -> FloatArray:
        rise = mean(shift + _SLOPE_SPAN) - mean(shift - _SLOPE_SPAN)
        return np.where(is_seen, rise.clip(min=0) / (2 * _SLOPE_SPAN), 0)

    coefficients = np.zeros(len(design))
    typical_slope = slopes(np.zeros(len(response))).mean()
    if not typical_slope > 0:
        return coefficients
    ridge = _RIDGE_ROWS * typical_slope * typical_squares(design)

    def score(b: FloatArray) -> FloatArray:
        residuals = np.where(is_seen, response - mean(b @ design), 0)
        penalised: FloatArray = design @ residuals - ridge * b
        return penalised

    for _ in range(_MOST_ITERATIONS):
        information = (design * slopes(coefficients @ design)) @ design.T + np.diag(ridge)
        gradient = score(coefficients)
        step = np.linalg.solve(information, gradient)
        # The score is the gradient of a concave function. Halve a step that goes far past its top.
        for _ in range(_MOST_HALVINGS):
            if step @ score(coefficients + step) >= -0.5 * step @ gradient:
                break
            step /= 2
        coefficients = coefficients + step
        if np.abs(step @ design).max() < _TOLERANCE:
            break
    return coefficients


def typical_squares(design: FloatArray) -> FloatArray:
    """Each direction's square in the rows that it moves: 1 for an indicator, however rare."""
    squares = design**2
    totals = squares.sum(axis=1)
    typical: FloatArray = np.divide(
        (squares**2).sum(axis=1), totals, out=np.ones(len(design)), where=totals > 0
    )
    return typical
