"""Where a metric is shown to miss its ideal value, such as coverage under the nominal level."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import attrs

from simstudy.report.alerts import listed
from simstudy.report.data import Case, Performance, ReportData
from simstudy.report.findings.evidence import Uncertain, critical_value, proportion_z
from simstudy.report.findings.examples import MOST_EXAMPLES, Example, few, leading
from simstudy.report.findings.scope import Scope
from simstudy.report.findings.wording import figure, joined, sentence, span
from simstudy.results.display import rounded

Side = Literal["above", "below"]


@attrs.frozen
class Ideal:
    """The value that a built-in metric should have, and the words for missing or meeting it.

    Attributes:
        metric: The metric's name.
        value: Its ideal.
        above: What is said of an estimator that is over it, as in "rejects too often".
        below: Likewise, of one that is under it.
        met: What is said, before their names, of those for which no miss is shown.
        withdrawn: The same, where the simulator leaves it in doubt.
        is_proportion: Whether the metric is a share of the replicates.
        text: Words one of its values.
    """

    metric: str
    value: float
    above: str
    below: str
    met: str
    withdrawn: str
    is_proportion: bool = False
    text: Callable[[float], str] = figure

    def is_missed(self, performance: Performance, z: float) -> bool:
        """Whether a figure is further from it than z errors."""
        observed, ideal = Uncertain.of(performance), Uncertain(self.value, 0)
        if self.is_proportion:
            if proportion_z(performance.value, self.value, performance.used) <= z:
                return False
            null_mcse = math.sqrt(self.value * (1 - self.value) / performance.used)
            observed = Uncertain(performance.value, math.hypot(null_mcse, performance.refit_sd))
        return observed.exceeds(ideal, z) or ideal.exceeds(observed, z)


class Miss(NamedTuple):
    """The cases in which one estimator is shown to be on one side of the ideal, and the worst.

    `further` is a figure that is further out still, but within its own larger errors.
    """

    estimator: str
    side: Side
    cases: list[Case]
    worst_case: Case
    worst: Performance
    further: float | None


class Departures:
    """Every estimator against an ideal, with Bonferroni's correction over all their figures.

    Args:
        cases: The cases to look at.
        kind: What sets them apart from the study's others, as in `Scope`.
        without: An estimator to leave out.

    Attributes:
        ideal: The ideal.
        figures: The metric, by estimator and then case.
        misses: Those that are shown, with the furthest first.
    """

    def __init__(
        self,
        data: ReportData,
        ideal: Ideal,
        cases: Sequence[Case],
        kind: str = "",
        without: str | None = None,
    ) -> None:
        self.ideal = ideal
        self._data = data
        label = data.built_in(ideal.metric)
        cases = [case for case in cases if case.known(label)]
        self._scope = Scope(data, cases, kind)
        self.figures: dict[str, dict[Case, Performance]] = defaultdict(dict)
        for case in cases:
            for estimator, performance in case.known(label).items():
                if estimator != without and not math.isnan(performance.mcse):
                    self.figures[estimator][case] = performance
        self._z = critical_value(sum(map(len, self.figures.values())))
        misses = [miss for estimator in self.figures for miss in self._misses_of(estimator)]
        self.misses = sorted(misses, key=lambda miss: -self._distance(miss.worst))

    def _distance(self, performance: Performance) -> float:
        return abs(performance.value - self.ideal.value)

    def _misses_of(self, estimator: str) -> Iterator[Miss]:
        by_side: dict[Side, dict[Case, Performance]] = defaultdict(dict)
        for case, performance in self.figures[estimator].items():
            if self.ideal.is_missed(performance, self._z):
                side: Side = "above" if performance.value > self.ideal.value else "below"
                by_side[side][case] = performance
        for side, missed in by_side.items():
            worst_case, worst = max(missed.items(), key=lambda item: self._distance(item[1]))
            values = [x.value for x in self.figures[estimator].values()]
            furthest = max(values) if side == "above" else min(values)
            further = None if furthest == worst.value else furthest
            yield Miss(estimator, side, list(missed), worst_case, worst, further)

    def on(self, side: Side) -> list[Miss]:
        """The misses on one side."""
        return [miss for miss in self.misses if miss.side == side]

    def briefly(self, opening: str, misses: Sequence[Miss]) -> str:
        """`OPENING for a (down to 0.61) where n = 100; and in places for b.`"""
        text, count = leading(list(map(self._example, misses)), self._scope)
        named = [miss.estimator for miss in misses[:count]]
        if unnamed := [x.estimator for x in misses[count:] if x.estimator not in named]:
            text += f"; and in places for {few(unnamed)}"
        return sentence(opening, "for", text)

    def _example(self, miss: Miss) -> Example:
        extent = self.ideal.text(miss.worst.value)
        if len(miss.cases) > 1:
            extent = f"{'up' if miss.side == 'above' else 'down'} to {extent}"
        if miss.further is not None:
            extent += f", and perhaps {self.ideal.text(miss.further)} elsewhere"
        return Example(miss.estimator, extent, miss.cases)

    def the_others(self, misses: Sequence[Miss]) -> str:
        """`For c it is 0.94 to 0.96.`, of the estimators that have none of these misses."""
        missing = {miss.estimator for miss in misses}
        others = [estimator for estimator in self.figures if estimator not in missing]
        if not others:
            return ""
        names = listed(others) if len(others) <= MOST_EXAMPLES else "the rest"
        return f"For {names} it is {self.range_of(others)}."

    def range_of(self, estimators: Sequence[str]) -> str:
        """The lowest and highest of their figures."""
        values = [x.value for estimator in estimators for x in self.figures[estimator].values()]
        return span(map(self.ideal.text, (min(values), max(values))))

    def overall(self, opening: str) -> str:
        """`OPENING is 0.93 to 0.96 for a and b in all 3 scenarios.`"""
        estimators = list(self.figures)
        names = listed(estimators) if len(estimators) <= MOST_EXAMPLES else "every estimator"
        where = self._scope.of(self._scope.cases)
        if any(len(figures) < len(self._scope.cases) for figures in self.figures.values()):
            where = f"across the {self._scope.count}"
        return sentence(opening, "is", self.range_of(estimators), "for", names, where)

    def in_full(self) -> Iterator[str]:
        """A sentence for each miss, and one for the estimators that have none."""
        for miss in self.misses:
            example = rounded(miss.worst.value, miss.worst.mcse)
            if len(miss.cases) > 1:
                example = f"at worst {example}, {self._scope.at(miss.worst_case)}"
            if miss.further is not None:
                example += (
                    f". Elsewhere it reaches {self.ideal.text(miss.further)}, within its errors"
                )
            phrase = self.ideal.above if miss.side == "above" else self.ideal.below
            yield f"{joined(miss.estimator, phrase, self._scope.of(miss.cases))}: {example}."
        yield from self.unmissed()

    def unmissed(self) -> Iterator[str]:
        """What can be said of the estimators for which no miss is shown."""
        missing = {miss.estimator for miss in self.misses}
        others = [estimator for estimator in self.figures if estimator not in missing]
        unsettled = [x for x in others if self._is_missed_but_for_refits(self.figures[x])]
        if unsettled:
            reason = "it depends on which simulator is learned"
            yield f"{self.ideal.withdrawn} for {listed(unsettled)}: {reason}."
        sound = [estimator for estimator in others if estimator not in unsettled]
        if not sound:
            return
        cases = dict.fromkeys(case for estimator in sound for case in self.figures[estimator])
        generators = {case.scenario.generator for case in cases}
        failures = dict.fromkeys(
            f"{result.generator} fails {result.criterion}"
            for result in self._data.criteria
            if result.discredits_advice and result.generator in generators
        )
        if failures:
            yield f"{self.ideal.withdrawn} for {listed(sound)}, since {listed(list(failures))}."
        else:
            names, figures = f"for {listed(sound)}", f"({self.range_of(sound)})"
            yield sentence(self.ideal.met, names, self._scope.in_any_of(cases), figures)

    def _is_missed_but_for_refits(self, figures: Mapping[Case, Performance]) -> bool:
        return any(
            self.ideal.is_missed(x._replace(refit_sd=0), self._z)
            for x in figures.values()
            if x.refit_sd
        )
