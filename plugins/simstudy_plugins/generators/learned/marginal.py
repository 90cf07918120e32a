"""An ordered column's own distribution, as a map between its values and normal scores.

An observed value is an interval of scores, so binary, integer, heaped and zero-inflated
columns need no special case, and a standard normal score gives the right marginal.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.expressions import normal_cdf, normal_quantile
from simstudy.interfaces import AnyArray, FloatArray, IntArray
from simstudy_plugins.generators.learned.blurring import blurred, nearest_positions
from simstudy_plugins.generators.learned.smoothing import smoothed_counts

#: The least and greatest log SD of a normal component of a score.
LOG_SD_LIMITS = (-4.0, 1.5)

#: Values are looked up in `_CELLS` equal cells of scores, within `_SCORE_LIMIT` of 0.
_SCORE_LIMIT, _CELLS = 6.0, 2**15
#: A narrower interval of scores would lose its probability to rounding in single precision.
_NARROWEST_INTERVAL = 0.01
#: The table of means has this many log SDs, and a location for every so many cells.
_MEAN_TABLE_SDS, _MEAN_TABLE_STRIDE = 160, 8
#: A column has unseen values if more than this fraction, and number, of its values occur once.
_SINGLETON_FRACTION, _SINGLETON_COUNT = 0.15, 3
#: An exponential tail takes its scale from this many extreme values, and ends after so many scales.
_TAIL_VALUES, _TAIL_LENGTH = 5, 2
#: A column that ends within a tenth below one of these is taken for a proportion or a percentage.
_CEILINGS, _NEAR_CEILING = (1, 100), 0.9
#: A column's precision is the fewest decimals that write over this fraction of its values.
_MOST_DECIMALS, _ROUND_FRACTION = 6, 0.9


def decimals_of(values: FloatArray) -> int | None:
    """The number of decimals that nine in ten of the values are written to, if there is one."""
    for decimals in range(_MOST_DECIMALS + 1):
        rounded = values.round(decimals)
        # Stata and others store numbers in single precision.
        is_round = (values == rounded) | (values == rounded.astype(np.float32))
        if is_round.mean() > _ROUND_FRACTION:
            return decimals
    return None


def rounded(values: FloatArray, decimals: int | None) -> FloatArray:
    """The values to so many decimals, or as they are."""
    if decimals is None:
        return values
    return values.round(decimals) + 0.0  # Adding 0 turns -0.0 into 0.0.


def _natural_limits(least: float, greatest: float) -> tuple[float, float]:
    """The data's sign, and 1 or 100 where the data come close to it."""
    if least < 0:
        return -math.inf, (0 if greatest <= 0 else math.inf)
    for ceiling in _CEILINGS:
        if _NEAR_CEILING * ceiling < greatest <= ceiling:
            return 0, ceiling
    return 0, math.inf


class _Cells(NamedTuple):
    """The value at the start of each cell of scores, and its rise across the cell."""

    start: FloatArray
    rise: FloatArray


@attrs.frozen(eq=False, slots=False)
class Marginal:
    """A column's distribution. Each array is `(distinct values,)`.

    Attributes:
        values: The distinct values, in order.
        counts: How often each was seen.
        masses: The counts that draws follow: smoothed, or `counts` itself.
        decimals: The column's precision, if it has one.
        is_blurred: Whether the values seen once are stand-ins, to be drawn at that precision.
    """

    values: FloatArray
    counts: IntArray
    masses: AnyArray
    decimals: int | None
    is_blurred: bool = False

    @classmethod
    def of(cls, column: FloatArray, smooth: bool = False) -> Marginal:
        """The distribution of the values that are not missing. With none, it is a point at 0."""
        observed = column[~np.isnan(column)]
        if not len(observed):
            observed = np.zeros(1)
        values, counts = np.unique(observed, return_counts=True)
        masses = smoothed_counts(values, counts) if smooth else counts
        return cls(values, counts, masses, decimals_of(values))

    def blurred(self) -> Marginal:
        """Nearly the same distribution, with no value that only one row has."""
        floor, ceiling = _natural_limits(self.values[0], self.values[-1])
        if self.counts[0] > 1:
            floor = self.values[0]
        if self.counts[-1] > 1:
            ceiling = self.values[-1]
        masses = self.masses.astype(float)
        values, counts, masses = blurred(self.values, self.counts, masses, (floor, ceiling))
        if not len(values):
            return Marginal.of(values)
        return Marginal(values, counts, masses, self.decimals, is_blurred=True)

    def __getstate__(self) -> dict[str, object]:
        """The fields alone: the cached tables are large, and quick to rebuild in a worker."""
        return attrs.asdict(self)

    def positions(self, column: FloatArray) -> IntArray:
        """Where each entry's nearest value stands. A missing one gets the last position."""
        return nearest_positions(self.values, column)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that can be drawn."""
        least, greatest = self.value(np.array([-_SCORE_LIMIT, _SCORE_LIMIT]))
        return float(least), float(greatest)

    def score_intervals(self, column: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The lower and upper scores between which each entry lies."""
        edges = normal_quantile(self._cumulative).clip(-2 * _SCORE_LIMIT, 2 * _SCORE_LIMIT)
        positions = self.positions(column)
        lower, upper = edges[positions], edges[positions + 1]
        widening = np.maximum(_NARROWEST_INTERVAL - (upper - lower), 0) / 2
        return lower - widening, upper + widening

    def value(self, scores: FloatArray) -> FloatArray:
        """The value at each score: the quantile of Phi(score)."""
        cells_per_unit = _CELLS / (2 * _SCORE_LIMIT)
        position = ((scores + _SCORE_LIMIT) * cells_per_unit).clip(0, _CELLS - 1e-6)
        cell = position.astype(np.intp)
        cells = _Cells(self._cells.start.take(cell), self._cells.rise.take(cell))
        return self._value_within(cells, position - cell)

    def mean(self, location: FloatArray, sd: FloatArray) -> FloatArray:
        """E[value(Z)] for a score Z ~ N(location, sd^2). The arguments broadcast."""
        if len(self.values) == 2:
            p_higher = normal_cdf((location - self._threshold) / sd)
            mean: FloatArray = self.values[0] + np.ptp(self.values) * p_higher
            return mean
        rows, columns = self._mean_table.shape
        row = (np.log(sd) - LOG_SD_LIMITS[0]) / np.ptp(LOG_SD_LIMITS) * (rows - 1)
        column = (location / (4 * _SCORE_LIMIT) + 0.5) * columns - 0.5
        return _bilinear(self._mean_table, row, column)

    @cached_property
    def _cumulative(self) -> FloatArray:
        """The distribution function below each value, and then 1."""
        cumulative: FloatArray = np.r_[0, self.masses.cumsum() / self.masses.sum()]
        return cumulative.clip(max=1)

    @cached_property
    def _cells(self) -> _Cells:
        """The quantile function, on the grid of scores.

        Where many values were seen only once there are others still unseen, and it is continuous.
        Otherwise it steps from one observed value to the next.
        """
        edges = normal_cdf(np.linspace(-_SCORE_LIMIT, _SCORE_LIMIT, _CELLS + 1))
        singletons = np.count_nonzero(self.counts == 1)
        if singletons > max(_SINGLETON_FRACTION * len(self.values), _SINGLETON_COUNT):
            quantiles = self._round_ends(self._continuous_quantiles(edges))
            return self._round_stand_ins(_Cells(quantiles[:-1], np.diff(quantiles).clip(0)))
        middles = (edges[1:] + edges[:-1]) / 2
        positions = np.searchsorted(self._cumulative[1:-1], middles)
        return self._round_stand_ins(_Cells(self.values[positions], np.zeros(_CELLS)))

    def _round_stand_ins(self, cells: _Cells) -> _Cells:
        """Round the flat cells at stand-ins, which `_value_within` takes for observed values."""
        if not self.is_blurred or self.decimals is None:
            return cells
        is_stand_in = (cells.rise == 0) & ~np.isin(cells.start, self.values[self.counts > 1])
        start = np.where(is_stand_in, rounded(cells.start, self.decimals), cells.start)
        return _Cells(start, cells.rise)

    def _continuous_quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Quantiles that fall between the observed values too.

        As in absolute discounting, each value gives up n1 / (n1 + 2 n2) of one count to the
        stretches on either side, where nk values were seen k times. An extreme that was seen once
        gives its outer half to a short exponential tail.
        """
        values, cumulative = self.values, self._cumulative
        n1 = np.count_nonzero(self.counts == 1)
        n2 = np.count_nonzero(self.counts == 2)
        discount = n1 / (n1 + 2 * n2)
        inset = discount / self.counts * np.diff(cumulative) / 2
        knots = np.column_stack([cumulative[:-1] + inset, cumulative[1:] - inset]).ravel()
        quantiles: FloatArray = np.interp(probabilities, knots, np.repeat(values, 2))

        extremes = min(_TAIL_VALUES, len(values) - 1)
        if self.counts[0] == 1:
            scale = values[extremes] - values[:extremes].mean()
            quantiles -= scale * np.log(knots[0] / probabilities).clip(0, _TAIL_LENGTH)
        if self.counts[-1] == 1:
            scale = values[-extremes:].mean() - values[-extremes - 1]
            quantiles += scale * np.log((1 - knots[-1]) / (1 - probabilities)).clip(0, _TAIL_LENGTH)
        return quantiles.clip(*self._limits())

    def _limits(self) -> tuple[float, float]:
        """Draws keep the natural limits, and positive ones stay above half of the least."""
        least = self.values[0]
        floor, ceiling = _natural_limits(least, self.values[-1])
        if least > 0:
            floor = least / 2
            if self.is_blurred and self.decimals is not None:
                floor = max(floor, 10.0**-self.decimals)
        return floor, ceiling

    def _round_ends(self, quantiles: FloatArray) -> FloatArray:
        """Round the flat ends of the tails, which `_value_within` takes for observed values."""
        if self.decimals is None:
            return quantiles
        is_end = (quantiles == quantiles[0]) | (quantiles == quantiles[-1])
        is_observed = np.isin(quantiles, self.values[[0, -1]])
        return np.where(is_end & ~is_observed, quantiles.round(self.decimals), quantiles)

    def _value_within(self, cells: _Cells, fraction: FloatArray | float) -> FloatArray:
        """The value part of the way across each cell. A new one has the column's precision."""
        value = cells.start + cells.rise * fraction
        if self.decimals is None:
            return value
        return np.where(cells.rise > 0, value.round(self.decimals), cells.start)

    @cached_property
    def _threshold(self) -> float:
        """For a column of two values: the score above which the higher is drawn."""
        lower_cells = np.count_nonzero(self._cells.start == self.values[0])
        return float(lower_cells / _CELLS * 2 - 1) * _SCORE_LIMIT

    @cached_property
    def _mean_table(self) -> FloatArray:
        """`mean` on a grid, `(log SDs, locations)`. Locations reach twice the score's limit.

        A row is the quantile function convolved with a normal density, by Fourier transform. The
        function is first extended flat and mirrored, so that its two ends do not wrap around.
        """
        extended = np.pad(self._value_within(self._cells, 0.5), 3 * _CELLS // 2, mode="edge")
        coarse = extended.reshape(-1, _MEAN_TABLE_STRIDE).mean(axis=1)
        spacing = 2 * _SCORE_LIMIT * _MEAN_TABLE_STRIDE / _CELLS
        spectrum = np.fft.rfft(np.r_[coarse, coarse[::-1]])
        frequency = np.fft.rfftfreq(2 * len(coarse), spacing)
        sd = np.exp(np.linspace(*LOG_SD_LIMITS, _MEAN_TABLE_SDS))[:, None]
        convolved = np.fft.irfft(spectrum * np.exp(-2 * (np.pi * sd * frequency) ** 2))
        return convolved[:, len(coarse) // 4 : 3 * len(coarse) // 4]


def _bilinear(table: FloatArray, row: FloatArray, column: FloatArray) -> FloatArray:
    """Interpolate a table at fractional positions. One beyond its edge is moved just inside."""
    rows, columns = table.shape
    row = row.clip(0, rows - 1.000001)
    column = column.clip(0, columns - 1.000001)

    def along_row(left: IntArray) -> FloatArray:
        at_left = table.take(left)
        return at_left + (column % 1) * (table.take(left + 1) - at_left)

    corner = row.astype(np.intp) * columns + column.astype(np.intp)
    this_row = along_row(corner)
    next_row = along_row(corner + columns)
    return this_row + (row % 1) * (next_row - this_row)
