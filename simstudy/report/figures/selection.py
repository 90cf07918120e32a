"""Choosing the cases that a figure has room for, and saying what it leaves out."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from simstudy.data.schema import find_label
from simstudy.errors import InputError
from simstudy.report.data import Case, ReportData
from simstudy.results.display import evenly, label_text


class Selection(NamedTuple):
    """What a figure leaves out.

    Attributes:
        sentences: Say what that is. There are none if it shows everything.
        options: The options with which `simstudy plot` draws some of the rest: none if it draws
            it all unasked, and None if it cannot.
        held: The factors that it holds at one level, which the sentences give.
    """

    sentences: tuple[str, ...] = ()
    options: tuple[str, ...] | None = None
    held: tuple[str, ...] = ()

    def title(self, case: Case) -> str:
        """A case's title, without what the sentences say."""
        labels = {name: level for name, level in case.labels.items() if name not in self.held}
        return attrs.evolve(case, labels=labels).title()

    def adding(self, *sentences: str) -> Selection:
        """With those of these sentences that are not empty."""
        return self._replace(sentences=(*self.sentences, *filter(None, sentences)))

    def with_command(self, figure_name: str) -> str:
        """The sentences, and then how to get the rest."""
        if self.options is None or not self.sentences:
            return " ".join(self.sentences)
        command = shlex.join(["simstudy", "plot", "DIR", figure_name, *self.options])
        lead = "For others, choose the scenarios" if self.options else "For all of them"
        return " ".join([*self.sentences, f"{lead}: {command}"])


def level_text(level: object) -> str:
    """A factor's level as the tables show it, and `none` where a scenario lacks the factor."""
    return "none" if level is None or level == "" else label_text(level)


def by_level(cases: Sequence[Case], factor: str) -> dict[str, list[Case]]:
    """The cases at each level of a factor, of n, of `generator` or of `estimand`."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        groups[level_text(case.labels[factor])].append(case)
    return groups


def varying_factors(cases: Sequence[Case]) -> list[str]:
    """The labels that differ between the cases."""
    return [factor for factor in cases[0].labels if len(by_level(cases, factor)) > 1]


def short_titles(cases: Sequence[Case]) -> list[str]:
    """Each case's title, without the labels that they all share."""
    varying = varying_factors(cases)
    shared = Selection(held=tuple(factor for factor in cases[0].labels if factor not in varying))
    return [shared.title(case) for case in cases]


def case_noun(cases: Sequence[Case]) -> str:
    """What one of the cases is called."""
    return "scenario and estimand" if _has_estimands(cases) else "scenario"


def _has_estimands(cases: Sequence[Case]) -> bool:
    return len({case.estimand for case in cases}) > 1


def selected(cases: Sequence[Case], most: int, keeping: str = "") -> tuple[list[Case], Selection]:
    """At most so many cases: a slice of the grid, in which some factors keep only some levels.

    Args:
        cases: The cases to choose from.
        most: How many there is room for.
        keeping: A factor that keeps all its levels.
    """
    if len(cases) <= most:
        return list(cases), Selection()
    shown = list(cases)
    kept_levels: dict[str, list[str]] = {}
    # The estimand and n go first, which leaves the study's own factors to vary.
    factors = sorted(varying_factors(cases), key=lambda name: (name != "estimand", name != "n"))
    for factor in factors:
        groups = by_level(shown, factor)
        if len(shown) <= most or factor == keeping or len(groups) == 1:
            continue
        levels = list(groups)
        room = max(most // max(map(len, groups.values())), 1)
        kept = levels[:room] if factor == "estimand" else evenly(levels, room)
        shown = [case for case in shown if level_text(case.labels[factor]) in kept]
        kept_levels[factor] = kept
    return shown, _selection_of(cases, len(shown), kept_levels)


def _selection_of(cases: Sequence[Case], shown: int, kept: Mapping[str, list[str]]) -> Selection:
    """`kept` has the levels that are shown of each factor that was narrowed."""
    if not kept:
        return Selection()
    noun = "pairs of a scenario and an estimand" if _has_estimands(cases) else "scenarios"
    conditions = ", ".join(_condition(factor, levels) for factor, levels in kept.items())
    first = next(iter(kept))
    left_out = next(level for level in by_level(cases, first) if level not in kept[first])
    return Selection(
        sentences=(f"It shows {shown} of {len(cases)} {noun}: {conditions}.",),
        options=("--where", f"{first}={left_out}"),
        held=tuple(factor for factor, levels in kept.items() if len(levels) == 1),
    )


def _condition(factor: str, levels: Sequence[str]) -> str:
    most_listed = 4
    if len(levels) > most_listed:
        return f"{len(levels)} levels of {factor} from {levels[0]} to {levels[-1]}"
    return f"{factor}={' or '.join(levels)}"


def narrowed(data: ReportData, where: Mapping[str, object]) -> ReportData:
    """With only the cases at these levels, each of which may be given as the text that is shown."""
    data.narrowed(where)  # Refuses a name that is no factor's.
    levels: dict[str, Any] = {}
    for factor, wanted in where.items():
        values = [(case.scenario.keys | {"estimand": case.estimand})[factor] for case in data.cases]
        by_text = {level_text(value): value for value in values}
        position = find_label(list(by_text), level_text(wanted), f"level of {factor}")
        levels[factor] = list(by_text.values())[position]
    narrowed_data = data.narrowed(levels)
    if where and not narrowed_data.cases:
        raise InputError(f"no scenario has {where_text(where)}")
    return narrowed_data


def where_text(where: Mapping[str, object]) -> str:
    """`n=500 and effect=0`."""
    return " and ".join(f"{factor}={level_text(level)}" for factor, level in where.items())
