"""An ordered column's own distribution, as a map between its values and normal scores.

An observed value is an interval of scores, so binary, integer, heaped and zero-inflated
columns need no special case, and a standard normal score gives the right marginal.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import normal_cdf, normal_quantile
from simstudy.interfaces import Array
from simstudy_plugins.generators.learned.smoothing import smoothed_counts

#: Scores are looked up on a grid of `CELLS` between -`REACH` and `REACH`.
REACH, CELLS = 6.0, 2**15
LOG_SD = (-4.0, 1.5)
_NARROWEST = 0.01
_MEAN_SDS, _MEAN_STRIDE = 160, 8


def decimals_of(values: Array) -> int | None:
    """The number of decimals that nine in ten of the values are written to."""
    for decimals in range(7):
        rounded = values.round(decimals)
        is_round = (values == rounded) | (values == rounded.astype(np.float32))
        if is_round.mean() > 0.9:
            return decimals
    return None


@attrs.frozen(eq=False, slots=False)
class Marginal:
    """Distinct `values` in order, with their `counts`, and those smoothed as `masses`."""

    values: Array
    counts: Array
    masses: Array

    @classmethod
    def of(cls, column: Array, smooth: bool = False) -> Marginal:
        seen = column[~np.isnan(column)]
        values, counts = np.unique(seen if len(seen) else np.zeros(1), return_counts=True)
        return cls(values, counts, smoothed_counts(values, counts) if smooth else counts)

    @cached_property
    def _cumulative(self) -> Array:
        return np.r_[0, self.masses.cumsum() / self.masses.sum()].clip(max=1)

    @cached_property
    def decimals(self) -> int | None:
        return decimals_of(self.values)

    def intervals(self, column: Array) -> tuple[Array, Array]:
        """The scores between which each value lies."""
        edges = normal_quantile(self._cumulative).clip(-2 * REACH, 2 * REACH)
        position = np.searchsorted(self.values, column).clip(max=len(self.values) - 1)
        low, high = edges[position], edges[position + 1]
        margin = np.maximum(_NARROWEST - (high - low), 0) / 2
        return low - margin, high + margin

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The value at the start of each cell of scores, and its rise across the cell.

        Where many values were seen only once, there are others still unseen. Each value then
        gives up part of one count, as in absolute discounting, to the stretch around it. Lone
        extremes give some to a short tail.
        """
        values, cumulative = self.values, self._cumulative
        shares = normal_cdf(np.linspace(-REACH, REACH, CELLS + 1))
        once, twice = (np.count_nonzero(self.counts == count) for count in (1, 2))
        if once <= max(0.15 * len(values), 3):
            owner = np.searchsorted(cumulative[1:-1], (shares[1:] + shares[:-1]) / 2)
            return values[owner], np.zeros(CELLS)
        is_lone = self.counts == 1
        inset = once / (once + 2 * twice) / self.counts * np.diff(cumulative) / 2
        knots = np.column_stack([cumulative[:-1] + inset, cumulative[1:] - inset]).ravel()
        smooth = np.interp(shares, knots, np.repeat(values, 2))
        tail = min(5, len(values) - 1)
        if is_lone[0]:
            scale = values[tail] - values[:tail].mean()
            smooth -= scale * np.log(knots[0] / shares).clip(0, 2)
        if is_lone[-1]:
            scale = values[-tail:].mean() - values[-tail - 1]
            smooth += scale * np.log((1 - knots[-1]) / (1 - shares)).clip(0, 2)
        smooth = smooth.clip(*self.limits)
        if self.decimals is not None:  # The tails end flat, where nothing else would round them.
            is_end = ((smooth == smooth[0]) | (smooth == smooth[-1])) & ~np.isin(
                smooth, values[[0, -1]]
            )
            smooth = np.where(is_end, smooth.round(self.decimals), smooth)
        return smooth[:-1], np.diff(smooth).clip(0)

    @property
    def limits(self) -> tuple[float, float]:
        """Draws keep the data's sign, and stay under 1 or 100 where the data seem to be shares."""
        least, most = self.values[0], self.values[-1]
        if least < 0:
            return -np.inf, 0 if most <= 0 else np.inf
        return least / 2 if least > 0 else 0, next(
            (x for x in (1, 100) if 0.9 * x < most <= x), np.inf
        )

    def value(self, scores: Array) -> Array:
        start, rise = self._table
        position = ((scores + REACH) * (CELLS / (2 * REACH))).clip(0, CELLS - 1e-6)
        cell = position.astype(np.intp)
        return self._between(start.take(cell), rise.take(cell), position - cell)

    def _between(self, start: Array, rise: Array, fraction: Array) -> Array:
        if self.decimals is None:
            return start + rise * fraction
        return np.where(rise > 0, (start + rise * fraction).round(self.decimals), start)

    @cached_property
    def threshold(self) -> float:
        """For two values: the score above which the second is drawn."""
        return float(np.count_nonzero(self._table[0] == self.values[0]) / CELLS * 2 - 1) * REACH

    @cached_property
    def _means(self) -> Array:
        """The mean value under a normal score, on a grid of its log SD and its mean."""
        values = np.pad(self._between(*self._table, 0.5), 3 * CELLS // 2, mode="edge")
        coarse = values.reshape(-1, _MEAN_STRIDE).mean(axis=1)
        spectrum = np.fft.rfft(np.r_[coarse, coarse[::-1]])
        frequency = np.fft.rfftfreq(2 * len(coarse), 2 * REACH * _MEAN_STRIDE / CELLS)
        sd = np.exp(np.linspace(*LOG_SD, _MEAN_SDS))[:, None]
        smoothed = np.fft.irfft(spectrum * np.exp(-2 * (np.pi * sd * frequency) ** 2))
        return smoothed[:, len(coarse) // 4 : 3 * len(coarse) // 4]

    def mean(self, location: Array, sd: Array) -> Array:
        """The mean value when the score is normal."""
        if len(self.values) == 2:
            return self.values[0] + np.ptp(self.values) * normal_cdf(
                (location - self.threshold) / sd
            )
        table = self._means
        rows, columns = table.shape
        down = ((np.log(sd) - LOG_SD[0]) / np.ptp(LOG_SD) * (rows - 1)).clip(0, rows - 1.000001)
        across = ((location / (4 * REACH) + 0.5) * columns - 0.5).clip(0, columns - 1.000001)
        corner = down.astype(np.intp) * columns + across.astype(np.intp)
        near, far = (
            table.take(i) + (across % 1) * (table.take(i + 1) - table.take(i))
            for i in (corner, corner + columns)
        )
        return near + (down % 1) * (far - near)

    def __getstate__(self) -> dict[str, Array]:
        return attrs.asdict(self)
