"""Grids of panels, and a style for each series that does not rest on colour alone.

Lengths are in inches. A figure's size is estimated from what it holds, and Matplotlib's
constrained layout then shares that room between the panels and their labels.
"""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from simstudy.data import FloatArray

#: Keyword arguments of `Axes.plot`.
LineStyle = dict[str, Any]

#: Okabe and Ito's colours, which colour-blind eyes tell apart, without their pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
BLUE, VERMILION, SKY_BLUE = COLOURS[0], COLOURS[1], COLOURS[6]
DASHES = ("-", "--", ":")
_MARKERS = "os^DvPX<>*hp"
#: For a line that marks an ideal value, or equality.
GUIDE_LINE: LineStyle = {"color": "#777777", "linewidth": 0.7}
MOST_PANELS = 12

_RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.08,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "simstudy",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
#: Without a date, the same results give the same bytes.
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

CHARACTER_WIDTH = 0.068
LINE_HEIGHT = 0.19
#: The room beside a panel for its ticks and the label of an axis.
_AXIS_ROOM = 0.7
#: The room in a legend for an entry's line and marker.
_LEGEND_KEY_WIDTH = 0.6
#: How much wider a panel is drawn when the figure has this few columns.
_WIDENING = {1: 1.6, 2: 1.25}
_LONE_PANEL_HEIGHTENING = 1.3
_LEAST_PANEL_HEIGHT = 0.7
_LONGEST_TITLE = 130


@contextmanager
def styled() -> Iterator[None]:
    """The report's style, without Matplotlib's warnings about empty axes and missing glyphs."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):
        yield


class ReportFigure(Figure):
    """A figure that keeps the report's style when it is exported, or shown in a notebook."""

    def freeze_layout(self) -> None:
        """Place the panels once and for all. Otherwise each export would draw the figure twice."""
        engine = self.get_layout_engine()
        if engine is not None:
            with styled():
                engine.execute(self)
                self.set_layout_engine(None)

    def export(self, file_format: Literal["svg", "pdf"]) -> bytes:
        """The content of a file of the figure."""
        buffer = io.BytesIO()
        with styled():
            self.savefig(buffer, format=file_format, dpi=170, metadata=_NO_DATE[file_format])
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.export("svg").decode()


class Drawing(NamedTuple):
    """A figure, and the sentences that go under it."""

    figure: ReportFigure
    caption: str


def safe_label(label: object, most: int = 28) -> str:
    """A user's label, cut in the middle to `most` characters and never read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) > most:
        half = most // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def how_many_shown(shown: int, total: int, noun: str = "cases") -> str:
    """A sentence to end a caption with, if the figure leaves some out."""
    return "" if shown == total else f" {shown} of {total} {noun} are shown."


def series_style(position: int) -> LineStyle:
    """The colour, marker and dashes of a figure's first, second or later series, from 0."""
    colour_cycle, colour = divmod(position, len(COLOURS))
    return {
        "color": COLOURS[colour],
        "marker": _MARKERS[position % len(_MARKERS)],
        "linestyle": DASHES[colour_cycle % len(DASHES)],
    }


def separate_segments(starts: FloatArray, ends: FloatArray) -> FloatArray:
    """One coordinate of many line segments: from (segments,) twice to (3 * segments,).

    NaN parts each from the next, so that they are drawn as one line, which is much faster.
    """
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def draw_diagonal(axes: Axes, near: float) -> None:
    """Draw y = x. The panel's limits take in the point (`near`, `near`)."""
    axes.axline((near, near), slope=1, **GUIDE_LINE)


def panel_grid(
    titles: Sequence[str],
    *,
    columns: int = 3,
    width: float = 2.35,
    height: float = 1.7,
    row_labels: Sequence[str] = (),
    legend: Mapping[str, LineStyle] | None = None,
) -> tuple[ReportFigure, list[Axes]]:
    """A figure with a panel for each title, row by row.

    Args:
        titles: The panels' titles.
        columns: The most panels side by side.
        width: About how wide each panel is.
        height: About how high each is, unless there are `row_labels`.
        row_labels: Labels for y = 0, 1, ... from the top down, which every panel shares.
        legend: The style of each entry of a legend above the panels.
    """
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width *= _WIDENING.get(columns, 1)
    if row_labels:
        height = max(LINE_HEIGHT * (len(row_labels) + 1), _LEAST_PANEL_HEIGHT)
        figure_width = _text_width(row_labels) + columns * (width + _AXIS_ROOM / 2)
    else:
        figure_width = columns * (width + _AXIS_ROOM)
        if len(titles) == 1:
            height *= _LONE_PANEL_HEIGHTENING
    characters = int(width / CHARACTER_WIDTH)
    title_lines = [textwrap.wrap(safe_label(title, _LONGEST_TITLE), characters) for title in titles]
    title_height = LINE_HEIGHT * max(map(len, title_lines))
    figure_height = rows * (title_height + height + _AXIS_ROOM)

    figure = ReportFigure((figure_width, figure_height), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    panels = []
    for position, lines in enumerate(title_lines):
        axes = figure.add_subplot(grid[position])
        axes.set_title("\n".join(lines))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if row_labels:
            _label_rows(axes, row_labels, is_leftmost=position % columns == 0)
        panels.append(axes)
    if legend:
        _add_legend(figure, legend)
    return figure, panels


def _text_width(labels: Sequence[str]) -> float:
    return CHARACTER_WIDTH * max(len(safe_label(label)) for label in labels)


def _label_rows(axes: Axes, labels: Sequence[str], is_leftmost: bool) -> None:
    padding = 0.6
    axes.set_ylim(len(labels) - 1 + padding, -padding)
    if is_leftmost:
        axes.set_yticks(range(len(labels)), [safe_label(label) for label in labels])
    else:
        axes.set_yticks([])


def _add_legend(figure: Figure, legend: Mapping[str, LineStyle]) -> None:
    """Above the panels, in as few lines as fit. The figure grows by those lines."""
    entry_width = _LEGEND_KEY_WIDTH + _text_width(list(legend))
    columns = max(1, int(figure.get_figwidth() / entry_width))
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * math.ceil(len(legend) / columns))
    figure.legend(
        [Line2D([], [], **style) for style in legend.values()],
        [" " + safe_label(name) for name in legend],  # Matplotlib may hide one that starts with _.
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        handletextpad=0.3,
    )
