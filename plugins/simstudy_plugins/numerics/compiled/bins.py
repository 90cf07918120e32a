"""Features cut into bins, so that a tree finds its splits from histograms."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.compiled.jit import compiled


@attrs.frozen(eq=False)
class Bins:
    """The bins of p features, numbered one after another.

    Attributes:
        first: Each feature's first bin, and then the number of all the bins, `(p + 1,)`.
        upper: Each bin's upper end, which is infinite for a feature's last. For a category, the
            code of each level that has a bin, and the last bin is for all other levels.
        is_category: Which features are the codes of unordered levels, `(p,)`.
    """

    first: IntArray
    upper: FloatArray
    is_category: BoolArray

    @classmethod
    def fit(cls, x: FloatArray, is_category: BoolArray, most: int, min_leaf: int) -> Bins:
        """Cut each column of `x`, `(n, p)`, into about `most` bins of equal counts, or fewer.

        A category has a bin for each level with rows enough to fill a leaf.
        """
        columns = np.array(x.T, dtype=np.float64, order="C")
        columns.sort()
        if not np.isfinite(columns[:, [0, -1]]).all():
            raise ValueError("a feature is not finite")
        first, upper = _cut(columns, is_category, most, min_leaf)
        return cls(first, upper, is_category)

    def of(self, x: FloatArray) -> IntArray:
        """The bin of each value of `x`, `(m, p)`."""
        x = np.ascontiguousarray(x, dtype=np.float64)
        if np.isnan(x).any():
            raise ValueError("a feature is not finite")
        # Numba indexes sooner by a number that cannot be negative.
        bins = np.empty(x.shape, dtype=np.uint32)
        _look_up(x, self.first, self.upper, self.is_category, bins)
        return bins


@compiled
def _cut(
    columns: FloatArray, is_category: BoolArray, most: int, min_leaf: int
) -> tuple[IntArray, FloatArray]:
    """`Bins.first` and `Bins.upper`, from sorted columns, `(p, n)`."""
    first = np.zeros(len(columns) + 1, dtype=np.intp)
    upper = np.empty(columns.size + len(columns))
    for j in range(len(columns)):
        values, counts = _tally(columns[j])
        if is_category[j]:
            count = _frequent_levels(values, counts, min_leaf, upper[first[j] :])
        else:
            count = _equal_counts(values, counts, most, upper[first[j] :])
        upper[first[j] + count] = np.inf
        first[j + 1] = first[j] + count + 1
    return first, upper[: first[-1]].copy()


@compiled
def _tally(column: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The distinct values of a sorted column, and their counts."""
    values, counts = np.empty(len(column)), np.zeros(len(column))
    distinct = 0
    for i in range(len(column)):
        if i == 0 or column[i] != column[i - 1]:
            values[distinct] = column[i]
            distinct += 1
        counts[distinct - 1] += 1
    return values[:distinct], counts[:distinct]


@compiled
def _frequent_levels(codes: FloatArray, counts: FloatArray, least: int, kept: FloatArray) -> int:
    """Write the codes that have at least so many rows, and return their number."""
    count = 0
    for k in range(len(codes)):
        if counts[k] >= least:
            kept[count] = codes[k]
            count += 1
    return count


@compiled
def _equal_counts(values: FloatArray, counts: FloatArray, most: int, cuts: FloatArray) -> int:
    """Write cuts midway between values, and return their number. A frequent value is set apart."""
    full_bin = counts.sum() / most
    capped_total = 0.0
    for k in range(len(values)):
        capped_total += min(counts[k], full_bin)

    spacing = capped_total / most
    count, below, next_cut = 0, 0.0, spacing
    for k in range(len(values) - 1):
        below += min(counts[k], full_bin)
        is_beside_frequent = max(counts[k], counts[k + 1]) >= full_bin
        if len(values) <= most or is_beside_frequent or below >= next_cut:
            cuts[count] = (values[k] + values[k + 1]) / 2
            count += 1
            next_cut = spacing * (below // spacing + 1)
    return count


@compiled
def _look_up(
    x: FloatArray, first: IntArray, upper: FloatArray, is_category: BoolArray, bins: IntArray
) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            # A bisection whose only branch is a choice of numbers, which is never mispredicted.
            low, width = first[j], first[j + 1] - first[j]
            while width > 1:
                half = width // 2
                low += half if upper[low + half - 1] < x[i, j] else 0
                width -= half
            is_other_level = is_category[j] and upper[low] != x[i, j]
            bins[i, j] = first[j + 1] - 1 if is_other_level else low
