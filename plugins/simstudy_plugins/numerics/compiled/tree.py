"""One regression tree on binned features, grown best leaf first (Ke and others, 2017)."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import AnyArray, BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.compiled.bins import Bins
from simstudy_plugins.numerics.compiled.jit import compiled, compiled_in_place
from simstudy_plugins.numerics.compiled.splits import LEAF, fill_histogram, find_split

#: A node of a tree. A row goes to the node `left` if its bin of a `feature` is from `low` to
#: `high`, and otherwise to the node after that. In a leaf `left` is 0, and `value` is predicted.
NODE = np.dtype(
    [(name, np.uint32) for name in ("feature", "low", "high", "left")] + [("value", float)]
)

#: The most bins, over all the leaves of a tree, whose histograms are kept.
_MOST_KEPT_BINS = 4_000_000


class Grower(NamedTuple):
    """What trees are grown on, and room to grow them in. Its arrays are changed in place.

    Attributes:
        bins: Each row's bin of each feature, `(n, p)`.
        first: As in `Bins`.
        is_category: As in `Bins`.
        min_leaf: The fewest rows in a leaf.
        features: Those that have more than one bin, in any order.
        tried: How many of them, drawn at random, each split chooses among.
        residuals: What the next tree is fitted to, `(n,)`.
        weights: Their variances under the model, `(n,)`.
        rows: The rows that it learns from, `(n,)`, with each leaf's side by side.
        spare_rows: Room to reorder them in, `(n,)`.
        leaves: A `LEAF` for each that a tree may have.
        histograms: One for each leaf, or a single one that all share, `(leaves or 1, bins, 2)`.
    """

    bins: IntArray
    first: IntArray
    is_category: BoolArray
    min_leaf: int
    features: IntArray
    tried: int
    residuals: FloatArray
    weights: FloatArray
    rows: IntArray
    spare_rows: IntArray
    leaves: AnyArray
    histograms: FloatArray


def new_grower(
    x: FloatArray, bins: Bins, most_leaves: int, min_leaf: int, feature_share: float
) -> Grower:
    """A grower for the features `x`, `(n, p)`, with every weight 1."""
    n, bin_count = len(x), len(bins.upper)
    features = np.flatnonzero(np.diff(bins.first) > 1).astype(np.uint32)
    tried = min(max(int(feature_share * len(features) + 0.5), 1), len(features))
    most_leaves = min(most_leaves, n)
    keeps_histograms = tried == len(features) and most_leaves * bin_count <= _MOST_KEPT_BINS
    return Grower(
        bins=bins.of(x),
        first=bins.first,
        is_category=bins.is_category,
        min_leaf=min_leaf,
        features=features,
        tried=tried,
        residuals=np.empty(n),
        weights=np.ones(n),
        rows=np.arange(n, dtype=np.uint32),
        spare_rows=np.empty(n, dtype=np.uint32),
        leaves=np.empty(most_leaves, dtype=LEAF),
        histograms=np.zeros((most_leaves if keeps_histograms else 1, bin_count, 2)),
    )


@compiled
def grow(grower: Grower, size: int, nodes: AnyArray, rng: np.random.Generator) -> int:
    """Grow a tree on the first `size` of `grower.rows`, into blank `nodes`. Count its leaves."""
    leaves = grower.leaves
    residual = weight = 0.0
    for i in grower.rows[:size]:
        residual += grower.residuals[i]
        weight += grower.weights[i]
    _place(leaves[0], 0, 0, size, residual, weight)

    count = 1
    by_gain = [(0.0, 0)]
    if not _can_split(grower, 0, -1, rng):
        by_gain.clear()
    while by_gain:
        _, parent = heapq.heappop(by_gain)
        _divide(grower, leaves[parent], leaves[count], nodes, 2 * count - 1)
        smaller, larger = count, parent
        count += 1
        if count == len(leaves):
            break
        for index, sibling in ((smaller, -1), (larger, smaller)):
            if _can_split(grower, index, sibling, rng):
                heapq.heappush(by_gain, (-leaves[index]["gain"], index))

    for leaf in leaves[:count]:
        if leaf["weight"] > 0:
            nodes[leaf["node"]]["value"] = leaf["residual"] / leaf["weight"]
    return count


@compiled
def _place(leaf: np.void, node: int, start: int, stop: int, residual: float, weight: float) -> None:
    leaf["node"], leaf["start"], leaf["stop"] = node, start, stop
    leaf["residual"], leaf["weight"] = residual, weight


@compiled_in_place
def _can_split(grower: Grower, index: int, sibling: int, rng: np.random.Generator) -> bool:
    """Find a leaf's best split, if it has one.

    A leaf with a smaller `sibling`, and not -1, has its parent's place. Where histograms are kept,
    its own is then the parent's less the sibling's, at no cost in rows.
    """
    leaf, histograms = grower.leaves[index], grower.histograms
    is_kept = len(histograms) > 1
    is_too_small = leaf["stop"] - leaf["start"] < 2 * grower.min_leaf
    if is_too_small and not is_kept:
        return False

    _draw_features(grower.features, grower.tried, rng)
    features = grower.features[: grower.tried]
    histogram = histograms[index if is_kept else 0]
    if is_kept and sibling >= 0:
        for b in range(len(histogram)):
            histogram[b, 0] -= histograms[sibling, b, 0]
            histogram[b, 1] -= histograms[sibling, b, 1]
    else:
        rows = grower.rows[leaf["start"] : leaf["stop"]]
        fill_histogram(
            histogram, grower.bins, grower.first, features, rows, grower.residuals, grower.weights
        )
    if is_too_small:
        return False
    return find_split(leaf, histogram, grower.first, grower.is_category, features, grower.min_leaf)


@compiled_in_place
def _draw_features(features: IntArray, count: int, rng: np.random.Generator) -> None:
    """Put `count` random features first, by the first steps of a shuffle."""
    if count < len(features):
        for k in range(count):
            drawn = k + int(rng.random() * (len(features) - k))
            features[k], features[drawn] = features[drawn], features[k]


@compiled_in_place
def _divide(grower: Grower, leaf: np.void, new: np.void, nodes: AnyArray, left: int) -> None:
    """Make a leaf's split, into the nodes from `left`. It becomes the larger child."""
    node = nodes[leaf["node"]]
    node["feature"], node["low"], node["high"] = leaf["feature"], leaf["low"], leaf["high"]
    node["left"] = left

    start, stop = leaf["start"], leaf["stop"]
    middle = start + _partition(grower.rows[start:stop], grower.spare_rows, grower.bins, node)
    left_residual, left_weight = leaf["left_residual"], leaf["left_weight"]
    right_residual, right_weight = leaf["residual"] - left_residual, leaf["weight"] - left_weight
    on_left, on_right = (new, leaf) if middle - start < stop - middle else (leaf, new)
    _place(on_left, left, start, middle, left_residual, left_weight)
    _place(on_right, left + 1, middle, stop, right_residual, right_weight)


@compiled_in_place
def _partition(rows: IntArray, spare: IntArray, bins: IntArray, node: np.void) -> int:
    """Put first the rows that go left, and return their number."""
    feature, low, high = node["feature"], node["low"], node["high"]
    left_count = np.uintp(0)
    right_count = np.uintp(0)
    for k in range(len(rows)):
        # Each row is written to both sides and counted on one: a branch is often mispredicted.
        i = rows[k]
        rows[left_count] = spare[right_count] = i
        goes_left = (low <= bins[i, feature]) & (bins[i, feature] <= high)
        left_count += np.uintp(goes_left)
        right_count += np.uintp(not goes_left)
    for k in range(right_count):
        rows[left_count + np.uintp(k)] = spare[k]
    return int(np.intp(left_count))


@compiled
def sum_of_trees(trees: AnyArray, bins: IntArray) -> FloatArray:
    """The total of trees, `(trees, nodes)`, at each row of `bins`, `(m, p)`.

    All the rows go down a level at a time, and those at a leaf drop out. A row's own way down
    would end in a branch that is often mispredicted.
    """
    total = np.zeros(len(bins))
    reached = np.empty(len(bins), dtype=np.uint32)
    moving = np.empty(len(bins), dtype=np.uint32)
    for nodes in trees:
        for i in range(len(bins)):
            reached[i], moving[i] = 0, i
        count = len(bins) if nodes[0]["left"] else 0
        while count:
            still_moving = np.uintp(0)
            for k in range(count):
                i = moving[k]
                node = nodes[reached[i]]
                b = bins[i, node["feature"]]
                child = node["left"] + np.uint32((b < node["low"]) | (b > node["high"]))
                reached[i], moving[still_moving] = child, i
                still_moving += np.uintp(nodes[child]["left"] > 0)
            count = int(np.intp(still_moving))
        for i in range(len(bins)):
            total[i] += nodes[reached[i]]["value"]
    return total
