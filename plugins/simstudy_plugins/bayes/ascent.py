"""Many maximisations at once: a line search, and L-BFGS (Nocedal and Wright, 2006, chapter 7)."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray, IntArray

#: From points, `(k, size)`, and the k problems that they belong to, to values and gradients.
Objective = Callable[[FloatArray, IntArray], tuple[FloatArray, FloatArray]]

_MAX_HALVINGS = 50
#: A value that falls by this fraction of itself has not fallen, but been rounded.
_ROUNDING = 1e-13
_MEMORY = 8
#: A search stops when no element of its gradient is this large.
GRADIENT_TOLERANCE = 1e-9
#: The inverse Hessian is this times the identity until there is curvature to go by.
_FIRST_SCALE = 0.7
_LONGEST_STEP = 3
_LEAST_CURVATURE = 1e-300


def backtrack(
    value_at: Callable[[FloatArray, IntArray], FloatArray],
    problems: IntArray,
    points: FloatArray,
    values: FloatArray,
    steps: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Halve each step until the value does not fall. Gives the fractions taken, and the values.

    `points` and `steps` are `(k, size)`, and the rest `(k,)`. `value_at` is given points and their
    entries of `problems`. The fraction is 0 where no step would do.
    """
    fractions, new_values = np.ones(len(points)), values.copy()
    pending = np.arange(len(points))
    for _ in range(_MAX_HALVINGS):
        trial_points = points[pending] + fractions[pending, None] * steps[pending]
        trial_values = value_at(trial_points, problems[pending])
        is_accepted = trial_values >= values[pending] - _ROUNDING * np.abs(values[pending])
        new_values[pending[is_accepted]] = trial_values[is_accepted]
        pending = pending[~is_accepted]
        if not len(pending):
            break
        fractions[pending] /= 2
    fractions[pending] = 0
    return fractions, new_values


class _Update(NamedTuple):
    """One step's change s in the points, and the fall y in the gradients."""

    s: FloatArray
    y: FloatArray


def maximise(
    objective: Objective,
    points: FloatArray,
    values: FloatArray,
    gradients: FloatArray,
    most_steps: int,
) -> FloatArray:
    """L-BFGS from `points`, `(problems, size)`, whose values and gradients are given.

    It moves all three arrays towards the maxima, and gives each problem's steepest slope at the
    end. Each problem has its own memory, and stops by itself.
    """

    def value_at(trial_points: FloatArray, problems: IntArray) -> FloatArray:
        # A problem's last trial is the accepted one, so its gradient is the one that stays.
        trial_values, gradients[problems] = objective(trial_points, problems)
        return trial_values

    history: list[_Update] = []
    active = np.flatnonzero(values > -np.inf)
    for _ in range(most_steps):
        active = active[np.abs(gradients[active]).max(axis=1) >= GRADIENT_TOLERANCE]
        if not len(active):
            break
        steps = _step(gradients[active], [_Update(s[active], y[active]) for s, y in history])
        old_points, old_gradients = points.copy(), gradients.copy()
        fractions, values[active] = backtrack(
            value_at, active, points[active], values[active], steps
        )
        points[active] += fractions[:, None] * steps
        stuck = active[fractions == 0]
        gradients[stuck] = old_gradients[stuck]
        active = active[fractions > 0]
        history.append(_Update(points - old_points, old_gradients - gradients))
        history = history[-_MEMORY:]
    return np.where(values > -np.inf, np.abs(gradients).max(axis=1), np.inf)


def _step(gradients: FloatArray, history: list[_Update]) -> FloatArray:
    """The two-loop recursion (their algorithm 7.4). An update with no curvature is passed over."""
    steps = gradients.copy()
    first_loop = []
    for s, y in reversed(history):
        curvature = np.vecdot(s, y)
        rho = np.where(curvature > _LEAST_CURVATURE, 1 / curvature, 0)
        alpha = rho * np.vecdot(s, steps)
        steps -= alpha[:, None] * y
        first_loop.append((s, y, rho, alpha))

    gamma = np.full(len(gradients), _FIRST_SCALE)
    if history:
        s, y, rho, _ = first_loop[0]
        gamma = np.where(rho > 0, np.vecdot(s, y) / np.vecdot(y, y), gamma)
    steps *= gamma[:, None]

    for s, y, rho, alpha in reversed(first_loop):
        beta = rho * np.vecdot(y, steps)
        steps += (alpha - beta)[:, None] * s
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    return steps
