"""Standing in for the values that only one row has, so that a stored fit holds none of them.

This is microaggregation. Such values are taken in order, in groups
of five, and only the groups' means are used. It is not differential privacy.
"""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import FloatArray, IntArray

#: The fewest values in a group.
GROUP_SIZE = 5
#: Stand-ins sit this far off whole ranks. It is irrational, so that none lands on the column's
#: grid, where it might be some row's value after all.
_RANK_OFFSET = math.sqrt(2) / 100


def blurred(
    values: FloatArray, counts: IntArray, masses: FloatArray, limits: tuple[float, float]
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Distinct values in order, with their counts and masses, and no value that was seen once.

    Those become stand-ins within `limits`. If they are too few for a group, each joins the nearest
    repeated value, and if there is none of those either, nothing is left.
    """
    is_single = counts == 1
    values, masses = values.copy(), masses.copy()
    singles, repeated = values[is_single], values[~is_single]
    if len(singles) >= GROUP_SIZE:
        groups = np.arange(len(singles)) * (len(singles) // GROUP_SIZE) // len(singles)
        values[is_single] = _stand_ins(singles, groups, limits)
        # A smoothed mass tells the distance to a value's neighbours, so it is averaged too.
        masses[is_single] = _group_means(masses[is_single], groups)[groups]
    elif len(repeated):
        values[is_single] = repeated[nearest_positions(repeated, singles)]
    else:
        return values[:0], counts[:0], masses[:0]
    distinct, positions = np.unique(values, return_inverse=True)
    merged_counts = np.bincount(positions, counts).astype(int)
    return distinct, merged_counts, np.bincount(positions, masses).astype(float)


def nearest_positions(values: FloatArray, column: FloatArray) -> IntArray:
    """Where the nearest of the sorted `values` stands, for each entry. NaN gets the last."""
    positions: IntArray = np.searchsorted(values[:-1] + np.diff(values) / 2, column)
    return positions


def _stand_ins(singles: FloatArray, groups: IntArray, limits: tuple[float, float]) -> FloatArray:
    """Evenly spaced values about each group's mean.

    The spacing is the lesser of the slopes to the means on either side, so groups do not overlap.
    """
    ranks = np.arange(len(singles), dtype=float)
    means = _group_means(singles, groups)
    mid_ranks = _group_means(ranks, groups)
    if len(means) == 1:
        spacings = np.array([singles.std() / ranks.std()])
    else:
        slopes = np.diff(means) / np.diff(mid_ranks)
        spacings = np.minimum(np.r_[np.inf, slopes], np.r_[slopes, np.inf])
    room = np.minimum(means - limits[0], limits[1] - means)
    spacings = np.minimum(spacings, room / (np.bincount(groups) / 2))
    stand_ins: FloatArray = means[groups] + spacings[groups] * (
        ranks - mid_ranks[groups] + _RANK_OFFSET
    )
    return stand_ins


def _group_means(values: FloatArray, groups: IntArray) -> FloatArray:
    means: FloatArray = np.bincount(groups, values) / np.bincount(groups)
    return means
