"""Naming some of a study's cases by their factors, as in "where n ≤ 200 and model = wrong"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from simstudy.report.data import Case, ReportData
from simstudy.report.findings.wording import joined
from simstudy.results.display import evenly, label_text

#: Some cases, as the bits of an integer.
CaseBits = int
#: The levels that each of some factors may take. The other factors are free.
Condition = dict[str, list[Any]]

#: How many cases a condition is grown from, in search of the one that holds the most.
_STARTS = 6
#: The most characters to spend on conditions before giving a count: in full, and in brief.
_LONGEST, _LONGEST_IN_BRIEF = 160, 60


def level_phrase(factor: str, level: Any) -> str:
    """`n = 100`."""
    return f"{factor} = {_level_text(level)}"


def _level_text(level: Any) -> str:
    return "none" if level is None else label_text(level)


def _what_sets_apart(some: Sequence[Case], cases: Sequence[Case]) -> str:
    """`with estimand = ate`, if one level holds just these of the cases."""
    for factor, level in some[0].labels.items():
        if [case for case in cases if case.labels[factor] == level] == list(some):
            return f"with {level_phrase(factor, level)}"
    return "with such figures"


class Scope:
    """The cases that a kind of claim is about.

    Args:
        data: The results.
        cases: Those cases.
        kind: What sets them apart from the study's others, such as "with a true null".
    """

    def __init__(self, data: ReportData, cases: Sequence[Case], kind: str = "") -> None:
        self.cases = cases
        self._is_the_only_case = len(data.cases) == 1
        self._has_one_n = len({scenario.n for scenario in data.manifest.scenarios}) == 1
        has_estimands = len({case.estimand for case in cases}) > 1
        # A reader takes "where n = 50" to cover the whole study, unless the claim is of one kind.
        self._among = cases if kind else data.cases
        if 0 < len(cases) < len(self._among):
            kind = _what_sets_apart(cases, self._among)
        self._noun = joined("cases" if has_estimands else "scenarios", kind)
        self._positions = {case: position for position, case in enumerate(self._among)}
        self._all = (1 << len(self._among)) - 1
        by_factor: dict[str, dict[Any, CaseBits]] = defaultdict(lambda: defaultdict(int))
        for position, case in enumerate(self._among):
            for factor, level in case.labels.items():
                by_factor[factor][level] |= 1 << position
        self._by_factor = {name: levels for name, levels in by_factor.items() if len(levels) > 1}

    @property
    def whole(self) -> str:
        """`all 6 scenarios`."""
        return f"both {self._noun}" if len(self.cases) == 2 else f"all {self.count}"

    def in_any_of(self, some: Collection[Case]) -> str:
        """As `of`, for a sentence that says "no"."""
        if len(some) == len(self.cases) > 1:
            return f"in {'either' if len(some) == 2 else 'any'} of the {self.count}"
        return self.of(some)

    @property
    def anywhere(self) -> str:
        """`in any scenario`, or with their count if the study has others."""
        if len(self.cases) == len(self._among) > 1:
            return "in any scenario"
        return self.in_any_of(self.cases)

    @property
    def count(self) -> str:
        """`6 scenarios`."""
        return f"{len(self.cases):,} {self._noun}"

    def at(self, case: Case) -> str:
        """`at n = 100, model = wrong`, or nothing for a study's only case if it has no n."""
        labels = {name: level for name, level in case.labels.items() if level not in (None, "")}
        if self._has_one_n and len(labels) > 1:
            labels.pop("n", None)
        phrases = [level_phrase(factor, level) for factor, level in labels.items()]
        return f"at {', '.join(phrases)}" if phrases else ""

    def of(self, some: Collection[Case]) -> str:
        """A phrase for exactly these cases, or failing that their count and many of them."""
        return self._phrase(some, _LONGEST, with_example=True)

    def briefly(self, some: Collection[Case], with_example: bool = True) -> str:
        """The same, but sooner content with a count."""
        return self._phrase(some, _LONGEST_IN_BRIEF, with_example)

    def if_needed(self, some: Collection[Case], with_example: bool) -> str:
        """As `briefly`, or nothing if the study has no other case."""
        return "" if self._is_the_only_case else self.briefly(some, with_example)

    def can_name(self, some: Collection[Case]) -> bool:
        """Whether `briefly` says exactly which these cases are."""
        return len(some) == len(self.cases) or self._conditions(some, _LONGEST_IN_BRIEF)[1]

    def _phrase(self, some: Collection[Case], longest: int, with_example: bool) -> str:
        if len(some) == len(self.cases):
            return self.at(*some) if len(some) == 1 else f"in {self.whole}"

        conditions, is_exact = self._conditions(some, longest)
        if is_exact:
            return self._text(conditions)

        count = f"in {len(some):,} of {self.count}"
        example = self._text(conditions[:1])
        if with_example and len(example) <= longest:
            return f"{count}, such as {example}"
        return count

    def _conditions(self, some: Collection[Case], longest: int) -> tuple[list[Condition], bool]:
        """Conditions that only these cases meet, and whether they name them all briefly enough."""
        wanted = reduce(or_, (1 << self._positions[case] for case in some))
        conditions: list[Condition] = []
        unnamed = wanted
        while unnamed and len(self._text(conditions)) <= longest:
            conditions.append(self._widest_condition(wanted, unnamed))
            unnamed &= ~self._meeting(conditions[-1])
        is_short = len(some) == 1 or len(self._text(conditions)) <= longest
        return conditions, is_short and not unnamed

    def _meeting(self, condition: Condition) -> CaseBits:
        """The cases that meet a condition."""
        by_factor = (
            reduce(or_, (self._by_factor[factor][level] for level in levels))
            for factor, levels in condition.items()
        )
        return reduce(and_, by_factor, self._all)

    def _widest_condition(self, wanted: CaseBits, unnamed: CaseBits) -> Condition:
        """One that only wanted cases meet, and that many of the unnamed ones do."""
        positions = [i for i, bit in enumerate(reversed(f"{unnamed:b}")) if bit == "1"]
        factors = list(self._by_factor)
        grown = [
            self._grown(self._among[position], order, wanted)
            for position in evenly(positions, _STARTS)
            for order in (factors, factors[::-1])
        ]
        return max(grown, key=lambda x: ((self._meeting(x) & unnamed).bit_count(), -len(x)))

    def _grown(self, start: Case, order: Sequence[str], wanted: CaseBits) -> Condition:
        """From one case's levels: free each factor that can be freed, then add what levels can."""
        condition = {factor: [start.labels[factor]] for factor in self._by_factor}
        for factor in order:
            others = {name: levels for name, levels in condition.items() if name != factor}
            if not self._meeting(others) & ~wanted:
                condition = others
        for factor in [name for name in order if name in condition]:
            meeting = self._meeting({name: x for name, x in condition.items() if name != factor})
            condition[factor] = [
                level
                for level, cases in self._by_factor[factor].items()
                if cases & meeting and not cases & meeting & ~wanted
            ]
        return condition

    def _text(self, conditions: Sequence[Condition]) -> str:
        clauses = (
            " and ".join(self._levels_text(factor, levels) for factor, levels in condition.items())
            for condition in conditions
        )
        return ", or ".join(f"where {clause}" for clause in clauses)

    def _levels_text(self, factor: str, levels: Sequence[Any]) -> str:
        """`n = 100`, `n ≥ 500`, `model = a or b`, or `model ≠ c`."""
        every = list(self._by_factor[factor])
        others = list(set(every).difference(levels))
        if len(levels) > 1 and all(type(level) in (int, float) for level in every):
            if max(levels) < min(others):
                return f"{factor} ≤ {label_text(max(levels))}"
            if min(levels) > max(others):
                return f"{factor} ≥ {label_text(min(levels))}"
        if len(levels) > 2 and len(others) == 1:
            return f"{factor} ≠ {_level_text(*others)}"
        return f"{factor} = {' or '.join(map(_level_text, levels))}"
