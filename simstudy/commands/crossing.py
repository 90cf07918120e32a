"""The sample size at which a noisy curve crosses a target.

A ladder of sizes brackets the target. Then a line is fitted to five sizes around the crossing,
on a scale where the metric is nearly straight, and Fieller's method gives the interval.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.data import Array
from simstudy.expressions.functions import normal_quantile

_Z = 1.959964
_WINDOW = np.array([-1, -0.5, 0, 0.5, 1])

#: From sizes and a share of the replicates to the metric's values and Monte Carlo errors.
Curve = Callable[[Sequence[int], float], tuple[Array, Array]]


class SampleSizeSolution(NamedTuple):
    n: float
    lower: float
    upper: float
    message: str = ""


def _unsolved(message: str) -> SampleSizeSolution:
    return SampleSizeSolution(math.nan, math.nan, math.nan, message)


def find_crossing(
    curve: Curve, target: float, is_share: bool, start: int, limits: tuple[int, int]
) -> SampleSizeSolution:
    def within(sizes: Array) -> list[int]:
        return sorted({round(float(size)) for size in np.clip(sizes, *limits)})

    sizes = within(start * 2.0 ** np.arange(-1, 2))
    while True:
        values, _ = curve(sizes, 0.25)
        known, gaps = np.array(sizes)[~np.isnan(values)], values[~np.isnan(values)] - target
        if len(crossed := np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)):
            break
        grows = len(gaps) < 2 or abs(gaps[-1]) <= abs(gaps[0])
        grows = sizes[-1] < limits[1] and (grows or sizes[0] == limits[0])
        wider = within(
            np.r_[sizes, sizes[-1] * np.array([2, 4]) if grows else sizes[0] / np.array([2, 4])]
        )
        is_flat = len(gaps) > 6 and np.ptp(gaps[-5:]) < np.abs(gaps[-5:]).min() / 20
        if wider == sizes or (is_flat and not is_share) or (not len(gaps) and len(sizes) > 6):
            return _unsolved(f"the target is not reached between n = {sizes[0]} and {sizes[-1]}")
        sizes = wider
    (low, high), (before, after) = (x[crossed[-1] : crossed[-1] + 2] for x in (known, gaps))
    centre = low * (high / low) ** (before / (before - after) if before != after else 0.5)
    reach = 0.25
    for _ in range(4):
        sizes = within(
            np.r_[centre * np.exp(reach * _WINDOW), centre - 1, centre + 1]
            if centre < 20
            else centre * np.exp(reach * _WINDOW)
        )
        found = _fieller(np.array(sizes), *curve(sizes, 1), target, is_share)
        if found.message:
            reach *= 2
        elif abs(math.log(found.n / centre)) < 0.6 * reach:
            return found
        else:
            centre = float(np.clip(found.n, centre / 2, centre * 2))
    return found


def _fieller(
    sizes: Array, values: Array, errors: Array, target: float, is_share: bool
) -> SampleSizeSolution:
    """A share is a probit in the root of n, and any other metric of one sign a power of n."""
    x = np.sqrt(sizes) if is_share else np.log(sizes)
    if is_share:
        y = normal_quantile(values.clip(errors, 1 - errors))
        y, errors = y - normal_quantile(target), errors * np.exp(y**2 / 2) * math.sqrt(2 * math.pi)
    elif (values * target > 0).all():
        y, errors = np.log(values / target), errors / np.abs(values)
    else:
        y = values - target
    if len(x) < 2 or not np.isfinite(y + errors).all():
        return _unsolved("the metric has no value at some of the sizes near the target")
    # One pooled variance: weights that are estimated with the values would bias the line.
    variance, spread = np.mean(errors**2), x - x.mean()
    level, slope = y.mean(), spread @ y / (spread @ spread)
    a = slope**2 - _Z**2 * variance / (spread @ spread)
    if a <= 0:
        return _unsolved("the metric changes too slowly to place the target; add replicates")
    half = math.sqrt(max((level * slope) ** 2 - a * (level**2 - _Z**2 * variance / len(x)), 0))
    roots = x.mean() + np.array(
        [-level / slope, (-level * slope - half) / a, (-level * slope + half) / a]
    )
    n, lower, upper = np.ceil(
        np.maximum(roots, 1) ** 2 if is_share else np.exp(roots.clip(0, 40))
    ).tolist()
    return SampleSizeSolution(n, lower, upper)
