"""The figures whose data a criterion or a run has stored in the manifest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.report.figures.canvas import (
    DASHES,
    Drawing,
    LineStyle,
    draw_diagonal,
    how_many_shown,
    panel_grid,
    safe_label,
    series_style,
)
from simstudy.results.display import evenly

#: A panel's `title`, `kind`, `x`, `y` and `series`, as `CriterionResult` describes them.
Panel = Mapping[str, Any]

_MOST_PANELS = 16
_MOST_PANELS_IN_THREE_COLUMNS = 6
_LONGEST_AXIS_LABEL = 40
#: The part of the distance between two categories that their bars fill.
_BAR_GROUP_WIDTH = 0.8
#: The characters that the categories' labels share under a panel, and the fewest that each gets.
_CHARACTERS_ACROSS, _SHORTEST_CATEGORY_LABEL = 30, 4


def stored_figure(panels: Sequence[Panel], caption: str) -> Drawing | None:
    """A figure of the panels, in which a series has the same style throughout."""
    shown = evenly(panels, _MOST_PANELS)
    if not shown:
        return None
    is_scatter = shown[0]["kind"] == "scatter"
    style_of = _dot_style if is_scatter else _line_style
    names = dict.fromkeys(name for panel in shown for name in panel["series"])
    styles = {name: style_of(position) for position, name in enumerate(names)}

    figure, grid = panel_grid(
        [panel["title"] for panel in shown],
        columns=3 if len(shown) <= _MOST_PANELS_IN_THREE_COLUMNS else 4,
        width=2.1,
        height=2.1 if is_scatter else 1.5,
        legend=styles,
    )
    for axes, panel in zip(grid, shown):
        if panel["kind"] == "bar":
            _draw_bars(axes, panel, styles)
        elif is_scatter:
            _draw_dots(axes, panel, styles)
        else:
            _draw_steps(axes, panel, styles)
        axes.set_xlabel(safe_label(panel["x"], _LONGEST_AXIS_LABEL))
        axes.set_ylabel(safe_label(panel["y"], _LONGEST_AXIS_LABEL))
    return Drawing(figure, caption + how_many_shown(len(shown), len(panels), "panels"))


def _line_style(position: int) -> LineStyle:
    return {"color": series_style(position)["color"], "linestyle": DASHES[position % len(DASHES)]}


def _dot_style(position: int) -> LineStyle:
    return series_style(position) | {"linestyle": "", "markersize": 2.2, "alpha": 0.6}


def _draw_steps(axes: Axes, panel: Panel, styles: Mapping[str, LineStyle]) -> None:
    for name, (x, y) in panel["series"].items():
        axes.plot(x, y, drawstyle="steps-post", **styles[name])


def _draw_dots(axes: Axes, panel: Panel, styles: Mapping[str, LineStyle]) -> None:
    for name, (x, y) in panel["series"].items():
        axes.plot(x, y, **styles[name])
    last_x, _ = list(panel["series"].values())[-1]
    draw_diagonal(axes, near=float(np.median(last_x)))


def _draw_bars(axes: Axes, panel: Panel, styles: Mapping[str, LineStyle]) -> None:
    for position, (name, (categories, heights)) in enumerate(panel["series"].items()):
        width = _BAR_GROUP_WIDTH / len(panel["series"])
        ticks = np.arange(len(categories))
        centres = ticks - _BAR_GROUP_WIDTH / 2 + width * (position + 0.5)
        hatch = "///" * position  # Denser for each series, for a page in black and white.
        axes.bar(centres, heights, width, color=styles[name]["color"], hatch=hatch, edgecolor="w")
        characters = max(_SHORTEST_CATEGORY_LABEL, _CHARACTERS_ACROSS // len(categories))
        axes.set_xticks(ticks, [safe_label(category, characters) for category in categories])
