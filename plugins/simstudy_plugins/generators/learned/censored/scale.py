"""The scale on which hazards are learnt: s = -log P(observed time > t), or nearly.

On it the two hazards sum to about 1 at all times, so a few steps describe each. A recorded time is
an interval of s, and so ties, heaps and the end of a study need no special case.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.marginal import Marginal

#: There is a period for every so many rows, within these limits, before heaps get their own.
_ROWS_PER_PERIOD, _FEWEST_PERIODS, _MOST_PERIODS = 50, 4, 20


@attrs.frozen(eq=False, slots=False)
class TimeScale:
    """The scale of a table whose observed times have this `marginal`."""

    marginal: Marginal

    def intervals(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The lower and upper s between which each recorded time lies."""
        positions = self.marginal.positions(times)
        return self._edges[positions], self._edges[positions + 1]

    def time(self, s: FloatArray) -> FloatArray:
        """The time at each s. It is the last one for any s beyond the table's."""
        probability = -np.expm1(-s) / self._shrinkage
        return self.marginal.value(normal_quantile(probability.clip(0, 1)))

    @cached_property
    def cuts(self) -> FloatArray:
        """Where the periods begin and end, `(periods + 1,)`. None falls within a recorded time.

        The periods have about equally many rows, but the last is halved, and a heap has its own.
        """
        rows = self.marginal.counts.sum()
        periods = int(np.clip(rows // _ROWS_PER_PERIOD, _FEWEST_PERIODS, _MOST_PERIODS))
        half_period = 1 / (2 * periods)
        quantiles = np.r_[np.arange(periods) / periods, 1 - half_period]
        heaps = np.flatnonzero(np.diff(self._cumulative) > half_period)
        last = len(self._cumulative) - 1
        positions = np.r_[np.searchsorted(self._cumulative, quantiles), heaps, heaps + 1, last]
        cuts: FloatArray = self._edges[np.unique(positions)]
        return cuts

    @property
    def _shrinkage(self) -> float:
        """n / (n + 1), which keeps the last time's interval finite."""
        rows = int(self.marginal.counts.sum())
        return rows / (rows + 1)

    @cached_property
    def _cumulative(self) -> FloatArray:
        masses = self.marginal.masses
        cumulative: FloatArray = np.r_[0, masses.cumsum() / masses.sum()]
        return cumulative

    @cached_property
    def _edges(self) -> FloatArray:
        return -np.log1p(-self._cumulative * self._shrinkage)
