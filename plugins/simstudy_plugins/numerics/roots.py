"""Solving equations whose two sides are integrals, and so are known only to within an error.

On fixed points such a side is a staircase, wherever a draw is discrete. So slopes are taken over
steps that are wide beside its stairs, and an equation holds when it is met within its error.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray

#: The first step of a slope, relative to the unknown's size, or to this if that is smaller.
_FIRST_STEP = 1e-3
_STEP_GROWTH = 4
_MOST_WIDENINGS = 9
#: A step is wide enough when some equation moves by this many of its errors.
_CLEAR_CHANGE = 5
#: An equation holds within this many of its errors, and the search goes on to a fraction of one.
_MOST_ERRORS = 3
_CLOSE_ENOUGH = 0.05
_ROUNDING = 1e-10
_MOST_EVALUATIONS = 60
_MOST_POLISHING_STEPS = 5


class Sides(NamedTuple):
    """The equations at some values of the unknowns. Each array has one element an equation.

    Attributes:
        left: The left sides, or NaN where those values are impossible.
        right: The right sides.
        se: The standard error of each difference.
    """

    left: FloatArray
    right: FloatArray
    se: FloatArray

    @property
    def difference(self) -> FloatArray:
        """Left less right."""
        return self.left - self.right

    @property
    def error(self) -> FloatArray:
        """The least difference that can be told from 0."""
        return self.se + _ROUNDING * np.where(self.right == 0, 1, np.abs(self.right))

    @property
    def miss(self) -> float:
        """The largest difference, in its errors. It is infinite if any is undefined."""
        return float(np.nan_to_num(np.abs(self.difference) / self.error, nan=np.inf).max())

    @property
    def hold(self) -> bool:
        """Whether every equation is met."""
        return self.miss <= _MOST_ERRORS


Equations = Callable[[FloatArray], Sides]


def search(equations: Equations, start: FloatArray) -> FloatArray:
    """The values nearest to a solution that a trust-region search reaches from a possible start."""
    from scipy.optimize import least_squares

    first = equations(start)
    scale = np.where(first.right == 0, np.abs(first.left) + first.error, np.abs(first.right))

    def relative_differences(unknowns: FloatArray) -> FloatArray:
        sides = equations(unknowns)
        # Nothing is gained by a search among the stairs.
        return np.zeros_like(scale) if sides.miss < _CLOSE_ENOUGH else sides.difference / scale

    result = least_squares(
        relative_differences,
        start,
        jac=lambda unknowns: slopes(equations, unknowns) / scale[:, None],
        gtol=_ROUNDING**1.5,
        xtol=_ROUNDING,
        max_nfev=_MOST_EVALUATIONS,
    )
    solution: FloatArray = result.x
    return solution


def polish(
    equations: Equations, unknowns: FloatArray, jacobian: FloatArray
) -> tuple[FloatArray, Sides]:
    """Newton's steps with fixed slopes, from near a solution, for as long as they help."""
    sides = equations(unknowns)
    for _ in range(_MOST_POLISHING_STEPS):
        if not _CLOSE_ENOUGH < sides.miss < np.inf:
            break
        moved = unknowns - np.linalg.lstsq(jacobian, sides.difference)[0]
        moved_sides = equations(moved)
        if moved_sides.miss >= sides.miss:
            break
        unknowns, sides = moved, moved_sides
    return unknowns, sides


def slopes(equations: Equations, unknowns: FloatArray) -> FloatArray:
    """The Jacobian of the differences, `(equations, unknowns)`."""
    here = equations(unknowns)
    columns = [_slope(equations, unknowns, here, direction) for direction in np.eye(len(unknowns))]
    return np.column_stack(columns)


def _slope(
    equations: Equations, unknowns: FloatArray, here: Sides, direction: FloatArray
) -> FloatArray:
    """Along one unknown: over the shortest step, up or down, that makes a clear change."""
    slope = np.zeros_like(here.se)
    length = _FIRST_STEP * max(abs(float(unknowns @ direction)), _FIRST_STEP * _STEP_GROWTH)
    for _ in range(_MOST_WIDENINGS + 1):
        for step in (length, -length):
            change = equations(unknowns + step * direction).difference - here.difference
            if np.isfinite(change).all():
                slope = change / step
                if (np.abs(change) > _CLEAR_CHANGE * here.error).any():
                    return slope
                break
        length *= _STEP_GROWTH
    return slope
