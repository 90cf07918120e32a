"""One metric over a grid of scenarios: a row for each case, and a column for each estimator."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, TwoSlopeNorm

from simstudy.data import FloatArray
from simstudy.report.data import ReportData
from simstudy.report.figures.canvas import (
    CHARACTER_WIDTH,
    Drawing,
    ReportFigure,
    how_many_shown,
    safe_label,
)
from simstudy.report.figures.performance_figures import ideal_value, metric_values
from simstudy.results.display import evenly

_MOST_CASES = 400
_MOST_ROWS_IN_A_PANEL = 50
_MOST_PANELS_ACROSS = 2
#: Up to this many cells, each has its value written in it.
_MOST_WRITTEN_CELLS = 300
#: The colours span these quantiles, so that a few wild values don't wash out the rest.
_COLOUR_QUANTILES = (0.02, 0.98)
_LONGEST_ROW_LABEL = 60

# In inches.
_WRITTEN_CELL_SIZE = (0.55, 0.2)
_BLANK_CELL_SIZE = (0.2, 0.135)
_PANEL_MARGIN = 0.4
_COLOUR_BAR_ROOM = 0.75
_COLOUR_BAR_PAD = 0.1
_LEAST_WIDTH = 3.5


def heat_map(data: ReportData, metric: str) -> Drawing | None:
    """The cases run down one panel, and on into others if they are many."""
    wanted = data.cases_with(metric)
    cases = evenly(wanted, _MOST_CASES)
    if not cases:
        return None
    values = metric_values(data, cases, metric)[0].T  # (cases, estimators)
    colours = _colour_scale(values, ideal_value(data, metric))
    row_labels = [safe_label(case.title(), _LONGEST_ROW_LABEL) for case in cases]
    column_labels = [safe_label(estimator) for estimator in data.estimators]
    is_written = values.size <= _MOST_WRITTEN_CELLS

    panel_count = math.ceil(len(cases) / _MOST_ROWS_IN_A_PANEL)
    figure, panels = _empty_figure(panel_count, row_labels, column_labels, is_written)
    for axes, rows in zip(panels, np.array_split(np.arange(len(cases)), panel_count)):
        axes.imshow(colours.to_rgba(values[rows]), aspect="auto", interpolation="none")
        _label_panel(axes, [row_labels[row] for row in rows], column_labels)
        if is_written:
            _write_values(axes, values[rows], colours)
    _add_colour_bar(figure, colours, metric)
    return Drawing(figure, f"{metric} over the grid.{how_many_shown(len(cases), len(wanted))}")


def _colour_scale(values: FloatArray, ideal: float | None) -> ScalarMappable:
    """Blue to red about the ideal value, or dark to light if there is none."""
    low, high = np.nanquantile(values, _COLOUR_QUANTILES)
    if ideal is None:
        return ScalarMappable(Normalize(low, high), "cividis")
    reach = max(abs(low - ideal), abs(high - ideal)) or 1
    low, high = ideal - reach, ideal + reach
    if 0 < ideal < 1:  # A proportion.
        return ScalarMappable(TwoSlopeNorm(ideal, max(low, 0), min(high, 1)), "RdBu_r")
    return ScalarMappable(Normalize(low, high), "RdBu_r")


def _empty_figure(
    panel_count: int, row_labels: Sequence[str], column_labels: Sequence[str], is_written: bool
) -> tuple[ReportFigure, list[Axes]]:
    """A figure with room for the cells, their labels and a colour bar, and its panels."""
    across = min(panel_count, _MOST_PANELS_ACROSS)
    down = math.ceil(panel_count / across)
    cell_width, cell_height = _WRITTEN_CELL_SIZE if is_written else _BLANK_CELL_SIZE
    panel_width = cell_width * len(column_labels) + _room_for(row_labels)
    panel_height = cell_height * math.ceil(len(row_labels) / panel_count) + _room_for(column_labels)

    width = max(across * panel_width, _LEAST_WIDTH)
    figure = ReportFigure((width, down * panel_height + _COLOUR_BAR_ROOM), layout="constrained")
    grid = figure.add_gridspec(down, across)
    return figure, [figure.add_subplot(grid[position]) for position in range(panel_count)]


def _room_for(labels: Sequence[str]) -> float:
    return _PANEL_MARGIN + CHARACTER_WIDTH * max(map(len, labels))


def _label_panel(axes: Axes, row_labels: Sequence[str], column_labels: Sequence[str]) -> None:
    positions = range(len(column_labels))
    axes.set_xticks(positions, column_labels, rotation=55, ha="left", rotation_mode="anchor")
    axes.tick_params(top=False, labeltop=True, bottom=False, labelbottom=False, pad=0)
    # Hundreds of ticks would take several times as long to draw as plain texts.
    axes.set_yticks([])
    longest = max(map(len, row_labels))
    for row, label in enumerate(row_labels):
        text = axes.text(-0.6, row, label, ha="right", va="center", size=7)
        text.set_in_layout(len(label) == longest)


def _write_values(axes: Axes, values: FloatArray, colours: ScalarMappable) -> None:
    brightness = colours.to_rgba(values)[..., :3].mean(axis=-1)
    for row, column in np.argwhere(~np.isnan(values)).tolist():
        axes.text(
            column,
            row,
            f"{values[row, column]:.3g}",
            color="white" if brightness[row, column] < 0.5 else "black",
            ha="center",
            va="center",
            size=6.5,
            in_layout=False,
        )


def _add_colour_bar(figure: ReportFigure, colours: ScalarMappable, metric: str) -> None:
    figure.colorbar(
        colours,
        ax=figure.axes,
        location="bottom",
        pad=_COLOUR_BAR_PAD / figure.get_figheight(),  # As a fraction of the height.
        aspect=30,
        label=safe_label(metric),
        extend="both",
    )
