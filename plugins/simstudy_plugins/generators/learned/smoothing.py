"""Telling a column's heaps from its sampling noise.

A generator that repeats its training counts repeats their noise, and a classifier finds it. So
each distinct value is either a heap, which keeps its count, or part of a smooth density.
"""

from __future__ import annotations

import numpy as np

from simstudy.expressions import normal_cdf, special
from simstudy.interfaces import Array

_FEW_VALUES = 8
_ROUNDS = 12


def smoothed_counts(values: Array, counts: Array) -> Array:
    """Expected counts, by EM over which values are heaps."""
    from scipy.ndimage import uniform_filter1d

    if len(values) <= _FEW_VALUES:
        return counts.astype(float)
    window = 1 + 2 * round(0.25 * len(values) ** 0.7)

    def local(x: Array) -> Array:
        for _ in range(3):  # Three box filters are nearly a normal kernel, in linear time.
            x = uniform_filter1d(x, window, mode="constant")
        return np.maximum(x, 1e-12)

    widths, heap_chance = _widths(values), 1 / (counts * (counts + 1.0))
    is_smooth, prior = np.where(counts > 10 * np.median(counts), 0.01, 1.0), 0.9
    for _ in range(_ROUNDS):
        expected = widths * local(is_smooth * counts) / local(is_smooth * widths)
        # Poisson, given that the value was seen at all.
        logs = counts * np.log(expected) - expected - special("gammaln")(counts + 1)
        chance = prior * np.exp(logs) / -np.expm1(-expected)
        is_smooth = chance / (chance + (1 - prior) * heap_chance)
        prior = min(is_smooth.mean(), 0.99)
    shares = is_smooth * expected
    shares *= (is_smooth @ counts) / max(shares.sum(), 1e-300)
    return shares + (1 - is_smooth) * counts


def _widths(values: Array) -> Array:
    """The stretch nearest to each value, on a scale where the values are roughly even."""
    from scipy.interpolate import PchipInterpolator

    last = len(values) - 1
    knots = np.unique(
        np.r_[0, np.round(normal_cdf(np.linspace(-4, 4, 13)) * last), last].astype(int)
    )
    middles = PchipInterpolator(values[knots], knots)((values[1:] + values[:-1]) / 2)
    return np.maximum(np.diff(np.r_[-0.5, middles, last + 0.5]), 1e-9)
