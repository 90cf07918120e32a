"""Claims on what to use and what to avoid, from the ranking by RMSE."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from simstudy.report.alerts import listed
from simstudy.report.data import Case, ReportData
from simstudy.report.findings.cautions import Failures
from simstudy.report.findings.claim import Claim, Section
from simstudy.report.findings.departures import Departures
from simstudy.report.findings.examples import MOST_EXAMPLES, Example, few_are, leading
from simstudy.report.findings.scope import Scope
from simstudy.report.findings.validity import is_serious
from simstudy.report.findings.wording import (
    BILLIONS,
    joined,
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
#: With fewer replicates, an RMSE that was near the lowest is no sign of safety.
_FEWEST_TO_BE_SAFE = 10
#: A ratio of RMSEs this near to 1 is 1 but for rounding.
_ROUNDING = 1e-9
#: The ranking's margin, as a sentence has it.
MARGIN_TEXT = f"{MARGIN - 1:.0%}"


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
        self._failures = Failures(self.cases)
        self._failing = self._failures.rates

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

        sentences = list(self._recommendation(choices))
        named = {case for _, cases in choices for case in cases}
        undecided = [case for case in self.cases if not _has_best(case)]
        if left := len(self.cases) - len(named) - len(undecided):
            sentences.append(f"Others are best in {left:,} more.")
        if undecided:
            sentences += self._undecided(undecided, names_the_running=not choices)
        if safest and (not choices or len(choices[0][1]) < len(self.cases)):
            sentences.append(f"The safest is {safest}, whose RMSE was {self._bound(safest)}.")
            is_warned_of = any(safest in x and self._misleads(safest, its) for x, its in choices)
            if not is_warned_of:
                sentences += self._warning_on_intervals({safest: self.cases})
        return Claim("Use" if choices else "No clear winner", joined(*sentences))

    def _recommendation(self, choices: Sequence[tuple[list[str], list[Case]]]) -> Iterator[str]:
        if not choices:
            return
        places = [self._scope.briefly(cases) for _, cases in choices]
        clauses = [joined(listed(group, "or"), where) for (group, _), where in zip(choices, places)]
        yield sentence("; ".join(clauses))

        chosen = {estimator: cases for group, cases in choices for estimator in group}
        whose = "Its RMSE" if len(chosen) == 1 else "Their RMSE"
        reason = f"is the lowest, or within {MARGIN_TEXT} of it"
        if self._failing:
            reason += ", of those that seldom fail"
        yield sentence(whose, "there" if any(places) else "", reason)
        yield from self._warning_on_intervals(chosen)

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
            covering = [x for x in group if not self._misleads(x, cases)]
            choices.append((covering or group, cases))
            unnamed -= set(cases)
        return choices

    def _lowest_coverage(self, estimator: str, cases: Sequence[Case]) -> float:
        """Of these cases in which it is shown to be too low, or 1 if there are none."""
        misses = [miss for miss in self._coverage.on("below") if miss.estimator == estimator]
        missed = {case for miss in misses for case in miss.cases}.intersection(cases)
        return min((self._coverage.figures[estimator][case].value for case in missed), default=1)

    def _misleads(self, estimator: str, cases: Sequence[Case]) -> bool:
        return is_serious(self._lowest_coverage(estimator, cases), self._coverage.ideal.value)

    def _warning_on_intervals(self, chosen: Mapping[str, Sequence[Case]]) -> Iterator[str]:
        """On the estimators whose intervals mislead in the cases for which they are chosen."""
        if misleading := [x for x, cases in chosen.items() if self._misleads(x, cases)]:
            lowest = proportion(min(self._lowest_coverage(x, chosen[x]) for x in misleading))
            yield f"But the coverage of {listed(misleading)} falls as low as {lowest}."

    def _undecided(self, cases: Sequence[Case], names_the_running: bool) -> Iterator[str]:
        where = self._scope.briefly(cases, with_example=False)
        if len(cases) == len(self.cases):
            where = self._scope.anywhere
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
            if len(ranks) == len(self.cases) > 1
            and estimator not in self._failing
            and all(rank.used >= _FEWEST_TO_BE_SAFE for rank in ranks.values())
            and self._highest_ratio(estimator, self.cases) < BILLIONS
        ]
        return min(serving, key=lambda x: self._highest_ratio(x, self.cases), default=None)

    def _bound(self, estimator: str) -> str:
        ratio = self._highest_ratio(estimator, self.cases)
        if ratio < 1 + _ROUNDING:
            return "always the lowest"
        return f"never over {times(ratio, math.ceil)} the lowest"

    def _all_rounder(self, safest: str, group: list[str], cases: list[Case]) -> Iterator[str]:
        """Where no short rule says when an estimator is best, one that is always near will do."""
        yield f"{safest}. Over {self._scope.whole}, its RMSE was {self._bound(safest)}."
        yield from self._warning_on_intervals({safest: self.cases})
        yield sentence(subject(group, "is", "are"), "best", self._scope.briefly(cases))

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
            sentences.append(
                joined("Also" if far_worse else "", self._failures.briefly(self._scope))
            )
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
            text += f". In places, {few_are(rest)} worse too (up to {times(ratios[rest[0]])})"
        return sentence(text)

    def _wild(self) -> list[str]:
        """The estimators that are never shown to be worse, though their RMSE is far the higher."""
        return [
            estimator
            for estimator, ranks in self._ranks.items()
            if estimator not in self._worse and self._highest_ratio(estimator, list(ranks)) > _WILD
        ]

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
            yield joined("It", self._failures.in_full(estimator, self._scope))


def _example(estimator: str, highest: str, cases: Sequence[Case]) -> Example:
    return Example(estimator, highest if len(cases) == 1 else f"up to {highest}", cases)


def _too_few_errors(estimators: Sequence[str]) -> str:
    return (
        f"{listed(estimators)} had over {_WILD} times the lowest RMSE, but from too few errors "
        "to be sure of."
    )


def _is_in_the_running(rank: Rank) -> bool:
    return rank.standing == "unclear" and not fails_often(rank.used, rank.failed)


def _has_best(case: Case) -> bool:
    return any(rank.standing == "best" for rank in case.ranks.values())
