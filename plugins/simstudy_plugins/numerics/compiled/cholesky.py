"""A Cholesky factor L that gains and loses rows. It fills a corner of the square array `lower`."""

from __future__ import annotations

import math

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.jit import compiled_in_place

#: Added to the diagonal, so that a row may enter that the others determine. It changes Newton's
#: steps, and not the minimum.
_JITTER = 1e-12


@compiled_in_place
def factor_row(lower: FloatArray, row: int) -> None:
    """Turn a row of the matrix, written in `lower` up to the diagonal, into that of the factor."""
    for column in range(row + 1):
        known = 0.0
        for earlier in range(column):
            known += lower[row, earlier] * lower[column, earlier]
        entry = lower[row, column] - known
        if column < row:
            lower[row, column] = entry / lower[column, column]
        else:
            lower[row, row] = math.sqrt(max(entry, 0.0) + _JITTER)


@compiled_in_place
def delete_row(lower: FloatArray, size: int, leaving: int) -> None:
    """Delete one of `size` rows, and make the factor triangular again by Givens rotations."""
    for row in range(leaving, size - 1):
        for column in range(row + 2):
            lower[row, column] = lower[row + 1, column]
    for column in range(leaving, size - 1):
        length = math.hypot(lower[column, column], lower[column, column + 1])
        cosine, sine = lower[column, column] / length, lower[column, column + 1] / length
        for row in range(column, size - 1):
            left, right = lower[row, column], lower[row, column + 1]
            lower[row, column] = cosine * left + sine * right
            lower[row, column + 1] = cosine * right - sine * left


@compiled_in_place
def solve(lower: FloatArray, size: int, target: FloatArray, solution: FloatArray) -> None:
    """Solve L L' solution = target in `size` unknowns, by forward and back substitution."""
    for row in range(size):
        known = 0.0
        for column in range(row):
            known += lower[row, column] * solution[column]
        solution[row] = (target[row] - known) / lower[row, row]
    for row in range(size - 1, -1, -1):
        solved = solution[row] / lower[row, row]
        solution[row] = solved
        for column in range(row):
            solution[column] -= lower[row, column] * solved
