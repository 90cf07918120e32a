"""Naming estimators with their figures and scenarios, in few enough words for the first screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from simstudy.report.alerts import listed
from simstudy.report.data import Case
from simstudy.report.findings.scope import Scope

#: The most estimators that a first-screen sentence gives with their figures.
MOST_EXAMPLES = 3
#: It gives fewer, rather than spend more characters on them.
_LONGEST = 150


class Example(NamedTuple):
    """An estimator, its worst figure as text, and the cases in which it is at fault."""

    estimator: str
    extent: str
    cases: Sequence[Case]


def leading(examples: Sequence[Example], scope: Scope, between: str = "; for ") -> tuple[str, int]:
    """`a (0.61) and b (0.72) where n = 100; for c (0.8) in ...`, and how many that names."""
    count = min(len(examples), MOST_EXAMPLES)
    while count > 1 and len(between.join(_clauses(examples[:count], scope))) > _LONGEST:
        count -= 1
    return between.join(_clauses(examples[:count], scope)), count


def _clauses(examples: Sequence[Example], scope: Scope) -> list[str]:
    """One for each set of cases."""
    by_cases: dict[frozenset[Case], list[str]] = {}
    for estimator, extent, cases in examples:
        by_cases.setdefault(frozenset(cases), []).append(f"{estimator} ({extent})")
    clauses = []
    for position, (its_cases, names) in enumerate(by_cases.items()):
        where = scope.if_needed(its_cases, with_example=position == 0)
        clauses.append(f"{listed(names)} {where}".strip())
    return clauses


def few(estimators: Sequence[str]) -> str:
    """Their names, or `5 others`."""
    distinct = list(dict.fromkeys(estimators))
    return listed(distinct) if len(distinct) <= MOST_EXAMPLES else f"{len(distinct)} others"


def few_are(estimators: Sequence[str]) -> str:
    """`a is`, `a and b are`, or `5 others are`."""
    return f"{few(estimators)} {'is' if len(estimators) == 1 else 'are'}"
