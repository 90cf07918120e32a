"""How a column is shown to the networks of the nodes after it."""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Float32Array

#: The most categories that a network tells apart, as inputs or as outputs.
MOST_CLASSES = 32
#: An ordered column with at most this many values has an indicator at each.
FEW_VALUES = 12

#: Any other ordered column has one at each value with more than this fraction of the rows.
_HEAP_FRACTION = 0.1
#: The normal score is interpolated between this many quantiles.
_KNOTS = 32
#: A standardised value is clipped here, so that an outlier cannot swamp a network.
_MOST_SDS = 5


@attrs.frozen(eq=False, slots=False)
class ColumnEncoder:
    """Turns a column into `width` inputs, in this order:

    - centred indicators: of each common category, or of exceeding each common ordered value;
    - for an ordered column of over two values, its normal score and its standardised value;
    - for an incomplete column, an indicator of being missing, where the other inputs are 0.
    """

    marginal: Marginal
    unordered: bool
    incomplete: bool

    @cached_property
    def width(self) -> int:
        """The number of inputs."""
        width = len(self._indicated)
        if self.is_graded:
            width += 2
        if self.incomplete:
            width += 1
        return width

    def write(self, column: FloatArray, inputs: Float32Array) -> None:
        """Encode a column of `(replicates, n)` into `inputs`, which is `(replicates, width, n)`."""
        indicator_count = len(self._indicated)
        for row, position in enumerate(self._indicated):
            value = self.marginal.values[position]
            if self.unordered:
                inputs[:, row] = (column == value) - self._frequencies[position]
            else:
                inputs[:, row] = (column > value) - (1 - self._cumulative[position])
        if self.is_graded:
            mean, sd = self._mean_and_sd
            inputs[:, indicator_count] = np.interp(column, *self._knots_and_scores)
            inputs[:, indicator_count + 1] = ((column - mean) / sd).clip(-_MOST_SDS, _MOST_SDS)
        if self.incomplete:
            is_missing = np.isnan(column)
            np.copyto(inputs, 0, where=is_missing[:, None])
            inputs[:, -1] = is_missing

    @property
    def is_graded(self) -> bool:
        """Whether the size of a value says more than the indicators do."""
        return not self.unordered and len(self.marginal.values) > 2

    @cached_property
    def _frequencies(self) -> FloatArray:
        frequencies: FloatArray = self.marginal.counts / self.marginal.counts.sum()
        return frequencies

    @cached_property
    def _cumulative(self) -> FloatArray:
        return self._frequencies.cumsum()

    @cached_property
    def _indicated(self) -> IntArray:
        """The positions of the distinct values that have an indicator."""
        if self.unordered:
            return np.argsort(-self.marginal.counts, kind="stable")[:MOST_CLASSES]
        least_frequency = 0 if len(self.marginal.values) <= FEW_VALUES else _HEAP_FRACTION
        return np.flatnonzero(self._frequencies[:-1] > least_frequency)

    @cached_property
    def _knots_and_scores(self) -> tuple[FloatArray, FloatArray]:
        """Some values, and the normal scores of their mid-ranks.

        The score jumps after a common value, so that value and the next are both knots.
        """
        values = self.marginal.values
        quantiles = np.searchsorted(self._cumulative, np.linspace(0, 1, _KNOTS))
        quantiles = quantiles.clip(max=len(values) - 1)
        knots = np.unique(np.r_[quantiles, self._indicated, self._indicated + 1])
        mid_ranks = self._cumulative - self._frequencies / 2
        return values[knots], normal_quantile(mid_ranks[knots])

    @cached_property
    def _mean_and_sd(self) -> tuple[float, float]:
        values, counts = self.marginal.values, self.marginal.counts
        mean = np.average(values, weights=counts)
        variance = np.average((values - mean) ** 2, weights=counts)
        return float(mean), float(np.sqrt(variance))
