"""When a figure is shown to differ from another.

It must do so beyond its Monte Carlo error and, with refits, the whole of its SD over them. That SD
is not divided by the root of their number: they all learn from one table, and are few.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import NormalDist, fmean
from typing import NamedTuple

from simstudy.report.data import Case, Performance

#: The chance of calling any difference in a family of comparisons where there is none.
_FAMILYWISE_ALPHA = 0.05
#: Numbers that are this close, absolutely or in proportion, are equal but for rounding.
_ROUNDING = 1e-12


def critical_value(comparisons: int) -> float:
    """The z beyond which one of so many two-sided comparisons is called, by Bonferroni's rule."""
    return NormalDist().inv_cdf(1 - _FAMILYWISE_ALPHA / 2 / max(comparisons, 1))


class Uncertain(NamedTuple):
    """A figure, and its standard error from every source."""

    value: float
    se: float

    @classmethod
    def of(cls, performance: Performance) -> Uncertain:
        """From a row of the summary."""
        return cls(performance.value, math.hypot(performance.mcse, performance.refit_sd))

    def exceeds(self, other: Uncertain, z: float) -> bool:
        """Whether it is shown to be the higher. Pairing would only add to the evidence."""
        rounding = _ROUNDING * max(1, abs(self.value))
        return self.value - other.value > z * math.hypot(self.se, other.se) + rounding


def average(by_case: Mapping[Case, Uncertain]) -> Uncertain:
    """The mean over cases. Errors add up among those that share data, and else are independent."""
    se_by_data: dict[tuple[str, int | None], float] = defaultdict(float)
    for case, figure in by_case.items():
        se_by_data[case.scenario.law, case.scenario.n] += figure.se
    mean = fmean(figure.value for figure in by_case.values())
    return Uncertain(mean, math.hypot(*se_by_data.values()) / len(by_case))


def proportion_z(observed: float, expected: float, count: int) -> float:
    """How far a share of `count` replicates is from the one expected, as a normal deviate.

    It is the root of the likelihood ratio statistic, with a continuity correction. Unlike Wald's,
    it holds at 0% and 100%, and far into the tail of a rare event.
    """
    gap = max(abs(observed - expected) - 0.5 / count, 0)
    p = expected + math.copysign(gap, observed - expected)
    divergence = p * math.log(p / expected) + (1 - p) * math.log((1 - p) / (1 - expected))
    return math.sqrt(2 * count * max(divergence, 0))
