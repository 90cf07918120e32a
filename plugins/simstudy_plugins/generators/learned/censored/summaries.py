"""E[f(T) | A, W] for a rising f, such as min(T, t). It integrates far better than draws of T do.

With S the conditional survival function on the hazards' scale, and g(s) = f(time at s),

    E[f(T)] = g(0) + integral of S(s) dg(s)

Within a period that begins at c, S(s) = S(c) exp(-h (s - c)). So the period's part of the integral
is S(c) times a function of h alone, which is tabulated once.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.generators.learned.censored.times import CensoredTimes
from simstudy_plugins.generators.learned.network import Float32Array

#: A period's rises in g are found on a grid of `_BINS * _STEPS` steps. A bin's rises are then moved
#: to their centre, which has an error of the second order.
_BINS, _STEPS = 64, 1024
#: The error that the grids leave in a difference of summaries, as a fraction of the range of f.
_RELATIVE_ERROR = 1e-5
#: The log hazards at which the integrals are tabulated.
_LOG_HAZARDS = np.linspace(-16, 16, 4097)


class ConditionalSummary:
    """The conditional mean of `transform` of the event time.

    Attributes:
        error: The size of its numerical error.
    """

    def __init__(self, times: CensoredTimes, transform: Callable[[FloatArray], FloatArray]) -> None:
        self._event = times.event
        cuts = times.scale.cuts
        self._widths = np.diff(cuts)
        self._integrals = []
        for start, end in pairwise(cuts):
            s = np.linspace(start, end, _BINS * _STEPS + 1)
            self._integrals.append(_integrals(s - start, transform(times.scale.time(s))))
        self._first, last = transform(times.scale.time(cuts[[0, -1]]))
        self._final_rise = transform(np.array(np.inf)) - last
        self.error = _RELATIVE_ERROR * float(last + self._final_rise - self._first)

    def given(self, arm: IntArray, inputs: Float32Array) -> FloatArray:
        """Its values, `(replicates, n)`, from inputs of `(replicates, inputs, n)`."""
        total: FloatArray = np.full(arm.shape, self._first)
        survival = np.ones(arm.shape)
        periods = zip(self._event.logs(arm, inputs), self._integrals, self._widths)
        for log_hazard, integrals, width in periods:
            if integrals.any():
                total += survival * np.interp(log_hazard, _LOG_HAZARDS, integrals)
            survival *= np.exp(-width * np.exp(log_hazard))
        total += survival * self._final_rise
        return total


def _integrals(elapsed: FloatArray, g: FloatArray) -> FloatArray:
    """The integral of exp(-h elapsed) dg over one period's grid, at each of `_LOG_HAZARDS`."""
    rises = np.diff(g).reshape(_BINS, _STEPS)
    middles = ((elapsed[1:] + elapsed[:-1]) / 2).reshape(_BINS, _STEPS)
    totals = rises.sum(axis=1)
    has_rise = totals > 0
    centres = (rises * middles).sum(axis=1)[has_rise] / totals[has_rise]
    integrals: FloatArray = np.exp(-np.outer(np.exp(_LOG_HAZARDS), centres)) @ totals[has_rise]
    return integrals
