"""The error of matching on a fitted propensity (Abadie and Imbens, 2016).

Their variance is that for a known score, less a term for the fit. Both can be far larger than their
difference, so estimating each apart gives a noisy error, and intervals that cover too seldom. Here
the same limit is one sum of squares, of the rows' terms in the estimate's linear form:

    ATE:  m1 - m0 - t   +  (2A - 1) (1 + K) e  +  the row's effect through the fit
    ATT:  A (Y - m0 - t)  -  (1 - A) K e       +  the row's effect through the fit

where m is an arm's mean outcome given the score, e = Y - m, and K a row's use as a match.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray, IntArray

#: Scores whose logits vary less than this within a window are taken as tied, and give no slope.
_LEAST_VARIANCE = 1e-9
#: A row whose leverage is this near to 1 has no residual.
_FULL_LEVERAGE = 1e-6


class Smooth(NamedTuple):
    """An arm's mean outcome given the score, for every row `(n,)`, and its own rows' residuals."""

    means: FloatArray
    residuals: FloatArray


def smooth(score: FloatArray, y: FloatArray, rows: IntArray) -> Smooth:
    """A local linear regression of y on the score among `rows`. The first two are `(n,)`.

    A window reaches sqrt(len(rows)) rows to either side, and holds every tie of its centre.
    """
    order = rows[np.argsort(score[rows], kind="stable")]
    centre = y[rows].mean()
    x, values = score[order], y[order] - centre
    start, stop = _windows(x, score)
    size = stop - start

    def window_mean(terms: FloatArray) -> FloatArray:
        running = np.concatenate([[0], np.cumsum(terms)])
        mean: FloatArray = (running[stop] - running[start]) / size
        return mean

    mean_x, mean_y = window_mean(x), window_mean(values)
    variance = window_mean(x**2) - mean_x**2
    variance[variance < _LEAST_VARIANCE] = np.inf
    slope = (window_mean(x * values) - mean_x * mean_y) / variance
    distance = np.clip(score, x[start], x[stop - 1]) - mean_x  # It does not extrapolate.
    means = centre + mean_y + slope * distance

    unexplained = (1 - (1 + distance**2 / variance) / size)[rows]
    unexplained[unexplained < _FULL_LEVERAGE] = np.inf
    return Smooth(means, (y - means)[rows] / np.sqrt(unexplained))


def _windows(sorted_scores: FloatArray, queries: FloatArray) -> tuple[IntArray, IntArray]:
    """Where each query's window starts and stops among the sorted scores. No tie is split."""
    count = len(sorted_scores)
    first_tie = np.searchsorted(sorted_scores, queries, "left")
    after_ties = np.searchsorted(sorted_scores, queries, "right")
    width = min(2 * math.isqrt(count), count)
    start = np.clip((first_tie + after_ties - width) // 2, 0, count - width)
    return (
        np.searchsorted(sorted_scores, sorted_scores[start], "left"),
        np.searchsorted(sorted_scores, sorted_scores[start + width - 1], "right"),
    )
