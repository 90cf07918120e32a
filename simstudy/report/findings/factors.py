"""Which factors matter: how far a measure moves between the levels of each."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from simstudy.report.alerts import listed
from simstudy.report.data import Case, ReportData
from simstudy.report.findings.claim import Section
from simstudy.report.findings.evidence import Uncertain, average, critical_value
from simstudy.report.findings.examples import MOST_EXAMPLES
from simstudy.report.findings.scope import level_phrase
from simstudy.report.findings.wording import figure, times
from simstudy.results.ranking import fails_often

#: A measure, by case and then estimator.
Figures = Mapping[Case, Mapping[str, Uncertain]]

_TOPIC = "What matters"


class Effect(NamedTuple):
    """A factor's main effect: the gap between its levels with the highest and the lowest mean.

    Attributes:
        factor: Its name.
        high: The level with the highest mean.
        low: The level with the lowest.
        gap: The difference between those means.
        is_shown: Whether that exceeds its error.
    """

    factor: str
    high: Any
    low: Any
    gap: float
    is_shown: bool

    @property
    def level_phrases(self) -> tuple[str, str]:
        """`n = 100` for the high level, and likewise for the low one."""
        return level_phrase(self.factor, self.high), level_phrase(self.factor, self.low)


def on_rmse(data: ReportData) -> Section:
    """The factors' effects on log RMSE, which are ratios of geometric means."""
    figures = {
        case: {
            estimator: Uncertain(math.log(rank.rmse), rank.mcse / rank.rmse, max(rank.used - 1, 1))
            for estimator, rank in case.ranks.items()
            if 0 < rank.rmse < math.inf and not fails_often(rank.used, rank.failed)
        }
        for case in data.cases
    }
    return _section("RMSE", figures, _as_a_ratio)


def on_measure(name: str, label: str, cases: Sequence[Case]) -> Section:
    """The factors' effects on the metric with this label, which a sentence calls `name`."""
    figures = {
        case: {estimator: Uncertain.of(x) for estimator, x in case.known(label).items()}
        for case in cases
    }
    return _section(name, figures, _as_a_difference)


def _as_a_ratio(effect: Effect) -> str:
    high, low = effect.level_phrases
    return f"{times(math.exp(effect.gap))} as high at {high} as at {low}"


def _as_a_difference(effect: Effect) -> str:
    high, low = effect.level_phrases
    return f"{figure(effect.gap)} higher at {high} than at {low}"


def _section(name: str, figures: Figures, phrase: Callable[[Effect], str]) -> Section:
    effects = sorted(_effects(figures), key=lambda effect: -effect.gap)
    shown = [effect for effect in effects if effect.is_shown]
    unshown = [effect.factor for effect in effects if not effect.is_shown]
    brief = []
    if shown:
        brief.append(f"On average, {name} is {listed(list(map(phrase, shown[:MOST_EXAMPLES])))}.")
    if lesser := [effect.factor for effect in shown[MOST_EXAMPLES:]]:
        brief.append(f"It depends less on {listed(lesser)}.")
    full = [
        f"On average over the estimators and the other factors, {name} is {phrase(x)}."
        for x in shown
    ]
    if unshown:
        full.append(f"On average, {name} is not shown to depend on {listed(unshown, 'or')}.")
        brief.append(
            f"It is not shown to depend on {listed(unshown, 'or')}." if shown else full[-1]
        )
    return Section.of(_TOPIC, " ".join(brief), full)


def _effects(figures: Figures) -> Iterator[Effect]:
    """Of each factor that is crossed with the others. Estimands differ in scale, and are none."""
    factors = [name for name in next((x.labels for x in figures), {}) if name != "estimand"]
    for factor in factors:
        means = _level_means(figures, factor)
        if len(means) > 1:
            low, *_, high = sorted(means, key=lambda level: means[level].value)
            z = critical_value(len(factors) * math.comb(len(means), 2))
            gap = means[high].value - means[low].value
            yield Effect(factor, high, low, gap, means[high].exceeds(means[low], z))


def _level_means(figures: Figures, factor: str) -> dict[Any, Uncertain]:
    """The mean at each level, over the settings and estimators that have a figure at every one."""
    by_setting: dict[tuple[Any, ...], list[Case]] = defaultdict(list)
    for case in figures:
        if case.labels[factor] is not None:
            setting = tuple(level for name, level in case.labels.items() if name != factor)
            by_setting[setting].append(case)
    most_levels = max(map(len, by_setting.values()), default=0)
    levels = None

    by_level: dict[Any, dict[Case, Uncertain]] = defaultdict(dict)
    for cases in by_setting.values():
        if len(cases) < most_levels:
            continue
        levels = levels or {case.labels[factor] for case in cases}
        estimators = [x for x in figures[cases[0]] if all(x in figures[case] for case in cases)]
        if estimators and levels == {case.labels[factor] for case in cases}:
            for case in cases:
                # Estimators share their data, so their errors are taken to move together.
                values, errors, dfs = zip(*(figures[case][estimator] for estimator in estimators))
                by_level[case.labels[factor]][case] = Uncertain(
                    sum(values) / len(values), fmean(errors), min(dfs)
                )
    return {level: average(by_case) for level, by_case in by_level.items()}
