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
from simstudy.report.figures.labels import SMALL_FONT_SIZE, wrapped
from simstudy.report.figures.measures import (
    Measure,
    cases_of,
    estimators_of,
    infinity_sentence,
    metrics_of,
    reference_sentences,
    reference_text,
)
from simstudy.report.figures.scales import finish_axis
from simstudy.report.figures.selection import Selection, case_noun, short_titles
from simstudy.report.figures.styles import DARK_GREY, LineStyle

DOT: LineStyle = {"linestyle": "", "marker": "o", "color": DARK_GREY, "markeredgewidth": 0}
BARS_SENTENCE = "A bar is a 95% Monte Carlo interval."
#: So few scenarios are told apart by these styles, and have their intervals drawn.
_SCENARIO_STYLES: tuple[LineStyle, ...] = (
    DOT,
    DOT | {"marker": "s", "markerfacecolor": "white", "markeredgewidth": 0.8},
    DOT | {"marker": "^"},
    DOT | {"markerfacecolor": "white", "markeredgewidth": 0.8},
)
FEW_CASES = len(_SCENARIO_STYLES)
#: A lone estimator's scenarios get a row each, up to this many.
_MOST_SCENARIO_ROWS = 12
#: The size of a dot in points, and its opacity, up to each number of dots in a row.
_DOT_SIZES = ((12, 4.6, 1.0), (60, 3.4, 0.8), (np.inf, 2.4, 0.5))
#: Squares and diamonds are wider than a circle of their size.
_SHRINKING = {"s": 0.8, "D": 0.8}
#: The dots of a row are spread over at most this part of its height, and at most this far apart.
_SPREAD, _LARGEST_STEP = 0.62, 0.3

# In inches.
_LEAST_PANEL_WIDTH = 1.9
_ROW_HEIGHT, _TALLEST_FOR_FEW_ROWS = 0.4, 1.55


def dot_plot(data: ReportData, measures: Sequence[Measure], sheet: Sheet) -> Drawing | None:
    """A panel for each measure."""
    if not measures:
        return None
    estimators, cases = estimators_of(data, measures), cases_of(data, measures)
    titles = [measure.title for measure in measures]
    if len(estimators) == 1 and 1 < len(cases) <= _MOST_SCENARIO_ROWS:
        grid = dot_grid(sheet, titles, short_titles(cases))
        for axes, measure in zip(grid.panels, measures):
            _draw_scenario_rows(axes, measure, cases)
        caption = f"The results of {estimators[0]}. {BARS_SENTENCE}"
    elif 1 < len(cases) <= FEW_CASES:
        legend = dict(zip(short_titles(cases), _SCENARIO_STYLES))
        grid = dot_grid(sheet, titles, estimators, legend)
        for axes, measure in zip(grid.panels, measures):
            _draw_few_scenarios(axes, measure, cases, estimators)
        caption = BARS_SENTENCE
    else:
        grid = dot_grid(sheet, titles, estimators)
        for axes, measure in zip(grid.panels, measures):
            draw_measure(axes, measure, measure.cases, estimators)
        caption = (
            f"There is a dot for each {case_noun(cases)}." if len(cases) > 1 else BARS_SENTENCE
        )
    for axes, measure in zip(grid.panels, measures):
        label_reference(axes, measure, grid.text_width)

    caption += reference_sentences(measures)
    selection = Selection().adding(infinity_sentence(measures, cases))
    return Drawing(grid.figure, caption, metrics_of(measures), selection)


def dot_grid(
    sheet: Sheet,
    titles: Sequence[str],
    rows: Sequence[str],
    legend: dict[str, LineStyle] | None = None,
) -> PanelGrid:
    """Empty panels for dots, with these labels for their rows."""
    height = min(_ROW_HEIGHT * len(rows), _TALLEST_FOR_FEW_ROWS)
    grid = panel_grid(
        sheet, titles, least_width=_LEAST_PANEL_WIDTH, height=height, row_labels=rows, legend=legend
    )
    for axes in grid.panels:
        axes.title.set(fontweight="bold", fontsize=SMALL_FONT_SIZE)
    return grid


def label_reference(axes: Axes, measure: Measure, width: float) -> None:
    """Say under a panel what its line is."""
    if measure.reference is not None:
        axes.set_xlabel(wrapped(f"The line is {reference_text(measure)}", width))


def draw_measure(
    axes: Axes, measure: Measure, cases: Sequence[Case], estimators: Sequence[str]
) -> None:
    """A plain dot for each case and estimator, with its interval if there is one case."""
    cells = measure.cells(cases, estimators)
    draw_dots(axes, cells.values, DOT)
    if len(cases) == 1:
        draw_intervals(axes, *measure.limits(cells))
    finish_axis(axes, "x", measure, cells)


def _draw_scenario_rows(axes: Axes, measure: Measure, cases: Sequence[Case]) -> None:
    cells = measure.cells(cases, measure.estimators)
    lower, upper = measure.limits(cells)
    draw_dots(axes, cells.values.T, DOT)
    draw_intervals(axes, lower.T, upper.T)
    finish_axis(axes, "x", measure, cells)


def _draw_few_scenarios(
    axes: Axes, measure: Measure, cases: Sequence[Case], estimators: Sequence[str]
) -> None:
    cells = measure.cells(measure.cases, estimators)
    draw_intervals(axes, *measure.limits(cells))
    for case in measure.cases:
        its_values = np.where([other is case for other in measure.cases], cells.values, np.nan)
        draw_dots(axes, its_values, _SCENARIO_STYLES[cases.index(case)])
    finish_axis(axes, "x", measure, cells)


def _heights(values: FloatArray) -> FloatArray:
    """Of values that are (rows, dots). A row's dots differ a little in height, so that all show."""
    rows, dots = values.shape
    step = min(_SPREAD / max(dots - 1, 1), _LARGEST_STEP)
    heights: FloatArray = np.arange(rows)[:, None] + step * (np.arange(dots) - (dots - 1) / 2)
    return heights


def draw_dots(axes: Axes, values: FloatArray, style: LineStyle) -> None:
    """`values` is (rows, dots), with NaN where there is no dot."""
    dots = values.shape[1]
    size, opacity = next((size, opacity) for most, size, opacity in _DOT_SIZES if dots <= most)
    size *= _SHRINKING.get(style["marker"], 1)
    is_known = ~np.isnan(values)
    axes.plot(values[is_known], _heights(values)[is_known], markersize=size, alpha=opacity, **style)


def draw_intervals(
    axes: Axes, lower: FloatArray, upper: FloatArray, colour: str = DARK_GREY
) -> None:
    """A bar through each dot. The limits are (rows, dots)."""
    heights = _heights(lower).ravel()
    x, y = separate_segments(lower.ravel(), upper.ravel()), separate_segments(heights, heights)
    axes.plot(x, y, color=colour, linewidth=0.8)
