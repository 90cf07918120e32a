"""Figures of the summary in a few scenarios: measures against n, and lollipops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.report.data import Case, ReportData, comma_joined
from simstudy.report.figures.canvas import Drawing, Sheet, panel_grid, separate_segments
from simstudy.report.figures.labels import text_width
from simstudy.report.figures.measures import (
    Measure,
    cases_of,
    estimators_of,
    infinity_sentence,
    known_measures,
    metrics_of,
    reference_sentences,
)
from simstudy.report.figures.scales import finish_axis
from simstudy.report.figures.selection import selected
from simstudy.report.figures.styles import LineStyle, series_style

_MOST_CURVE_PANELS = 24
#: The estimators' points at one n are spread over this part of the distance to the next.
_DODGE = 0.2
#: With more estimators than this, the panels of curves are larger.
_FEW_ESTIMATORS = 7
#: The sticks of one metric that a figure of lollipops has room for, and the most cases.
_MOST_STICKS, _MOST_LOLLIPOP_CASES = 24, 4
_MOST_LOLLIPOP_PANELS = 24


def curves(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """The groups of cases that differ only in n, by title, each in order of n."""
    with_n = [case for case in cases if case.scenario.n]
    by_title: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(with_n, key=lambda case: case.scenario.n or 0):
        by_title[case.title(without="n")].append(case)
    return by_title


def estimator_styles(data: ReportData, measures: Sequence[Measure]) -> dict[str, LineStyle]:
    """Of the estimators that have any of the measures. Each has the same style in every figure."""
    estimators = estimators_of(data, measures)
    return {name: series_style(data.estimators.index(name)) for name in estimators}


def _refits_sentence(data: ReportData) -> str:
    return " They allow for the SD over the refits too." if data.manifest.has_refits else ""


def against_n(data: ReportData, measures: Sequence[Measure], sheet: Sheet) -> Drawing | None:
    """A panel for each measure and curve, with a line for each estimator."""
    cases = [case for case in cases_of(data, measures) if case.scenario.n]
    if not cases:
        return None
    sizes = {case.scenario.n for case in cases}
    most_curves = max(_MOST_CURVE_PANELS // len(metrics_of(measures)), 1)
    cases, selection = selected(cases, most_curves * len(sizes), keeping="n")
    panels = [
        (measure, title, curve)
        for measure in measures
        for title, curve in curves([case for case in cases if case in measure.cases]).items()
    ]
    measures = list(dict.fromkeys(measure for measure, _, _ in panels))
    styles = estimator_styles(data, measures)
    titles = [comma_joined(measure.title, title) for measure, title, _ in panels]
    if len(styles) > _FEW_ESTIMATORS:
        grid = panel_grid(sheet, titles, least_width=2.4, height=1.8, legend=styles)
    else:
        grid = panel_grid(sheet, titles, legend=styles)
    for axes, (measure, _, curve) in zip(grid.panels, panels):
        _draw_curves(axes, measure, curve, styles)
        _tick_sample_sizes(axes, curve, grid.text_width)

    subject = measures[0].title if len(measures) == 1 else "Each measure"
    caption = f"{subject} against n, with 95% Monte Carlo intervals.{_refits_sentence(data)}"
    caption += reference_sentences(measures)
    selection = selection.adding(infinity_sentence(measures, cases))
    return Drawing(grid.figure, caption, metrics_of(measures), selection)


def metrics_against_n(data: ReportData, sheet: Sheet) -> Drawing | None:
    """Every metric, or in a report the headline ones."""
    measures = known_measures(data, data.metrics)
    shown = known_measures(data, data.headline_metrics) if sheet.is_abridged else measures
    drawing = against_n(data, shown, sheet)
    if drawing is None or len(shown) == len(measures):
        return drawing
    sentence = f"It shows {len(shown)} of {len(measures)} measures."
    return drawing._replace(selection=drawing.selection.adding(sentence)._replace(options=()))


def _draw_curves(
    axes: Axes, measure: Measure, cases: Sequence[Case], styles: dict[str, LineStyle]
) -> None:
    log_n = np.log([case.scenario.n or 1 for case in cases])
    cells = measure.cells(cases, list(styles))
    lower, upper = measure.limits(cells)
    spacing = np.diff(log_n).min() if len(cases) > 1 else 1
    step = _DODGE * spacing / len(styles)
    for position, style in enumerate(styles.values()):
        x = log_n + step * (position - (len(styles) - 1) / 2)
        axes.plot(x, cells.values[position], **style)
        intervals = separate_segments(lower[position], upper[position])
        axes.plot(separate_segments(x, x), intervals, color=style["color"], linewidth=0.8)
    finish_axis(axes, "y", measure, cells)


def _tick_sample_sizes(axes: Axes, cases: Sequence[Case], axis_length: float) -> None:
    """Tick each n whose label has room beside the last one's."""
    sizes = [case.scenario.n or 1 for case in cases]
    left, right = axes.get_xlim()
    least_distance = text_width(f"{sizes[-1]} ") / axis_length * (right - left)
    ticked = sizes[:1]
    for n in sizes[1:]:
        if np.log(n / ticked[-1]) >= least_distance:
            ticked.append(n)
    axes.set_xticks(np.log(ticked), [str(n) for n in ticked])
    axes.set_xlabel("n", labelpad=1)


def lollipop(data: ReportData, measures: Sequence[Measure], sheet: Sheet) -> Drawing | None:
    """A panel for each of a few cases and measures, with a stick for each estimator."""
    if not measures:
        return None
    styles = estimator_styles(data, measures)
    metrics = metrics_of(measures)
    if len(metrics) == 1 and not sheet.is_abridged:
        most_cases = _MOST_LOLLIPOP_PANELS
    else:
        most_cases = min(max(_MOST_STICKS // len(styles), 1), _MOST_LOLLIPOP_CASES)
    cases, selection = selected(cases_of(data, measures), most_cases)
    panels = [(case, measure) for case in cases for measure in measures if case in measure.cases]
    titles = [comma_joined(measure.title, selection.title(case)) for case, measure in panels]
    columns = len(metrics) if len(metrics) > 1 else 3
    grid = panel_grid(sheet, titles, height=0, most_columns=columns, row_labels=list(styles))
    for axes, (case, measure) in zip(grid.panels, panels):
        _draw_lollipops(axes, measure, case, styles)

    caption = (
        "Each stick ends at an estimator's value, between ticks at its 95% Monte Carlo limits."
    )
    caption += _refits_sentence(data) + reference_sentences(measures)
    selection = selection.adding(infinity_sentence(measures, cases))
    return Drawing(grid.figure, caption, metrics, selection)


def _draw_lollipops(axes: Axes, measure: Measure, case: Case, styles: dict[str, LineStyle]) -> None:
    cells = measure.cells([case], list(styles))
    lower, upper = measure.limits(cells)
    origin = measure.ideal or 0
    for row, style in enumerate(styles.values()):
        stick: LineStyle = style | {"linestyle": "-", "markevery": [1]}
        axes.plot([origin, cells.values[row, 0]], [row, row], **stick)
        limits = [lower[row, 0], upper[row, 0]]
        axes.plot(limits, [row, row], "|", color=style["color"], markersize=7)
    finish_axis(axes, "x", measure, cells)
