"""The figure of the report's first screen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.data import FloatArray
from simstudy.report.data import Case, ReportData
from simstudy.report.figures.canvas import Drawing, Sheet
from simstudy.report.figures.dots import (
    BARS_SENTENCE,
    DOT,
    FEW_CASES,
    dot_grid,
    dot_plot,
    draw_dots,
    draw_intervals,
    draw_measure,
    label_reference,
)
from simstudy.report.figures.labels import percent
from simstudy.report.figures.measures import (
    Z_95,
    Measure,
    cases_of,
    estimators_of,
    known_measures,
    metrics_of,
    reference_sentences,
    spans_orders_of_magnitude,
)
from simstudy.report.figures.scales import use_log_scale
from simstudy.report.figures.selection import Selection, case_noun, short_titles
from simstudy.report.figures.styles import BLUE, GREY, GUIDE_LINE, VERMILION, LineStyle
from simstudy.results.ranking import MARGIN, Rank, Standing

_STANDING_STYLES: dict[Standing, LineStyle] = {
    "best": DOT | {"color": BLUE, "zorder": 3},
    "unclear": DOT | {"marker": "D", "color": GREY, "fillstyle": "none", "markeredgewidth": 0.7},
    "worse": DOT | {"marker": "x", "color": VERMILION, "markeredgewidth": 1.1},
}
_STANDING_TEXTS: dict[Standing, str] = {
    "best": f"best: within {percent(MARGIN - 1)} of the lowest",
    "unclear": "unclear",
    "worse": "worse",
}
#: The axis of ratios reaches at least this far, so that a trifle looks like one.
_LEAST_RATIO_SHOWN = 1.5
#: It stops here, so that one wild estimator does not squeeze the others together.
_LARGEST_RATIO_SHOWN = 1000
_MOST_PANELS = 3
_TIMES = "\N{MULTIPLICATION SIGN}"

_LONE_ESTIMATOR_METRICS = ("bias", "rmse", "coverage")
_POSTERIOR_METRICS = ("coverage", "mean_error", "spread_error", "calibration_spread")


def answer(data: ReportData, sheet: Sheet) -> Drawing | None:
    """The figure of the first screen: the measures that this kind of study is about."""
    measures = leading_measures(data)
    if not measures and any(len(case.ranks) > 1 for case in data.cases):
        return _accuracy_and_coverage(data, sheet)
    if not measures:
        measures = known_measures(data, list(map(data.built_in, _LONE_ESTIMATOR_METRICS)))
    if not measures:
        measures = known_measures(data, data.headline_metrics)
    drawing = dot_plot(data, measures[:_MOST_PANELS], sheet)
    if drawing is None or len(measures) <= _MOST_PANELS:
        return drawing
    sentence = f"It shows {_MOST_PANELS} of {len(measures)} measures; the tables have them all."
    return drawing._replace(selection=drawing.selection.adding(sentence))


def leading_measures(data: ReportData) -> list[Measure]:
    """The main measures of a study of tests, of scores or of posteriors. Otherwise none."""
    if data.lists_its_metrics and data.cases_with(data.built_in("calibration_spread")):
        return known_measures(data, list(map(data.built_in, _POSTERIOR_METRICS)))[:_MOST_PANELS]
    if data.is_about_estimates:
        return []
    return known_measures(data, [data.built_in("rejection_rate"), *data.own_measures])


def _accuracy_and_coverage(data: ReportData, sheet: Sheet) -> Drawing:
    """Each estimator's RMSE by standing, with the most accurate on top, and its coverage."""
    coverage = known_measures(data, [data.built_in("coverage")])
    with_coverage = set(cases_of(data, coverage))
    cases = [case for case in data.cases if case.ranks or case in with_coverage]
    estimators = _most_accurate_first(data, cases)
    estimators += [name for name in estimators_of(data, coverage) if name not in estimators]

    standings = {rank.standing for case in cases for rank in case.ranks.values()}
    legend = {
        text: _STANDING_STYLES[standing] | {"markersize": 4.2}
        for standing, text in _STANDING_TEXTS.items()
        if standing in standings
    }
    titles = ["Error (RMSE)" if len(cases) == 1 else "Error (RMSE), as a multiple of the lowest"]
    titles += [f"{measure.title} of the intervals" for measure in coverage]
    grid = dot_grid(sheet, titles, estimators, legend)
    draw_accuracy = _draw_rmses if len(cases) == 1 else _draw_ratios
    selection = Selection().adding(draw_accuracy(grid.panels[0], cases, estimators))
    grid.panels[0].set_xlabel("Further left is better")
    for axes, measure in zip(grid.panels[1:], coverage):
        draw_measure(axes, measure, cases, estimators)
        label_reference(axes, measure, grid.text_width)

    caption = _marks_sentence(cases) + reference_sentences(coverage)
    metrics = [data.built_in("rmse") or "rmse", *metrics_of(coverage)]
    return Drawing(grid.figure, caption, metrics, selection)


def _most_accurate_first(data: ReportData, cases: Sequence[Case]) -> list[str]:
    """The ranked estimators, by the geometric mean of their ratios."""
    estimators = [name for name in data.estimators if any(name in case.ranks for case in cases)]
    mean_logs = np.nanmean(np.log(_rank_values(cases, estimators, "rmse_ratio")), axis=1)
    return [estimators[row] for row in np.argsort(mean_logs, kind="stable")]


def _marks_sentence(cases: Sequence[Case]) -> str:
    if len(cases) == 1:
        return BARS_SENTENCE
    sentence = f"There is a mark for each {case_noun(cases)}"
    if len(cases) <= FEW_CASES:
        sentence += f", from the top of a row down: {'; '.join(short_titles(cases))}"
    return f"{sentence}. 2{_TIMES} is twice the lowest RMSE in the same scenario."


def _rank_values(cases: Sequence[Case], estimators: Sequence[str], field: str) -> FloatArray:
    """A field of the ranking, (estimators, cases), with NaN where there is no row."""

    def value(rank: Rank | None) -> float:
        return np.nan if rank is None else getattr(rank, field)

    return np.array([[value(case.ranks.get(name)) for case in cases] for name in estimators])


def _only(
    standing: Standing, values: FloatArray, cases: Sequence[Case], estimators: Sequence[str]
) -> FloatArray:
    """The values, which are (estimators, cases), with NaN where the standing is another."""
    has_standing = [
        [name in case.ranks and case.ranks[name].standing == standing for case in cases]
        for name in estimators
    ]
    return np.where(has_standing, values, np.nan)


def _draw_ratios(axes: Axes, cases: Sequence[Case], estimators: Sequence[str]) -> str:
    """Returns a sentence on those that are beyond the scale, if any are."""
    ratios = _rank_values(cases, estimators, "rmse_ratio")
    shown = ratios.clip(1 / _LARGEST_RATIO_SHOWN, _LARGEST_RATIO_SHOWN)
    for standing, style in _STANDING_STYLES.items():
        draw_dots(axes, _only(standing, shown, cases, estimators), style)
    axes.axvline(1, **GUIDE_LINE)
    use_log_scale(axes, "x", np.append(shown, [1, _LEAST_RATIO_SHOWN]))
    axes.xaxis.set_major_formatter(f"{{x:g}}{_TIMES}")
    beyond = np.count_nonzero(np.abs(ratios - shown) > 0)
    return f"Marks beyond the scale are drawn at its end: {beyond}." if beyond else ""


def _draw_rmses(axes: Axes, cases: Sequence[Case], estimators: Sequence[str]) -> str:
    """In one case, with their intervals. Returns a sentence on any that are infinite."""
    rmses = _rank_values(cases, estimators, "rmse")
    infinite = np.count_nonzero(np.isinf(rmses))
    rmses[np.isinf(rmses)] = np.nan
    margins = Z_95 * _rank_values(cases, estimators, "mcse")
    for standing, style in _STANDING_STYLES.items():
        values = _only(standing, rmses, cases, estimators)
        draw_dots(axes, values, style)
        draw_intervals(axes, (values - margins).clip(min=0), values + margins, style["color"])
    if spans_orders_of_magnitude(rmses):
        use_log_scale(axes, "x", rmses)
    else:
        axes.set_xlim(left=0)
    return f"Infinite values are left out: {infinite}." if infinite else ""
