"""Telling a column's heaps from its sampling noise.

A generator that repeats its training counts repeats their noise, and a classifier finds it. So
each distinct value is either a heap, which keeps its count, or part of a smooth density.
"""

from __future__ import annotations

import numpy as np

from simstudy.expressions import normal_cdf
from simstudy.interfaces import FloatArray, IntArray

#: So few distinct values show no density, and keep their counts.
_FEW_VALUES = 8
_EM_ROUNDS = 12
#: EM starts by taking a count of this many times the median for a heap, almost surely.
_HEAP_MULTIPLE, _HEAP_SMOOTH_PROBABILITY = 10, 0.01
#: The prior probability that a value is smooth: at first, and at most, so a heap stays possible.
_FIRST_PRIOR, _HIGHEST_PRIOR = 0.9, 0.99
#: A box filter reaches over `scale * distinct ** power` values on either side: a bandwidth that
#: takes in more values, but a smaller part of them, as the column grows.
_WINDOW_SCALE, _WINDOW_POWER = 0.25, 0.7
#: Three box filters are nearly a normal kernel, in linear time.
_BOX_FILTERS = 3


def smoothed_counts(values: FloatArray, counts: IntArray) -> FloatArray:
    """The expected count of each distinct value, by EM over which of them are heaps.

    A smooth value's count is Poisson, about its width times the local density. A heap's count k
    has the heavy-tailed probability 1 / (k (k + 1)). All arrays are `(distinct values,)`.
    """
    if len(values) <= _FEW_VALUES:
        return counts.astype(float)
    widths = _widths(values)
    heap_likelihood = 1 / (counts * (counts + 1.0))
    looks_heaped = counts > _HEAP_MULTIPLE * np.median(counts)
    p_smooth: FloatArray = np.where(looks_heaped, _HEAP_SMOOTH_PROBABILITY, 1.0)
    prior = _FIRST_PRIOR
    for _ in range(_EM_ROUNDS):
        expected = widths * _local_average(p_smooth * counts) / _local_average(p_smooth * widths)
        # Dividing by P(count > 0) allows for the values that were never seen.
        joint = prior * _poisson_probability(counts, expected) / -np.expm1(-expected)
        p_smooth = joint / (joint + (1 - prior) * heap_likelihood)
        prior = min(float(p_smooth.mean()), _HIGHEST_PRIOR)

    smooth_part = p_smooth * expected
    smooth_part *= (p_smooth @ counts) / max(smooth_part.sum(), 1e-300)
    masses: FloatArray = smooth_part + (1 - p_smooth) * counts
    return masses


def _poisson_probability(counts: IntArray, mean: FloatArray) -> FloatArray:
    from scipy.special import gammaln

    probability: FloatArray = np.exp(counts * np.log(mean) - mean - gammaln(counts + 1))
    return probability


def _local_average(series: FloatArray) -> FloatArray:
    """A kernel average over neighbouring distinct values, kept above 0."""
    from scipy.ndimage import uniform_filter1d

    window = 1 + 2 * round(_WINDOW_SCALE * len(series) ** _WINDOW_POWER)
    for _ in range(_BOX_FILTERS):
        series = uniform_filter1d(series, window, mode="constant")
    return np.maximum(series, 1e-12)


def _widths(values: FloatArray) -> FloatArray:
    """The length of the stretch nearest to each value, on a scale where they are roughly even.

    That scale is a smooth curve from value to rank, with its knots closer together in the tails.
    """
    from scipy.interpolate import PchipInterpolator

    last = len(values) - 1
    inner_knots = np.round(normal_cdf(np.linspace(-4, 4, 13)) * last)
    knots = np.unique(np.r_[0, inner_knots, last].astype(int))
    rank_of = PchipInterpolator(values[knots], knots)
    boundaries = np.r_[-0.5, rank_of((values[1:] + values[:-1]) / 2), last + 0.5]
    widths: FloatArray = np.maximum(np.diff(boundaries), 1e-9)
    return widths
