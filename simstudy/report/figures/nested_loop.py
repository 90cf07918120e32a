"""The nested-loop plot of Rücker and Schwarzer (2014): a measure in every scenario of a grid.

The scenarios run from left to right in the order of nested loops over the factors, and a staircase
for each factor shows its level.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from simstudy.data import FloatArray, IntArray
from simstudy.report.data import ReportData
from simstudy.report.figures.canvas import (
    Y_AXIS_ROOM,
    Drawing,
    ReportFigure,
    Sheet,
    legend_layout,
)
from simstudy.report.figures.labels import (
    LINE_HEIGHT,
    SMALL_FONT_SIZE,
    line_count,
    text_width,
    wrapped,
)
from simstudy.report.figures.measures import (
    WILD_RATIO,
    Cells,
    Measure,
    infinity_sentence,
    reference_sentences,
    usual_size,
)
from simstudy.report.figures.performance_figures import estimator_styles
from simstudy.report.figures.scales import finish_axis, use_log_scale_away_from_zero
from simstudy.report.figures.selection import (
    Selection,
    by_level,
    case_noun,
    level_text,
    varying_factors,
)
from simstudy.report.figures.styles import DARK_GREY, PAD, PALE_GREY, LineStyle
from simstudy.report.figures.ticks import ROOM_UPWARDS, tick_linear_axis

#: Up to so many estimators share one panel. More are split into panels of a few each.
_MOST_IN_ONE_PANEL, _MOST_IN_A_PANEL = 6, 4
_MARKERS_ON_A_LINE = 12
_MOST_DIVIDERS = 12

# In inches.
_LONE_PANEL_HEIGHT, _PANEL_HEIGHT = 2.1, 1.35
_STAIRCASE_HEIGHT, _STAIRCASE_GAP = 0.16, 0.08


class _Staircase(NamedTuple):
    """A factor's wrapped name, each scenario's level from 0, and labels by their places."""

    key: str
    codes: IntArray
    step_labels: list[tuple[float, str]]

    @property
    def room(self) -> float:
        """Its height with its key."""
        lines = line_count(self.key) + (1 if self.step_labels else 0)
        return LINE_HEIGHT * lines + _STAIRCASE_HEIGHT + _STAIRCASE_GAP


def nested_loop(data: ReportData, measure: Measure, sheet: Sheet) -> Drawing | None:
    """Panels of a few estimators each on one scale, above the factors' staircases."""
    if len(measure.cases) < 2:
        return None
    styles = estimator_styles(data, [measure])
    codes = _level_codes(measure)
    order = np.lexsort(list(codes.values())[::-1])
    cells = measure.cells([measure.cases[position] for position in order], list(styles))

    width = sheet.width - Y_AXIS_ROOM - 2 * PAD
    staircases = [
        _staircase(factor, list(by_level(measure.cases, factor)), its_codes[order], width)
        for factor, its_codes in codes.items()
    ]
    groups = [{name: styles[name] for name in group} for group in _groups(list(styles))]
    figure = _empty_figure(sheet, measure.title, groups, sum(x.room for x in staircases))
    *panels, under_panels = figure.axes
    for axes, group in zip(panels, groups):
        for position, (estimator, style) in enumerate(group.items()):
            values = cells.values[list(styles).index(estimator)]
            _draw_steps(axes, values, style, stagger=(position + 0.5) / len(group))
        _scale(axes, measure, cells)
        _divide_outer_loop(axes, staircases[0].codes)
    _draw_staircases(under_panels, staircases)
    for axes in figure.axes:
        axes.set(xlim=(0, len(order)), xticks=[])

    selection = Selection().adding(infinity_sentence([measure], measure.cases))
    return Drawing(figure, _caption(measure, panels[0]), [measure.metric], selection)


def _empty_figure(
    sheet: Sheet, title: str, groups: Sequence[dict[str, LineStyle]], staircases_height: float
) -> ReportFigure:
    """With a panel and its legend for each group of estimators, and last the staircases' axes."""
    panel_height = _LONE_PANEL_HEIGHT if len(groups) == 1 else _PANEL_HEIGHT
    title = wrapped(title, panel_height)
    width = sheet.width - Y_AXIS_ROOM - LINE_HEIGHT * line_count(title)
    legends = [legend_layout(group, width) for group in groups]
    heights = [*(panel_height for _ in groups), staircases_height]
    height = sum(heights) + sum(height for _, height in legends) + 2 * PAD * len(heights)
    figure = ReportFigure((sheet.width, height), layout="constrained")
    figure.subplots(len(heights), height_ratios=heights)
    for axes, (arguments, _) in zip(figure.axes, legends):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), **arguments)
        axes.set_ylabel(title)
    return figure


def _caption(measure: Measure, axes: Axes) -> str:
    caption = (
        f"{measure.title}, with a step for each {case_noun(measure.cases)}. The staircases show"
        " each factor's level, with the factor that matters most on top."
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


def _staircase(factor: str, levels: Sequence[str], codes: IntArray, width: float) -> _Staircase:
    """Its levels are written on its steps if they fit there, and are otherwise listed."""
    edges = np.concatenate([[0], np.flatnonzero(np.diff(codes)) + 1, [len(codes)]])
    labels = [levels[code] for code in codes[edges[:-1]]]
    step_widths = width * np.diff(edges) / len(codes)
    if any(text_width(f"{x} ", SMALL_FONT_SIZE) > room for x, room in zip(labels, step_widths)):
        return _Staircase(wrapped(f"{factor}: {', '.join(levels)}", width), codes, [])
    middles = (edges[:-1] + edges[1:]) / 2
    step_labels = [(middle, wrapped(label, width)) for middle, label in zip(middles, labels)]
    return _Staircase(wrapped(factor, width), codes, step_labels)


def _steps(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The corners of a line that is level from i to i + 1, at the i-th value."""
    edges = np.arange(len(values) + 1.0)
    return edges.repeat(2)[1:-1], values.repeat(2)


def _draw_steps(axes: Axes, values: FloatArray, style: LineStyle, stagger: float) -> None:
    """`stagger`, from 0 to 1, keeps its markers apart from those of the panel's other lines."""
    x, y = _steps(values)
    axes.plot(x, y, color=style["color"], linestyle=style["linestyle"], linewidth=0.9)
    spacing = max(len(values) / _MARKERS_ON_A_LINE, 1)
    marked = np.arange(stagger * spacing, len(values), spacing)
    axes.plot(marked, values[marked.astype(int)], style["marker"], color=style["color"])


def _scale(axes: Axes, measure: Measure, cells: Cells) -> None:
    """One that takes in the values of every panel."""
    tick_linear_axis(axes.yaxis, _PANEL_HEIGHT, ROOM_UPWARDS)
    axes.update_datalim([(0, np.nanmin(cells.values)), (0, np.nanmax(cells.values))])
    finish_axis(axes, "y", measure, cells)
    usual = usual_size(cells.values)
    is_wild = np.nanmax(np.abs(cells.values)) > WILD_RATIO * usual > 0
    if is_wild and axes.get_yscale() == "linear" and not measure.is_proportion:
        use_log_scale_away_from_zero(axes, usual, float(np.nanmax(np.abs(cells.values))))


def _divide_outer_loop(axes: Axes, codes: IntArray) -> None:
    edges = np.flatnonzero(np.diff(codes)) + 1
    if len(edges) <= _MOST_DIVIDERS:
        across = axes.get_xaxis_transform()
        axes.vlines(edges, 0, 1, transform=across, color=PALE_GREY, linewidth=0.7, zorder=0)


def _draw_staircases(axes: Axes, staircases: Sequence[_Staircase]) -> None:
    """Each under its key. The axes' y is in inches, from the top down."""
    top = 0.0
    for staircase in staircases:
        axes.text(0, top, staircase.key, va="top", in_layout=False)
        top += staircase.room
        rise = _STAIRCASE_HEIGHT * staircase.codes / staircase.codes.max()
        heights = top - _STAIRCASE_GAP - rise
        axes.plot(*_steps(heights), color=DARK_GREY, linewidth=0.7)
        for middle, label in staircase.step_labels:
            y = heights[int(middle)]
            axes.text(middle, y, label, ha="center", va="bottom", size=SMALL_FONT_SIZE)
    axes.set_ylim(top, 0)
    axes.set_axis_off()
