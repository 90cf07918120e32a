"""Claims on what to use and what to avoid, from the ranking by RMSE."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from simstudy.report.alerts import listed
from simstudy.report.data import Case, ReportData
from simstudy.report.findings.claim import Claim, Section
from simstudy.report.findings.departures import Departures
from simstudy.report.findings.examples import MOST_EXAMPLES, Example, few, leading
from simstudy.report.findings.scope import Scope
from simstudy.report.findings.validity import is_serious
from simstudy.report.findings.wording import (
    joined,
    percent,
    proportion,
    sentence,
    subject,
    times,
)
from simstudy.results.ranking import MARGIN, Rank, fails_often

#: An estimator that is worse, but never by this factor of RMSE, is not one to avoid.
_FAR_WORSE = 1.2
#: A factor of RMSE that deserves a warning even where it is not shown.
_WILD = 2
_ROUNDING = 1e-9
_WITHIN_MARGIN = f"{MARGIN - 1:.0%}"


class Standings:
    """The ranking of the cases that have several estimators, by estimator.

    Args:
        data: The results.
        coverage: Their coverage, since the lowest RMSE may come with intervals that mislead.
    """

    def __init__(self, data: ReportData, coverage: Departures) -> None:
        self.cases = [case for case in data.cases if len(case.ranks) > 1]
        self._coverage = coverage
        self._scope = Scope(data, self.cases)
        self._ranks: dict[str, dict[Case, Rank]] = defaultdict(dict)
        for case in self.cases:
            for estimator, rank in case.ranks.items():
                self._ranks[estimator][case] = rank
        self._best = self._cases_by_estimator("best")
        self._worse = self._cases_by_estimator("worse")
        self._failing = {
            estimator: cases
            for estimator, ranks in self._ranks.items()
            if (cases := [case for case, rank in ranks.items() if _fails_often(rank)])
        }

    def _cases_by_estimator(self, standing: str) -> dict[str, list[Case]]:
        """Of the estimators that have this standing anywhere."""
        by_estimator = {
            estimator: [case for case, rank in ranks.items() if rank.standing == standing]
            for estimator, ranks in self._ranks.items()
        }
        return {estimator: cases for estimator, cases in by_estimator.items() if cases}

    def section(self) -> Section:
        """What to use and to avoid, and then each estimator's standings."""
        if not self.cases:
            return Section([], [])
        brief = [self._what_to_use(), *self._what_to_avoid()]
        full = [
            Claim("RMSE", " ".join(self._in_full(estimator)))
            for estimator in sorted(self._ranks, key=self._merit)
        ]
        return Section(brief, full)

    def _merit(self, estimator: str) -> tuple[int, int, float]:
        """Lowest for the one that is most often best, then least often worse, then least far."""
        best, worse = self._best.get(estimator, []), self._worse.get(estimator, [])
        return -len(best), len(worse), self._highest_ratio(estimator, list(self._ranks[estimator]))

    def _highest_ratio(self, estimator: str, cases: Sequence[Case]) -> float:
        return max(0, *(case.ranks[estimator].rmse_ratio for case in cases))  # NaN never wins.

    def _what_to_use(self) -> Claim:
        choices, safest = self._choices(), self._safest()
        has_no_rule = bool(choices) and not self._scope.can_name(choices[0][1])
        if has_no_rule and safest and self._highest_ratio(safest, self.cases) < _FAR_WORSE:
            return Claim("Use", joined(*self._all_rounder(safest, *choices[0])))

        sentences = []
        if choices:
            clauses = [joined(listed(x, "or"), self._scope.briefly(cases)) for x, cases in choices]
            whose = "Its" if len(choices) == len(choices[0][0]) == 1 else "Their"
            reason = f"{whose} RMSE there is the lowest, or within {_WITHIN_MARGIN} of it"
            if self._failing:
                reason += ", of those that seldom fail"
            sentences += [sentence("; ".join(clauses)), sentence(reason)]
            sentences += self._warning_on_intervals([x for group, _ in choices for x in group])

        named = {case for _, cases in choices for case in cases}
        undecided = [case for case in self.cases if not _has_best(case)]
        if left := len(self.cases) - len(named) - len(undecided):
            sentences.append(f"Others are best in {left:,} more.")
        if undecided:
            sentences += self._undecided(undecided, names_the_running=not choices)
        if safest and (not choices or len(choices[0][1]) < len(self.cases)):
            sentences.append(f"The safest is {safest}, whose RMSE was {self._bound(safest)}.")
        return Claim("Use" if choices else "No clear winner", joined(*sentences))

    def _choices(self) -> list[tuple[list[str], list[Case]]]:
        """A few groups of estimators that are best in the same cases, and between them in most.

        One whose intervals mislead is left out, if another in its group will do.
        """
        by_merit = sorted(self._best, key=self._merit)
        unnamed = set(filter(_has_best, self.cases))
        choices: list[tuple[list[str], list[Case]]] = []
        while unnamed and len(choices) < MOST_EXAMPLES:
            cases = max((self._best[x] for x in by_merit), key=lambda x: len(unnamed & set(x)))
            if choices and not self._scope.can_name(cases):
                break
            group = [x for x in self._ranks if self._best.get(x) == cases]
            covering = [x for x in group if x not in self._undercovering]
            choices.append((covering or group, cases))
            unnamed -= set(cases)
        return choices

    @cached_property
    def _undercovering(self) -> dict[str, float]:
        """The lowest coverage of each estimator whose intervals mislead where it is best."""
        lowest = {}
        for miss in self._coverage.on("below"):
            figures = self._coverage.figures[miss.estimator]
            cases = set(miss.cases).intersection(self._best.get(miss.estimator, []))
            coverage = min((figures[case].value for case in cases), default=1)
            if is_serious(coverage, self._coverage.ideal.value):
                lowest[miss.estimator] = coverage
        return lowest

    def _warning_on_intervals(self, chosen: Sequence[str]) -> Iterator[str]:
        if misleading := [x for x in chosen if x in self._undercovering]:
            lowest = proportion(min(self._undercovering[x] for x in misleading))
            yield f"But the coverage of {listed(misleading)} falls as low as {lowest}."

    def _undecided(self, cases: Sequence[Case], names_the_running: bool) -> Iterator[str]:
        where = self._scope.briefly(cases, with_example=False)
        if len(cases) == len(self.cases) > 1:
            where = "in any scenario"
        yield sentence("No estimator is shown to be best", where)
        running = [
            estimator
            for estimator, ranks in self._ranks.items()
            if any(_is_in_the_running(ranks[case]) for case in cases if case in ranks)
        ]
        if names_the_running and 1 < len(running) <= 2 * MOST_EXAMPLES:
            yield f"More replicates may decide among {listed(running)}."

    def _safest(self) -> str | None:
        """The estimator whose RMSE strays least from the lowest, if any serves every case."""
        serving = [
            estimator
            for estimator, ranks in self._ranks.items()
            if len(ranks) == len(self.cases) > 1 and estimator not in self._failing
        ]
        return min(serving, key=lambda x: self._highest_ratio(x, self.cases), default=None)

    def _bound(self, estimator: str) -> str:
        ratio = self._highest_ratio(estimator, self.cases)
        if ratio < 1 + _ROUNDING:
            return "always the lowest"
        return f"never over {times(ratio, math.ceil)} the lowest"

    def _all_rounder(self, safest: str, oftenest: list[str], cases: list[Case]) -> Iterator[str]:
        """Where no short rule says when an estimator is best, one that is always near will do."""
        yield f"{safest}. Over {self._scope.whole}, its RMSE was {self._bound(safest)}."
        yield from self._warning_on_intervals([safest])
        yield sentence(
            subject(oftenest, "is", "are"), "best most often:", self._scope.briefly(cases)
        )

    def _what_to_avoid(self) -> Iterator[Claim]:
        ratios = {x: self._highest_ratio(x, cases) for x, cases in self._worse.items()}
        by_ratio = sorted(ratios, key=lambda estimator: -ratios[estimator])
        far_worse = [x for x in by_ratio if ratios[x] >= _FAR_WORSE]
        wild = self._wild()
        if not (far_worse or self._failing):
            if by_ratio:
                yield Claim("Close behind", self._worse_briefly(by_ratio, ratios, by_ratio))
            if wild:
                yield Claim("Beware", _too_few_errors(wild))
            return

        sentences = []
        if far_worse:
            sentences.append(self._worse_briefly(far_worse, ratios, by_ratio))
        if self._failing:
            by_rate = sorted(self._failing, key=self._highest_failure_rate, reverse=True)
            text, count = leading(list(map(self._failure_example, by_rate)), self._scope, "; ")
            sentences.append(sentence("Also" if far_worse else "", text))
            if by_rate[count:]:
                sentences.append(f"Fits often fail for {few(by_rate[count:])} too.")
        if wild:
            sentences.append(_too_few_errors(wild))
        yield Claim("Avoid", joined(*sentences))

    def _worse_briefly(
        self, foremost: Sequence[str], ratios: Mapping[str, float], by_ratio: Sequence[str]
    ) -> str:
        """Some of the foremost with their figures, and then the rest of those that are worse."""
        examples = [_example(x, times(ratios[x]), self._worse[x]) for x in foremost]
        examples[0] = examples[0]._replace(extent=f"{examples[0].extent} the lowest RMSE")
        text, count = leading(examples, self._scope, "; ")
        if rest := by_ratio[count:]:
            verb = "is" if len(rest) == 1 else "are"
            text += f". In places, {few(rest)} {verb} worse too (up to {times(ratios[rest[0]])})"
        return sentence(text)

    def _wild(self) -> list[str]:
        """The estimators that are never shown to be worse, though their RMSE is far the higher."""
        return [
            estimator
            for estimator, ranks in self._ranks.items()
            if estimator not in self._worse and self._highest_ratio(estimator, list(ranks)) > _WILD
        ]

    def _highest_failure_rate(self, estimator: str) -> float:
        ranks = (case.ranks[estimator] for case in self._failing[estimator])
        return max(rank.failed / (rank.failed + rank.used) for rank in ranks)

    def _failure_example(self, estimator: str) -> Example:
        rate = percent(self._highest_failure_rate(estimator))
        example = _example(estimator, rate, self._failing[estimator])
        return example._replace(extent=f"fails in {example.extent} of replicates")

    def _in_full(self, estimator: str) -> Iterator[str]:
        best, worse = self._best.get(estimator, []), self._worse.get(estimator, [])
        if best:
            yield sentence(estimator, "is best", self._scope.of(best))
        if worse:
            worst = max(worse, key=lambda case: case.ranks[estimator].rmse_ratio)
            extent = f"{times(worst.ranks[estimator].rmse_ratio)} the lowest RMSE"
            if len(worse) > 1:
                extent = f"at worst {extent}, {self._scope.at(worst)}"
            claim = joined("It" if best else estimator, "is worse", self._scope.of(worse))
            yield f"{claim}: {extent}."
        cases = list(self._ranks[estimator])
        if not best and not worse:
            yield sentence(f"The standing of {estimator} is unclear", self._scope.of(cases))
        elif len(cases) > len(best) + len(worse):
            yield "Elsewhere its standing is unclear."
        if estimator in self._failing:
            _, rate, failing = self._failure_example(estimator)
            yield sentence("It", rate, self._scope.of(failing))


def _example(estimator: str, highest: str, cases: Sequence[Case]) -> Example:
    return Example(estimator, highest if len(cases) == 1 else f"up to {highest}", cases)


def _too_few_errors(estimators: Sequence[str]) -> str:
    return (
        f"{listed(estimators)} had over {_WILD} times the lowest RMSE, but from too few errors "
        "to be sure of."
    )


def _fails_often(rank: Rank) -> bool:
    return fails_often(rank.used, rank.failed)


def _is_in_the_running(rank: Rank) -> bool:
    return rank.standing == "unclear" and not _fails_often(rank)


def _has_best(case: Case) -> bool:
    return any(rank.standing == "best" for rank in case.ranks.values())
