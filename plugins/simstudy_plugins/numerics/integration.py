"""Expectations under a law, by randomised quasi-Monte Carlo, with their standard errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from simstudy.interfaces import Array, InputError, Value
from simstudy_plugins.numerics.noise import SobolNoise

_SCRAMBLINGS = 8
_HELD_NUMBERS = 2**22
#: Effort grows eightfold a level. Unasked, it stops at this share of the integrand's spread,
#: which is a tenth of the Monte Carlo error of ten million simulated rows.
_RELATIVE_ERROR = 3e-5
_UNASKED_WORK, _MOST_WORK = 2**23, 2**29


@attrs.define
class Averager:
    """Means along the last axis. `spread` is the standard deviation of the latest integrand."""

    weight: Array | None = None
    spread: float = 0.0

    def __call__(self, values: Array, weight: Array | None = None) -> Array:
        weights = [np.asarray(x) for x in (self.weight, weight) if x is not None]
        values, *weights = np.broadcast_arrays(np.atleast_2d(values), *weights)
        self.spread = float(values[..., 0, :1024].std())
        if not weights:
            return values.mean(axis=-1, keepdims=True)
        total = math.prod(weights[1:], start=weights[0])
        return (values * total).sum(axis=-1, keepdims=True) / total.sum(axis=-1, keepdims=True)


@attrs.frozen
class Population:
    """A law that takes `dimensions` of noise, and rows of a table of `period` rows if any.

    `cost` is the work for one point, in the time that one number of noise takes.
    """

    dimensions: int
    period: int = 1
    cost: int = 1

    def noise(self, level: int) -> Iterator[SobolNoise]:
        """Pieces of bounded size that together make 8192 * 8**level points or more."""
        wanted = 1024 * 8**level
        fitting = 2 ** max(8, int(math.log2(_HELD_NUMBERS / max(self.dimensions, self.cost))))
        points = math.ceil(min(wanted, fitting) / self.period) * self.period
        count = _SCRAMBLINGS * math.ceil(wanted / points)
        step = max(1, min(count, fitting // points))
        for start in range(0, count, step):
            yield SobolNoise(range(start, min(start + step, count)), points, self.dimensions)

    def integrate(
        self,
        statistic: Callable[[SobolNoise], tuple[Array, float]],
        tolerance: float,
        levels: int = 9,
    ) -> Value:
        """`statistic` gives a value for each scrambling, and its integrand's spread."""
        for level in range(levels):
            pieces = [(statistic(noise), noise.shape[0]) for noise in self.noise(level)]
            values = np.concatenate([np.broadcast_to(x, (rows, 1)) for (x, _), rows in pieces])
            if not np.isfinite(values).all():
                raise InputError("this estimand has no finite value under the law")
            value, se = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))
            if se <= 1e-14 * max(abs(value), 1e-2):
                return Value(float(f"{value:.14g}") if abs(value) > 1e-15 else 0.0, 0.0)
            work = 8192 * 8 ** (level + 1) * max(self.dimensions, self.cost)
            is_enough = se <= _RELATIVE_ERROR * pieces[0][0][1] or work > _UNASKED_WORK
            if (is_enough and se <= tolerance) or work > _MOST_WORK:
                break
        return Value(value, se)
