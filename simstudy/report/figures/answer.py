"""Every scenario at a glance: a row for each estimator, and in it a dot for each scenario."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.data import FloatArray
from simstudy.report.data import Case, ReportData
from simstudy.report.figures.canvas import (
    Drawing,
    PanelGrid,
    Sheet,
    panel_grid,
    separate_segments,
)
from simstudy.report.figures.labels import SMALL_FONT_SIZE, percent, wrapped
from simstudy.report.figures.measures import (
    Z_95,
    Measure,
    infinity_sentence,
    known_measures,
    metrics_of,
    reference_sentences,
    reference_text,
    spans_orders_of_magnitude,
)
from simstudy.report.figures.scales import finish_axis, use_log_scale
from simstudy.report.figures.selection import Selection, case_noun
from simstudy.report.figures.styles import BLUE, DARK_GREY, GREY, GUIDE_LINE, VERMILION, LineStyle
from simstudy.results.expression_metric import is_expression
from simstudy.results.ranking import MARGIN, Rank, Standing

_DOT: LineStyle = {"linestyle": "", "marker": "o", "color": DARK_GREY, "markeredgewidth": 0}
_STANDING_STYLES: dict[Standing, LineStyle] = {
    "best": _DOT | {"color": BLUE, "zorder": 3},
    "unclear": _DOT | {"marker": "D", "color": GREY, "fillstyle": "none", "markeredgewidth": 0.7},
    "worse": _DOT | {"marker": "x", "color": VERMILION, "markeredgewidth": 1.1},
}
_STANDING_TEXTS: dict[Standing, str] = {
    "best": f"best: within {percent(MARGIN - 1)} of the lowest",
    "unclear": "unclear",
    "worse": "worse",
}
#: The size of a dot in points, and its opacity, up to each number of dots in a row.
_DOT_SIZES = ((12, 4.6, 1.0), (60, 3.4, 0.8), (np.inf, 2.4, 0.5))
#: The dots of a row are spread over at most this part of its height, and at most this far apart.
_SPREAD, _LARGEST_STEP = 0.62, 0.16
#: The axis of ratios reaches at least this far, so that a trifle looks like one.
_LEAST_RATIO_SHOWN = 1.5
#: A lone estimator's scenarios get a row each, up to this many.
_MOST_SCENARIO_ROWS = 8
#: Up to this many scenarios are named in the caption, and keep their heights in every panel.
_MOST_NAMED_CASES = 4
_MOST_PANELS = 3
_LEAST_PANEL_WIDTH = 1.9
_ROW_HEIGHT, _TALLEST_FOR_FEW_ROWS = 0.4, 1.55

_ACCURACY_METRICS = ("bias", "rmse", "mse", "empirical_se")
_POSTERIOR_METRICS = ("coverage", "mean_error", "spread_error", "calibration_spread")


def answer(data: ReportData, sheet: Sheet) -> Drawing | None:
    """The figure of the first screen: the measures that this kind of study is about."""
    measures = leading_measures(data)
    ranked = [case for case in data.cases if any(x.rmse < np.inf for x in case.ranks.values())]
    if ranked and not measures:
        return _accuracy_and_coverage(data, ranked, sheet)
    measures = measures or known_measures(data, data.headline_metrics)
    drawing = dot_plot(data, measures[:_MOST_PANELS], sheet)
    if drawing is None or len(measures) <= _MOST_PANELS:
        return drawing
    sentence = f"It shows {_MOST_PANELS} of {len(measures)} measures; the tables have them all."
    return drawing._replace(selection=drawing.selection.adding(sentence))


def leading_measures(data: ReportData) -> list[Measure]:
    """The main measures of a study of tests, of scores or of posteriors. Otherwise none."""
    if data.cases_with(data.built_in("calibration_spread")):
        return known_measures(data, list(map(data.built_in, _POSTERIOR_METRICS)))[:_MOST_PANELS]
    if any(data.cases_with(data.built_in(metric)) for metric in _ACCURACY_METRICS):
        return []
    expressions = [label for label, entry in data.manifest.metrics.items() if is_expression(entry)]
    tests = data.built_in("rejection_rate")
    return known_measures(data, [tests, *data.manifest.scores, *expressions, *data.index.answers])


def dot_plot(data: ReportData, measures: Sequence[Measure], sheet: Sheet) -> Drawing | None:
    """A panel for each measure."""
    if not measures:
        return None
    estimators = [
        x for x in data.estimators if any(x in measure.estimators for measure in measures)
    ]
    cases = [case for case in data.cases if any(case in measure.cases for measure in measures)]
    titles = [measure.title for measure in measures]
    has_scenario_rows = len(estimators) == 1 and 1 < len(cases) <= _MOST_SCENARIO_ROWS
    rows = [case.title() for case in cases] if has_scenario_rows else estimators
    grid = _grid(sheet, titles, rows)
    for axes, measure in zip(grid.panels, measures):
        its_cases = cases if has_scenario_rows or len(cases) <= _MOST_NAMED_CASES else measure.cases
        _draw_measure(axes, measure, its_cases, estimators, has_scenario_rows)
        _label_reference(axes, measure, grid.text_width)

    caption = _dots_sentence(cases, has_scenario_rows or len(cases) == 1)
    if has_scenario_rows:
        caption = f"The results of {estimators[0]}. {caption}"
    selection = Selection().adding(infinity_sentence(measures, cases))
    return Drawing(
        grid.figure, caption + reference_sentences(measures), metrics_of(measures), selection
    )


def _dots_sentence(cases: Sequence[Case], has_intervals: bool) -> str:
    if has_intervals:
        return "A bar is a 95% Monte Carlo interval."
    if len(cases) <= _MOST_NAMED_CASES:
        titles = "; ".join(case.title() for case in cases)
        return f"There is a mark for each {case_noun(cases)}, from the top of a row down: {titles}."
    return f"There is a mark for each {case_noun(cases)}."


def _grid(
    sheet: Sheet,
    titles: Sequence[str],
    rows: Sequence[str],
    legend: dict[str, LineStyle] | None = None,
) -> PanelGrid:
    height = min(_ROW_HEIGHT * len(rows), _TALLEST_FOR_FEW_ROWS)
    grid = panel_grid(
        sheet, titles, least_width=_LEAST_PANEL_WIDTH, height=height, row_labels=rows, legend=legend
    )
    for axes in grid.panels:
        axes.title.set(fontweight="bold", fontsize=SMALL_FONT_SIZE)
    return grid


def _label_reference(axes: Axes, measure: Measure, width: float) -> None:
    if measure.reference is not None:
        axes.set_xlabel(wrapped(f"The line is {reference_text(measure)}", width))


def _draw_measure(
    axes: Axes,
    measure: Measure,
    cases: Sequence[Case],
    estimators: Sequence[str],
    has_scenario_rows: bool = False,
) -> None:
    cells = measure.cells(cases, estimators)
    values, (lower, upper) = cells.values, measure.limits(cells)
    if has_scenario_rows:
        values, lower, upper = values.T, lower.T, upper.T
    _draw_dots(axes, values, _DOT)
    if has_scenario_rows or len(cases) == 1:
        _draw_intervals(axes, lower, upper, DARK_GREY)
    finish_axis(axes, "x", measure, cells)


def _draw_dots(axes: Axes, values: FloatArray, style: LineStyle) -> None:
    """`values` is (rows, dots). A row's dots differ a little in height, so that all show."""
    rows, dots = values.shape
    step = min(_SPREAD / max(dots - 1, 1), _LARGEST_STEP)
    heights = np.arange(rows)[:, None] + step * (np.arange(dots) - (dots - 1) / 2)
    size, opacity = next((size, opacity) for most, size, opacity in _DOT_SIZES if dots <= most)
    if style["marker"] == "D":  # A diamond is wider than a circle of its size.
        size *= 0.8
    is_known = ~np.isnan(values)
    axes.plot(values[is_known], heights[is_known], markersize=size, alpha=opacity, **style)


def _draw_intervals(axes: Axes, lower: FloatArray, upper: FloatArray, colour: str) -> None:
    """The limits are (rows, 1)."""
    rows = np.arange(len(lower), dtype=float)
    x, y = separate_segments(lower[:, 0], upper[:, 0]), separate_segments(rows, rows)
    axes.plot(x, y, color=colour, linewidth=0.8)


def _accuracy_and_coverage(data: ReportData, ranked: Sequence[Case], sheet: Sheet) -> Drawing:
    """Each estimator's RMSE by standing, with the most accurate on top, and its coverage."""
    coverage = known_measures(data, [data.built_in("coverage")])
    with_coverage = {case for measure in coverage for case in measure.cases}
    cases = [case for case in data.cases if case in ranked or case in with_coverage]
    is_relative = len(cases) > 1 and any(len(case.ranks) > 1 for case in cases)
    field = "rmse_ratio" if is_relative else "rmse"
    estimators = [x for x in data.estimators if any(x in case.ranks for case in cases)]
    typical = np.nanmean(np.log(_rank_values(cases, estimators, field)), axis=1)
    estimators = [estimators[row] for row in np.argsort(typical, kind="stable")]
    estimators += [x for measure in coverage for x in measure.estimators if x not in estimators]

    standings = {rank.standing for case in cases for rank in case.ranks.values()}
    legend = {
        text: _STANDING_STYLES[standing] | {"markersize": 4.2}
        for standing, text in _STANDING_TEXTS.items()
        if standing in standings and len(estimators) > 1
    }
    title = "Error (RMSE), as a multiple of the lowest" if is_relative else "Error (RMSE)"
    grid = _grid(
        sheet, [title, *(f"{x.title} of the intervals" for x in coverage)], estimators, legend
    )
    left_out = _draw_accuracy(grid.panels[0], cases, estimators, is_relative)
    grid.panels[0].set_xlabel("Further left is better")
    for axes, measure in zip(grid.panels[1:], coverage):
        _draw_measure(axes, measure, cases, estimators)
        _label_reference(axes, measure, grid.text_width)

    caption = _dots_sentence(cases, has_intervals=len(cases) == 1)
    if is_relative:
        caption += " 2\N{MULTIPLICATION SIGN} is twice the lowest RMSE in the same scenario."
    selection = Selection()
    if left_out:
        selection = selection.adding(f"RMSEs that its scale cannot show are left out: {left_out}.")
    metrics = [data.built_in("rmse") or "rmse", *metrics_of(coverage)]
    return Drawing(grid.figure, caption + reference_sentences(coverage), metrics, selection)


def _rank_values(cases: Sequence[Case], estimators: Sequence[str], field: str) -> FloatArray:
    """A field of the ranking, (estimators, cases), with NaN where there is no row."""

    def value(rank: Rank | None) -> float:
        return np.nan if rank is None else getattr(rank, field)

    return np.array([[value(case.ranks.get(name)) for case in cases] for name in estimators])


def _draw_accuracy(
    axes: Axes, cases: Sequence[Case], estimators: Sequence[str], is_relative: bool
) -> int:
    """Returns how many values the scale cannot show."""
    values = _rank_values(cases, estimators, "rmse_ratio" if is_relative else "rmse")
    is_hidden = np.isinf(values) | (is_relative & (values == 0))
    values[is_hidden] = np.nan
    margins = Z_95 * _rank_values(cases, estimators, "mcse")
    for standing, style in _STANDING_STYLES.items():
        has_standing = [
            [name in case.ranks and case.ranks[name].standing == standing for case in cases]
            for name in estimators
        ]
        its_values = np.where(has_standing, values, np.nan)
        _draw_dots(axes, its_values, style if len(estimators) > 1 else _DOT)
        if len(cases) == 1:
            lower, upper = (its_values - margins).clip(min=0), its_values + margins
            _draw_intervals(
                axes, lower, upper, style["color"] if len(estimators) > 1 else DARK_GREY
            )

    if is_relative:
        axes.axvline(1, **GUIDE_LINE)
        use_log_scale(axes, "x", np.append(values, [1, _LEAST_RATIO_SHOWN]))
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    elif spans_orders_of_magnitude(values):
        use_log_scale(axes, "x", values)
    else:
        axes.set_xlim(left=0)
    return int(is_hidden.sum())
