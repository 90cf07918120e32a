"""The sample size at which a noisy curve crosses a target.

A ladder of doubling sizes brackets the target. Then a line is fitted to five sizes around the
crossing, on a scale where the metric is nearly straight, and Fieller's theorem gives the interval.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.data import FloatArray
from simstudy.expressions.functions import normal_quantile

#: The fraction of the replicates that it takes to bracket the target.
ROUGH_FRACTION = 0.25
_Z_975 = 1.959964
#: The ladder may give up once it has more sizes than this, and judges flatness by its top ones.
_SHORT_LADDER, _TOP_RUNGS = 6, 5
#: A curve is flat if its top rungs are this many times further from the target than each other.
_FLATNESS = 20
#: The sizes around a crossing, as multiples of a half-width in log n.
_WINDOW = np.array([-1, -0.5, 0, 0.5, 1])
_FIRST_HALF_WIDTH = 0.25
#: A crossing is accepted within this fraction of the half-width, where the line is best known.
_MIDDLE = 0.6
_MOST_WINDOWS = 4
#: Below this size, rounding merges a window's sizes, so the centre's neighbours are added.
_SMALL_N = 20
#: Keeps the far end of a very wide interval finite.
_MOST_LOG_N = 40

#: From sizes and a fraction of the replicates to the metric's values and Monte Carlo errors.
Curve = Callable[[Sequence[int], float], tuple[FloatArray, FloatArray]]
Limits = tuple[int, int]


class SampleSizeSolution(NamedTuple):
    """A sample size with its 95% interval; or NaN, with a `message` that says why."""

    n: float
    lower: float
    upper: float
    message: str = ""


class _UnsolvedError(Exception):
    """The crossing can't be placed. The message says why."""

    def solution(self) -> SampleSizeSolution:
        return SampleSizeSolution(math.nan, math.nan, math.nan, str(self))


def find_crossing(
    curve: Curve, target: float, is_proportion: bool, start: int, limits: Limits
) -> SampleSizeSolution:
    """The size at which a curve crosses a target. Of several crossings, it takes the last seen.

    Args:
        curve: Simulates the metric at some sizes.
        target: The value to reach.
        is_proportion: Whether the metric is one, as power and coverage are.
        start: The size at which to start.
        limits: The smallest and the largest size to try.
    """
    try:
        centre = _rough_crossing(curve, target, is_proportion, start, limits)
    except _UnsolvedError as error:
        return error.solution()

    half_width = _FIRST_HALF_WIDTH
    for _ in range(_MOST_WINDOWS):
        sizes = _window(centre, half_width, limits)
        values, errors = curve(sizes, 1)
        try:
            solution = _crossing_of_line(sizes, values, errors, target, is_proportion)
        except _UnsolvedError as error:
            solution = error.solution()
            half_width *= 2
            continue
        if abs(math.log(solution.n / centre)) < _MIDDLE * half_width:
            break
        centre = min(max(solution.n, centre / 2), centre * 2)
    return solution


def _rough_crossing(
    curve: Curve, target: float, is_proportion: bool, start: int, limits: Limits
) -> float:
    """Lengthen a ladder of sizes until two neighbours lie on either side of the target."""
    ladder = _whole_sizes([start / 2, start, start * 2], limits)
    while True:
        values, _ = curve(ladder, ROUGH_FRACTION)
        has_value = ~np.isnan(values)
        sizes = np.array(ladder)[has_value]
        excess = values[has_value] - target
        crossings = np.flatnonzero(excess[:-1] * excess[1:] <= 0)
        if len(crossings):
            pair = slice(crossings[-1], crossings[-1] + 2)
            return _interpolate(sizes[pair], excess[pair])

        longer = _longer_ladder(ladder, excess, limits)
        never_has_value = len(ladder) > _SHORT_LADDER and not has_value.any()
        # A power can lie flat at the test's size, and still rise later.
        has_levelled_off = not is_proportion and _is_flat(excess)
        if longer == ladder or never_has_value or has_levelled_off:
            span = f"between n = {ladder[0]} and {ladder[-1]}"
            raise _UnsolvedError(f"the target is not reached {span}")
        ladder = longer


def _longer_ladder(ladder: list[int], excess: FloatArray, limits: Limits) -> list[int]:
    """Two more sizes, at the end that is nearer the target, or else at the end that has room."""
    smallest, largest = ladder[0], ladder[-1]
    top_is_nearer = len(excess) < 2 or abs(excess[-1]) <= abs(excess[0])
    if largest < limits[1] and (top_is_nearer or smallest == limits[0]):
        return _whole_sizes([*ladder, largest * 2, largest * 4], limits)
    return _whole_sizes([*ladder, smallest / 2, smallest / 4], limits)


def _is_flat(excess: FloatArray) -> bool:
    if len(excess) <= _SHORT_LADDER:
        return False
    top = excess[-_TOP_RUNGS:]
    return bool(np.ptp(top) < np.abs(top).min() / _FLATNESS)


def _interpolate(sizes: FloatArray, excess: FloatArray) -> float:
    """Where the excess over the target is 0, on a line in log n through two sizes."""
    low, high = sizes
    at_low, at_high = excess
    weight = 0.5 if at_low == at_high else at_low / (at_low - at_high)
    return float(low * (high / low) ** weight)


def _window(centre: float, half_width: float, limits: Limits) -> list[int]:
    sizes = list(centre * np.exp(half_width * _WINDOW))
    if centre < _SMALL_N:
        sizes += [centre - 1, centre + 1]
    return _whole_sizes(sizes, limits)


def _whole_sizes(sizes: Iterable[float], limits: Limits) -> list[int]:
    """The sizes rounded, brought within the limits, and in order, once each."""
    return sorted({round(float(np.clip(size, *limits))) for size in sizes})


def _crossing_of_line(
    sizes: Sequence[int], values: FloatArray, errors: FloatArray, target: float, is_proportion: bool
) -> SampleSizeSolution:
    """A proportion's probit is nearly straight in √n, and other metrics are so in log n."""
    if is_proportion:
        root_n = _fieller(np.sqrt(sizes), *_probit_excess(values, errors, target))
        solved = np.maximum(root_n, 1) ** 2
    else:
        log_n = _fieller(np.log(sizes), *_log_excess(values, errors, target))
        solved = np.exp(log_n.clip(0, _MOST_LOG_N))
    n, lower, upper = np.ceil(solved).tolist()
    return SampleSizeSolution(n, lower, upper)


def _probit_excess(
    values: FloatArray, errors: FloatArray, target: float
) -> tuple[FloatArray, FloatArray]:
    """Φ⁻¹(value) - Φ⁻¹(target), and its standard error by the delta method."""
    probit = normal_quantile(values.clip(errors, 1 - errors))  # A value of 0 or 1 has no probit.
    density = np.exp(-(probit**2) / 2) / math.sqrt(2 * math.pi)
    return probit - normal_quantile(target), errors / density


def _log_excess(
    values: FloatArray, errors: FloatArray, target: float
) -> tuple[FloatArray, FloatArray]:
    """log(value / target) and its standard error; or the plain difference, if the signs differ."""
    if (values * target > 0).all():
        return np.log(values / target), errors / np.abs(values)
    return values - target, errors


def _fieller(x: FloatArray, y: FloatArray, errors: FloatArray) -> FloatArray:
    """The x at which the least-squares line of y crosses 0, and the ends of its 95% interval.

    The line is `mean + slope * t`, with t = x - mean(x), so that its two estimates are
    independent. By Fieller's theorem the interval holds each t for which

        (mean + slope * t)² <= z² * (Var(mean) + t² * Var(slope)),

    which is a * t² + 2 * b * t + c <= 0.
    """
    if len(x) < 2 or not np.isfinite(y + errors).all():
        raise _UnsolvedError("the metric has no value at some of the sizes near the target")
    t = x - x.mean()
    mean = y.mean()
    slope = t @ y / (t @ t)
    # One pooled variance: weights that are estimated with the values would bias the line.
    variance = np.mean(errors**2)
    variance_of_mean = variance / len(x)
    variance_of_slope = variance / (t @ t)

    a = slope**2 - _Z_975**2 * variance_of_slope
    b = mean * slope
    c = mean**2 - _Z_975**2 * variance_of_mean
    if a <= 0:  # The slope may be 0, so the interval has no end.
        raise _UnsolvedError("the metric changes too slowly to place the target; add replicates")
    root = math.sqrt(max(b**2 - a * c, 0))
    crossing_and_ends: FloatArray = x.mean() + np.array(
        [-mean / slope, (-b - root) / a, (-b + root) / a]
    )
    return crossing_and_ends
