"""The best split of a tree's leaf, from histograms of its rows.

A histogram, `(bins, 2)`, holds each bin's sum of residuals r and of weights w. A leaf predicts
sum(r) / sum(w), which is Newton's step, and a split gains by how much it raises the leaves' total
of sum(r)^2 / sum(w).
"""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.compiled.jit import compiled, compiled_in_place

#: A leaf of a growing tree. It is the tree's `node`, and holds the rows from `start` to `stop`,
#: whose sums are `residual` and `weight`. Its best split sends to the left the bins of a `feature`
#: from `low` to `high`.
LEAF = np.dtype(
    [(name, np.intp) for name in ("node", "start", "stop", "feature", "low", "high")]
    + [(name, float) for name in ("residual", "weight", "gain", "left_residual", "left_weight")]
)

#: On the standard scale, a smaller gain or a bin of less weight is only rounding.
_ROUNDING = 1e-12
#: Probabilities near 0 or 1 leave little weight, and a leaf with less would take a wild step.
_LEAST_WEIGHT = 1e-3


@compiled_in_place
def fill_histogram(
    histogram: FloatArray,
    bins: IntArray,
    first: IntArray,
    features: IntArray,
    rows: IntArray,
    residuals: FloatArray,
    weights: FloatArray,
) -> None:
    """Sum some `rows` into the bins of some `features`. `bins` is `(n, p)`."""
    for j in features:
        of_feature = histogram[first[j] : first[j + 1]]
        for b in range(len(of_feature)):
            of_feature[b, 0] = of_feature[b, 1] = 0.0
    for k in range(len(rows)):
        i = rows[k]
        residual, weight = residuals[i], weights[i]
        for position in range(len(features)):
            b = bins[i, features[position]]
            histogram[b, 0] += residual
            histogram[b, 1] += weight


@compiled_in_place
def find_split(
    leaf: np.void,
    histogram: FloatArray,
    first: IntArray,
    is_category: BoolArray,
    features: IntArray,
    min_leaf: int,
) -> bool:
    """Write the best split on one of `features` into `leaf`, and return whether there is any.

    A number splits at a threshold, and a category into one level and the rest. As in LightGBM, a
    side's share of the weight stands for its share of the rows.
    """
    residual, weight = leaf["residual"], leaf["weight"]
    row_weight = weight / (leaf["stop"] - leaf["start"])
    least_weight = max((min_leaf - 0.5) * row_weight, _LEAST_WEIGHT)
    best_gain, best_feature, best_bin = _ROUNDING, -1, 0
    for j in features:
        of_feature = histogram[first[j] : first[j + 1] - 1]
        if is_category[j]:
            gain, b = _best_level(of_feature, residual, weight, least_weight)
        else:
            gain, b = _best_threshold(of_feature, residual, weight, least_weight)
        if gain > best_gain:
            best_gain, best_feature, best_bin = gain, j, first[j] + b
    if best_feature < 0:
        return False

    low = high = best_bin
    if not is_category[best_feature]:
        low, high = first[best_feature], _middle_of_gap(histogram, best_bin)
    left_residual = left_weight = 0.0
    for b in range(low, high + 1):
        left_residual += histogram[b, 0]
        left_weight += histogram[b, 1]
    leaf["gain"], leaf["feature"] = best_gain, best_feature
    leaf["low"], leaf["high"] = low, high
    leaf["left_residual"], leaf["left_weight"] = left_residual, left_weight
    return True


@compiled
def _gain(left_residual: float, left_weight: float, residual: float, weight: float) -> float:
    contrast = left_residual * weight - residual * left_weight
    return contrast * contrast / (left_weight * (weight - left_weight) * weight)


@compiled_in_place
def _best_threshold(
    histogram: FloatArray, residual: float, weight: float, least_weight: float
) -> tuple[float, int]:
    """The largest gain from sending the bins up to one to the left, and that bin."""
    best_gain, best_bin = 0.0, 0
    left_residual = left_weight = 0.0
    for b in range(len(histogram)):
        left_residual += histogram[b, 0]
        left_weight += histogram[b, 1]
        if weight - left_weight < least_weight:
            break
        if left_weight >= least_weight:
            gain = _gain(left_residual, left_weight, residual, weight)
            if gain > best_gain:
                best_gain, best_bin = gain, b
    return best_gain, best_bin


@compiled_in_place
def _best_level(
    histogram: FloatArray, residual: float, weight: float, least_weight: float
) -> tuple[float, int]:
    """The largest gain from sending one bin to the left, and that bin."""
    best_gain, best_bin = 0.0, 0
    for b in range(len(histogram)):
        if least_weight <= histogram[b, 1] <= weight - least_weight:
            gain = _gain(histogram[b, 0], histogram[b, 1], residual, weight)
            if gain > best_gain:
                best_gain, best_bin = gain, b
    return best_gain, best_bin


@compiled_in_place
def _middle_of_gap(histogram: FloatArray, threshold: int) -> int:
    """Of the thresholds that divide the rows alike, the middle one serves new rows best."""
    below, above = threshold, threshold + 1
    while math.fabs(histogram[below, 1]) < _ROUNDING:
        below -= 1
    while math.fabs(histogram[above, 1]) < _ROUNDING:
        above += 1
    return (below + above - 1) // 2
