"""A design's whitened columns X R, where R R' is the inverse of X'WX, as clusters need them.

The hat matrix is their product with themselves, and a cluster needs only its own rows of it.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.numerics.clusters import Clusters
from simstudy_plugins.numerics.levels import Levels
from simstudy_plugins.numerics.matrices import times


@attrs.frozen(eq=False)
class WhitenedColumns:
    """X R, written out.

    Attributes:
        root: R, `(replicates, p, p)`.
        columns: X R, `(replicates, n, p)`.
    """

    root: FloatArray
    columns: FloatArray

    def combine(self, columns: FloatArray, contrast: FloatArray) -> FloatArray:
        """C R'c, `(replicates, n)`, for C in the form of `columns` and c `(replicates, p)`."""
        return (columns @ (contrast[:, None] @ self.root).mT)[:, :, 0]


@attrs.frozen(eq=False, slots=False)
class WhitenedLevels:
    """That of a `CategoryDesign`: the other terms' whitened columns, and the scaled indicators.

    Most indicators are 0 throughout a cluster, so each cluster keeps only those of its own levels.

    Attributes:
        others: The other terms less their levels' means, whitened.
        clusters: The block's clusters.
        levels: The category.
        means: Those means, `(replicates, q, levels)`.
        scale: The reciprocal square root of each level's weight, `(replicates, levels)`.
    """

    others: WhitenedColumns
    clusters: Clusters
    levels: Levels
    means: FloatArray
    scale: FloatArray

    @cached_property
    def columns(self) -> FloatArray:
        """X R, `(replicates, n, q + k)`, where k is the most levels that a cluster has."""
        is_in_level = self._own_levels == self.levels.codes[:, :, None]
        indicators = is_in_level * self.levels.in_each_row(self.scale)[:, :, None]
        return np.concatenate([self.others.columns, indicators], axis=2)

    def combine(self, columns: FloatArray, contrast: FloatArray) -> FloatArray:
        """As `WhitenedColumns.combine`."""
        replicates, q, _ = self.means.shape
        on_levels = contrast[:, q:]
        on_others = contrast[:, :q] - times(self.means, on_levels)
        scaled = np.pad(on_levels * self.scale, [(0, 0), (0, 1)])
        in_rows = scaled[np.arange(replicates)[:, None, None], self._own_levels]
        through_levels: FloatArray = np.vecdot(columns[:, :, q:], in_rows)
        return self.others.combine(columns[:, :, :q], on_others) + through_levels

    @cached_property
    def _own_levels(self) -> IntArray:
        return self.levels.in_own_cluster(self.clusters)


#: The whitened columns of either kind of design.
Whitened = WhitenedColumns | WhitenedLevels
