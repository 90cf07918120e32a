"""When a figure is shown to differ from another.

It must do so beyond its Monte Carlo error and, with refits, the whole of its SD over them. That SD
is not divided by the root of their number: they all learn from one table, and are few.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import NormalDist
from typing import NamedTuple

from simstudy.report.data import ROUNDING, Case, Performance

#: The chance of calling any difference in a family of comparisons where there is none.
_FAMILYWISE_ALPHA = 0.05


def critical_value(comparisons: int) -> float:
    """The z beyond which one of so many two-sided comparisons is called, by Bonferroni's rule."""
    return NormalDist().inv_cdf(1 - _FAMILYWISE_ALPHA / 2 / max(comparisons, 1))


class Uncertain(NamedTuple):
    """A figure, its standard error from every source, and that error's degrees of freedom."""

    value: float
    se: float
    df: float = math.inf

    @classmethod
    def of(cls, performance: Performance) -> Uncertain:
        """From a row of the summary."""
        se = math.hypot(performance.mcse, performance.refit_sd)
        return cls(performance.value, se, max(performance.used - 1, 1))

    def exceeds(self, other: Uncertain, z: float) -> bool:
        """Whether it is shown to be the higher. Pairing would only add to the evidence."""
        difference = self.value - other.value - ROUNDING * max(1, abs(self.value))
        se, df = _error_of_sum([(self.se, self.df), (other.se, other.df)])
        return difference > 0 and (se == 0 or student_z(difference / se, df) > z)


def average(by_case: Mapping[Case, Uncertain]) -> Uncertain:
    """The mean over cases. Errors add up among those that share data, and else are independent."""
    by_data: dict[tuple[str, int | None], list[Uncertain]] = defaultdict(list)
    for case, figure in by_case.items():
        by_data[case.scenario.law, case.scenario.n].append(figure)
    se, df = _error_of_sum(
        (sum(x.se for x in figures), min(x.df for x in figures)) for figures in by_data.values()
    )
    mean = sum(figure.value for figure in by_case.values()) / len(by_case)
    return Uncertain(mean, se / len(by_case), df)


def _error_of_sum(terms: Iterable[tuple[float, float]]) -> tuple[float, float]:
    """From each independent term's `(se, df)` to their sum's, by Welch and Satterthwaite."""
    errors, dfs = zip(*terms)
    se = math.hypot(*errors)
    if not 0 < se < math.inf:
        return se, math.inf
    inverse_df = sum((error / se) ** 4 / df for error, df in zip(errors, dfs))
    return se, 1 / inverse_df if inverse_df else math.inf


def student_z(t: float, df: float) -> float:
    """The normal deviate that is as rare as a positive t, by Wallace's (1959) approximation."""
    if df == math.inf:
        return t
    return (8 * df + 1) / (8 * df + 3) * math.sqrt(df * math.log1p(t * t / df))


def proportion_z(observed: float, expected: float, count: int) -> float:
    """How far a share of `count` replicates is from the one expected, as a normal deviate.

    It is the root of the likelihood ratio statistic, with a continuity correction. Unlike Wald's,
    it holds at 0% and 100%, and far into the tail of a rare event.
    """
    gap = max(abs(observed - expected) - 0.5 / count, 0)
    p = expected + math.copysign(gap, observed - expected)
    divergence = p * math.log(p / expected) + (1 - p) * math.log((1 - p) / (1 - expected))
    return math.sqrt(2 * count * max(divergence, 0))
