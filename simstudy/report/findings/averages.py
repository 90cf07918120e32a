"""Which estimator has the highest or lowest value of a measure, on average over some cases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from simstudy.report.alerts import listed
from simstudy.report.data import Case, ReportData
from simstudy.report.findings.evidence import Uncertain, average, critical_value
from simstudy.report.findings.scope import Scope
from simstudy.report.findings.wording import joined


def comparable(cases: Sequence[Case], metric: str) -> list[list[Case]]:
    """The cases that have the metric, in groups of one estimand and the same estimators."""
    groups = defaultdict(list)
    for case in cases:
        if known := case.known(metric):
            groups[case.estimand, *known].append(case)
    return list(groups.values())


def first_of(texts: Sequence[str]) -> str:
    """The text on the first group of comparable cases, which says if there are others."""
    if len(texts) > 1:
        return f"{texts[0]} The report's findings have {len(texts) - 1:,} more like this."
    return next(iter(texts), "")


class Averages:
    """The estimators' means of one metric, over one group of `comparable` cases.

    Attributes:
        means: By estimator, from the highest to the lowest.
    """

    def __init__(
        self, data: ReportData, cases: Sequence[Case], metric: str, kind: str = ""
    ) -> None:
        self._cases = cases
        if "estimand" in cases[0].labels:
            kind = joined(kind, f"for {cases[0].estimand}")
        self._scope = Scope(data, cases, kind)
        self._figures = {
            estimator: {case: Uncertain.of(case.performance[metric][estimator]) for case in cases}
            for estimator in cases[0].known(metric)
        }
        means = {estimator: average(figures) for estimator, figures in self._figures.items()}
        self.means = dict(sorted(means.items(), key=lambda item: -item[1].value))
        self._pairs = math.comb(len(means), 2)

    @property
    def where(self) -> str:
        """`, on average over all 6 scenarios`, or the labels of a lone case, to end a sentence."""
        first = self._cases[0]
        if len(self._cases) == 1:
            return f" {self._scope.at(first)}".rstrip()
        return f", on average over the {self._scope.count}"

    def is_above(self, first: str, second: str) -> bool:
        """Whether the first's mean is shown to be the higher."""
        return self.means[first].exceeds(self.means[second], critical_value(self._pairs))

    def reversals(self, first: str, second: str) -> str:
        """Where the second is shown to be above the first, or nothing."""
        z = critical_value(self._pairs * len(self._cases))
        above, below = self._figures[second], self._figures[first]
        cases = [case for case in self._cases if above[case].exceeds(below[case], z)]
        return self._scope.briefly(cases) if cases else ""

    def listing(self, estimators: Sequence[str], text: Callable[[float], str]) -> str:
        """`0.62 for a and 0.55 for b`."""
        return listed([f"{text(self.means[x].value)} for {x}" for x in estimators])
