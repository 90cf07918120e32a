"""Expectations under a law, by randomised quasi-Monte Carlo, with their standard errors.

A statistic is computed on several independent scramblings of Sobol's points. The mean of those
values is the estimate, and their standard deviation over the root of their number is its
standard error. Each refinement takes eight times the points of the one before.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, InputError, Value
from simstudy_plugins.numerics.noise import SobolNoise

_SCRAMBLINGS = 8
#: The points of a scrambling at first, and how many times more each refinement takes.
_FIRST_POINTS = 1024
_GROWTH = 8
#: One piece of noise holds at most this many numbers, unless it would have under 2**8 points.
_MOST_NUMBERS_HELD = 2**22
_LEAST_LOG2_POINTS = 8
#: With no tolerance to meet, refinement stops at this fraction of the integrand's standard
#: deviation, which is a tenth of the Monte Carlo error of ten million simulated rows.
_RELATIVE_ERROR = 3e-5
#: The most work in one refinement, in numbers of noise: by default, and to meet a tolerance.
_USUAL_WORK = 2**23
_MOST_WORK = 2**29
#: A rough standard deviation of the integrand is enough, so it is taken from this many points.
_POINTS_FOR_SD = 1024


def weighted_mean(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    """The mean along the last axis, which keeps a length of 1. Weights have the values' shape."""
    if weights is None:
        mean: FloatArray = values.mean(axis=-1, keepdims=True)
        return mean
    total: FloatArray = (values * weights).sum(axis=-1, keepdims=True)
    total_weight: FloatArray = weights.sum(axis=-1, keepdims=True)
    return total / total_weight


@attrs.define
class Averager:
    """Weighted means over the points of each scrambling.

    Attributes:
        weights: A weight that each point always has, such as the size of its cluster.
        integrand_sd: The standard deviation of the values that were last averaged.
    """

    weights: FloatArray | None = None
    integrand_sd: float = 0.0

    def __call__(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """From `(scramblings, points)` to `(scramblings, 1)`. `weights` multiply its own."""
        if weights is None:
            weights = self.weights
        elif self.weights is not None:
            weights = self.weights * weights

        values = np.atleast_2d(values)
        if weights is not None:
            values, weights = np.broadcast_arrays(values, weights)
        self.integrand_sd = float(values[..., 0, :_POINTS_FOR_SD].std())
        return weighted_mean(values, weights)


class Evaluation(NamedTuple):
    """A statistic's `values`, `(scramblings, 1)`, and the standard deviation of its integrand."""

    values: FloatArray
    integrand_sd: float


@attrs.frozen
class Integrator:
    """Integrates over the noise of one law.

    Attributes:
        dimensions: How many numbers of noise the law takes for one individual.
        table_rows: The rows of a table that the law resamples, or 1. The number of points is a
            multiple of it, so that every row counts equally.
        cost: The work for one point, in the time that one number of noise takes.
    """

    dimensions: int
    table_rows: int = 1
    cost: int = 1

    @property
    def _work_per_point(self) -> int:
        return max(self.dimensions, self.cost)

    def noise(self, refinement: int) -> Iterator[SobolNoise]:
        """Pieces of bounded size that together make 8192 * 8**refinement points or more."""
        points_wanted = _FIRST_POINTS * _GROWTH**refinement
        log2_points_held = int(math.log2(_MOST_NUMBERS_HELD / self._work_per_point))
        points_held = 2 ** max(_LEAST_LOG2_POINTS, log2_points_held)
        points = math.ceil(min(points_wanted, points_held) / self.table_rows) * self.table_rows
        # Where a scrambling cannot hold the points wanted, more scramblings make up for it.
        seeds = range(_SCRAMBLINGS * math.ceil(points_wanted / points))
        seeds_per_piece = max(1, points_held // points)
        for first in seeds[::seeds_per_piece]:
            yield SobolNoise(seeds[first : first + seeds_per_piece], points, self.dimensions)

    def integrate(self, statistic: Callable[[SobolNoise], Evaluation], tolerance: float) -> Value:
        """The statistic under the law, refined until its standard error is within `tolerance`.

        It may stop short, at a limit on the work. The standard error then says so.
        """
        refinement = 0
        while True:
            estimate, integrand_sd = self._estimate(statistic, refinement)
            refinement += 1
            next_work = _SCRAMBLINGS * _FIRST_POINTS * _GROWTH**refinement * self._work_per_point
            is_enough = estimate.se <= _RELATIVE_ERROR * integrand_sd or next_work > _USUAL_WORK
            is_exact = estimate.se == 0
            if is_exact or (is_enough and estimate.se <= tolerance) or next_work > _MOST_WORK:
                return estimate

    def integrate_roughly(self, statistic: Callable[[SobolNoise], Evaluation]) -> Value:
        """The statistic under the law, from 8192 points and with no refinement."""
        estimate, _ = self._estimate(statistic, refinement=0)
        return estimate

    def _estimate(
        self, statistic: Callable[[SobolNoise], Evaluation], refinement: int
    ) -> tuple[Value, float]:
        """The estimate at one refinement, and the standard deviation of the integrand."""
        pieces = []
        integrand_sds = []
        for noise in self.noise(refinement):
            evaluation = statistic(noise)
            pieces.append(np.broadcast_to(evaluation.values, (noise.shape[0], 1)))
            integrand_sds.append(evaluation.integrand_sd)
        return _mean_of_scramblings(np.concatenate(pieces)), integrand_sds[0]


def _mean_of_scramblings(values: FloatArray) -> Value:
    """Their mean and its standard error. If they differ only by rounding, the error is 0."""
    if not np.isfinite(values).all():
        raise InputError("this estimand has no finite value under the law")
    mean = float(values.mean())
    se = float(values.std(ddof=1)) / math.sqrt(len(values))
    rounding_error = 1e-14 * max(abs(mean), 1e-2)
    if se > rounding_error:
        return Value(mean, se)
    # Without its last digits, an effect of 0.3 is not reported as 0.30000000000000004.
    is_zero = abs(mean) <= 1e-15
    return Value(0.0 if is_zero else float(f"{mean:.14g}"), 0.0)
