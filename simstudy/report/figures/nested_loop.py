"""The nested-loop plot of Rücker and Schwarzer (2014): a measure in every scenario of a grid.

The scenarios run from left to right in the order of nested loops over the factors, and a staircase
for each factor shows its level.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, SymmetricalLogLocator

from simstudy.data import FloatArray, IntArray
from simstudy.report.data import Case, ReportData
from simstudy.report.figures.canvas import (
    Y_AXIS_ROOM,
    Drawing,
    ReportFigure,
    Sheet,
    legend_layout,
)
from simstudy.report.figures.labels import LINE_HEIGHT, line_count, wrapped
from simstudy.report.figures.measures import Cells, Measure, infinity_sentence, reference_sentences
from simstudy.report.figures.performance_figures import estimator_styles
from simstudy.report.figures.scales import finish_axis, number_tick
from simstudy.report.figures.selection import Selection, by_level, level_text, varying_factors
from simstudy.report.figures.styles import DARK_GREY, PAD, PALE_GREY, LineStyle

#: Up to so many estimators share one panel. More are split into panels of a few each.
_MOST_IN_ONE_PANEL, _MOST_IN_A_PANEL = 6, 4
_MARKERS_ON_A_LINE = 12
#: Values are wild if the largest is so many times this quantile, both as distances from 0.
_WILD_RATIO, _USUAL_QUANTILE = 10, 0.9
_MOST_DIVIDERS = 12

# In inches.
_LONE_PANEL_HEIGHT, _PANEL_HEIGHT = 2.1, 1.35
_STAIRCASE_HEIGHT, _STAIRCASE_GAP = 0.16, 0.1


def nested_loop(data: ReportData, measure: Measure, sheet: Sheet) -> Drawing | None:
    """Panels of a few estimators each on one scale, above the factors' staircases."""
    if len(measure.cases) < 2:
        return None
    styles = estimator_styles(data, [measure])
    codes = _level_codes(measure)
    order = np.lexsort(list(codes.values())[::-1])
    codes = {factor: levels[order] for factor, levels in codes.items()}
    cells = measure.cells([measure.cases[position] for position in order], list(styles))

    groups = _groups(list(styles))
    width = sheet.width - Y_AXIS_ROOM - 2 * PAD
    legends = [legend_layout({name: styles[name] for name in group}, width) for group in groups]
    keys = [wrapped(_key(measure.cases, factor), width) for factor in codes]
    panel_height = _LONE_PANEL_HEIGHT if len(groups) == 1 else _PANEL_HEIGHT
    heights = [*(panel_height for _ in groups), sum(map(_staircase_room, keys))]
    figure_height = sum(heights) + sum(height for _, height in legends) + 2 * PAD * len(heights)
    figure = ReportFigure((sheet.width, figure_height), layout="constrained")
    grid = figure.add_gridspec(len(heights), height_ratios=heights)

    panels = [figure.add_subplot(grid[position]) for position in range(len(groups))]
    for axes, group, (legend, _) in zip(panels, groups, legends):
        for position, estimator in enumerate(group):
            values = cells.values[list(styles).index(estimator)]
            _draw_steps(axes, values, styles[estimator], position / len(group))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), **legend)
        axes.set_ylabel(wrapped(measure.title, panel_height))
        _scale(axes, measure, cells)
    staircases = figure.add_subplot(grid[-1])
    _draw_staircases(staircases, keys, list(codes.values()))
    for axes in panels:
        _divide_outer_loop(axes, next(iter(codes.values())))
    for axes in (*panels, staircases):
        axes.set(xlim=(0, len(order)), xticks=[])

    selection = Selection().adding(infinity_sentence([measure], measure.cases))
    return Drawing(figure, _caption(measure, panels[0]), [measure.metric], selection)


def _caption(measure: Measure, axes: Axes) -> str:
    caption = (
        f"{measure.title} in every scenario, from left to right. The staircases below show each"
        " factor's level, in the order listed; the factor that matters most is on top."
    )
    if axes.get_yscale() == "symlog":
        caption += " Some values are far out, so the scale is logarithmic away from 0."
    return caption + reference_sentences([measure])


def _groups(estimators: Sequence[str]) -> list[Sequence[str]]:
    if len(estimators) <= _MOST_IN_ONE_PANEL:
        return [estimators]
    size = math.ceil(len(estimators) / math.ceil(len(estimators) / _MOST_IN_A_PANEL))
    return [estimators[start : start + size] for start in range(0, len(estimators), size)]


def _level_codes(measure: Measure) -> dict[str, IntArray]:
    """Each case's level of each factor, from 0. The factor that matters most comes first."""
    codes = {}
    for factor in varying_factors(measure.cases):
        levels = list(by_level(measure.cases, factor))
        texts = [level_text(case.labels[factor]) for case in measure.cases]
        codes[factor] = np.array([levels.index(text) for text in texts])

    values = measure.cells(measure.cases, measure.estimators).values
    tamed = values.clip(*np.nanquantile(values, [0.02, 0.98]))

    def variance_between_levels(factor: str) -> float:
        means = [np.nanmean(tamed[:, codes[factor] == x], axis=1) for x in set(codes[factor])]
        return float(np.nansum(np.nanvar(means, axis=0)))

    return {name: codes[name] for name in sorted(codes, key=variance_between_levels, reverse=True)}


def _key(cases: Sequence[Case], factor: str) -> str:
    """`n: 50, 100, 200`."""
    return f"{factor}: {', '.join(by_level(cases, factor))}"


def _steps(values: FloatArray | IntArray) -> tuple[FloatArray, FloatArray]:
    """The corners of a line that is level from i to i + 1, at the i-th value."""
    edges = np.arange(len(values) + 1.0)
    return edges.repeat(2)[1:-1], values.repeat(2).astype(float)


def _draw_steps(axes: Axes, values: FloatArray, style: LineStyle, stagger: float) -> None:
    """`stagger`, from 0 to 1, keeps its markers apart from those of the panel's other lines."""
    x, y = _steps(values)
    axes.plot(x, y, color=style["color"], linestyle=style["linestyle"], linewidth=0.9)
    spacing = max(len(values) / _MARKERS_ON_A_LINE, 1)
    marked = np.arange((0.1 + 0.9 * stagger) * spacing, len(values), spacing)
    axes.plot(marked, values[marked.astype(int)], style["marker"], color=style["color"])


def _scale(axes: Axes, measure: Measure, cells: Cells) -> None:
    """One that takes in the values of every panel."""
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.update_datalim([(0, np.nanmin(cells.values)), (0, np.nanmax(cells.values))])
    finish_axis(axes, "y", measure, cells)
    sizes = np.abs(cells.values)
    usual = np.nanquantile(sizes, _USUAL_QUANTILE, method="lower")
    is_wild = np.nanmax(sizes) > _WILD_RATIO * usual > 0
    if is_wild and axes.get_yscale() == "linear" and not measure.is_proportion:
        threshold = 10 ** math.floor(math.log10(usual))
        axes.set_yscale("symlog", linthresh=threshold)
        locator = SymmetricalLogLocator(linthresh=threshold, base=10)
        locator.set_params(numticks=6)
        axes.yaxis.set_major_locator(locator)
        axes.yaxis.set_major_formatter(FuncFormatter(number_tick))
        axes.minorticks_off()


def _divide_outer_loop(axes: Axes, codes: IntArray) -> None:
    edges = np.flatnonzero(np.diff(codes)) + 1
    if len(edges) <= _MOST_DIVIDERS:
        across = axes.get_xaxis_transform()
        axes.vlines(edges, 0, 1, transform=across, color=PALE_GREY, linewidth=0.7, zorder=0)


def _staircase_room(key: str) -> float:
    return LINE_HEIGHT * line_count(key) + _STAIRCASE_HEIGHT + _STAIRCASE_GAP


def _draw_staircases(axes: Axes, keys: Sequence[str], codes: Sequence[IntArray]) -> None:
    """Each under its key. The axes' y is in inches, from the top down."""
    top = 0.0
    for key, levels in zip(keys, codes):
        axes.text(0, top, key, va="top", in_layout=False)
        top += _staircase_room(key)
        x, heights = _steps(levels)
        y = top - _STAIRCASE_GAP - _STAIRCASE_HEIGHT * heights / levels.max()
        axes.plot(x, y, color=DARK_GREY, linewidth=0.7)
    axes.set_ylim(top, 0)
    axes.set_axis_off()
