"""The figures whose data a criterion or a run has stored in the manifest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.report.figures.canvas import Drawing, Sheet, draw_diagonal, panel_grid
from simstudy.report.figures.labels import LINE_HEIGHT, SMALL_FONT_SIZE, text_width, wrapped
from simstudy.report.figures.selection import Selection
from simstudy.report.figures.styles import DASHES, LineStyle, series_style
from simstudy.results.display import evenly

#: A panel's `title`, `kind`, `x`, `y` and `series`, as `CriterionResult` describes them.
Panel = Mapping[str, Any]

_MOST_PANELS = 16
#: The part of the distance between two categories that their bars fill.
_BAR_GROUP_WIDTH = 0.8

# In inches.
_PANEL_HEIGHT = 1.25
_LONGEST_CATEGORY_LINE = 1.1


def stored_figure(panels: Sequence[Panel], caption: str, sheet: Sheet) -> Drawing | None:
    """A figure of the panels, in which a series has the same style throughout."""
    shown = evenly(panels, _MOST_PANELS) if sheet.is_abridged else panels
    if not shown:
        return None
    is_scatter = shown[0]["kind"] == "scatter"
    style_of = _dot_style if is_scatter else _line_style
    names = dict.fromkeys(name for panel in shown for name in panel["series"])
    styles = {name: style_of(position) for position, name in enumerate(names)}

    grid = panel_grid(sheet, [x["title"] for x in shown], height=_PANEL_HEIGHT, legend=styles)
    room_by_row: dict[int, float] = defaultdict(float)
    for position, (axes, panel) in enumerate(zip(grid.panels, shown)):
        if panel["kind"] == "bar":
            categories = _draw_bars(axes, panel, styles)
            row = position // grid.columns
            room = _label_categories(axes, categories, grid.text_width)
            room_by_row[row] = max(room_by_row[row], room)
        elif is_scatter:
            _draw_dots(axes, panel, styles)
        else:
            _draw_steps(axes, panel, styles)
        axes.set_xlabel(wrapped(panel["x"], grid.text_width))
        axes.set_ylabel(wrapped(panel["y"], _PANEL_HEIGHT))
    grid.figure.set_figheight(grid.figure.get_figheight() + sum(room_by_row.values()))

    selection = Selection()
    if len(shown) < len(panels):
        selection = Selection((f"It shows {len(shown)} of {len(panels)} panels.",), options=())
    return Drawing(grid.figure, caption, (), selection)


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


def _draw_bars(axes: Axes, panel: Panel, styles: Mapping[str, LineStyle]) -> list[str]:
    """Returns the categories, which are at 0, 1, ..."""
    width = _BAR_GROUP_WIDTH / len(panel["series"])
    for position, (name, (categories, heights)) in enumerate(panel["series"].items()):
        centres = np.arange(len(categories)) - _BAR_GROUP_WIDTH / 2 + width * (position + 0.5)
        hatch = "///" * position  # Denser for each series, for a page in black and white.
        axes.bar(centres, heights, width, color=styles[name]["color"], hatch=hatch, edgecolor="w")
    return [str(category) for category in categories]


def _label_categories(axes: Axes, categories: Sequence[str], axis_length: float) -> float:
    """Side by side if they fit, and otherwise on end. Returns the extra height needed."""
    slot = axis_length / len(categories)
    is_on_end = max(text_width(f"{name} ", SMALL_FONT_SIZE) for name in categories) > slot
    line_length = _LONGEST_CATEGORY_LINE if slot > 2 * LINE_HEIGHT else math.inf
    texts = [wrapped(name, line_length, SMALL_FONT_SIZE) for name in categories]
    axes.set_xticks(range(len(texts)), texts, size=SMALL_FONT_SIZE, rotation=90 if is_on_end else 0)
    return max(text_width(text, SMALL_FONT_SIZE) for text in texts) if is_on_end else 0
