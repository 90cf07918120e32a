"""A figure's size, and its grid of panels.

Lengths are in inches. A figure's size is estimated from what it holds, and Matplotlib's
constrained layout then shares that room between the panels and their labels.
"""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from simstudy.data import FloatArray
from simstudy.report.figures.labels import (
    LINE_HEIGHT,
    SMALL_FONT_SIZE,
    line_count,
    text_width,
    wrapped,
)
from simstudy.report.figures.selection import Selection
from simstudy.report.figures.styles import (
    DARK_GREY,
    EMBEDDED_FONTS,
    GUIDE_LINE,
    PAD,
    STYLE,
    LineStyle,
    styled,
)
from simstudy.report.figures.ticks import ROOM_UPWARDS, tick_linear_axis

#: Without a date, the same results give the same bytes.
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

#: The room beside a panel, and under it, for its ticks and the label of an axis.
Y_AXIS_ROOM, X_AXIS_ROOM = 0.6, 0.55
#: The room in a legend for an entry's line and marker, and the space after it.
_LEGEND_KEY_WIDTH = 0.43
_LEGEND_LINE_HEIGHT = 0.17
#: Panels are widened to fill the sheet, but by no more than this.
_MOST_WIDENING = 1.9
_LEAST_ROW_HEIGHT = 0.2
_LEAST_PANEL_HEIGHT = 0.55
#: The most of a sheet's width that the labels of rows may take.
_ROW_LABELS_PART = 0.4


class Sheet(NamedTuple):
    """The room that a figure has.

    Attributes:
        width: The widest that it may be.
        is_abridged: Whether it is one of a report's many figures, and so must not be very long.
    """

    width: float
    is_abridged: bool = True


PAGE = Sheet(7.5)
#: 336 pixels, which a screen of 360 has between its margins.
PHONE = Sheet(3.5)
ALONE = Sheet(PAGE.width, is_abridged=False)


class ReportFigure(Figure):
    """A figure that keeps the report's style when it is saved, or shown in a notebook."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """As `Figure.savefig`, with TrueType fonts in PDF and PostScript."""
        # A book of pages embeds its fonts when it is closed, and they must be of the user's type.
        fonts = {} if isinstance(fname, PdfPages) else EMBEDDED_FONTS
        with matplotlib.rc_context(STYLE | fonts):
            super().savefig(fname, **options)

    def add_footnote(self, sentences: str) -> Text:
        """Write under the panels. The figure grows by those lines."""
        with styled():
            text = wrapped(sentences, self.get_figwidth() - 2 * PAD, SMALL_FONT_SIZE)
            self.set_figheight(self.get_figheight() + LINE_HEIGHT * line_count(text) + PAD)
            left = PAD / self.get_figwidth()
            return self.supxlabel(text, x=left, ha="left", size=SMALL_FONT_SIZE, color=DARK_GREY)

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
            self.savefig(buffer, format=file_format, metadata=_NO_DATE[file_format])
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.export("svg").decode()


class Drawing(NamedTuple):
    """A figure, how to read it, the labels of its metrics, and what it leaves out."""

    figure: ReportFigure
    caption: str
    metrics: Sequence[str] = ()
    selection: Selection = Selection()


def separate_segments(starts: FloatArray, ends: FloatArray) -> FloatArray:
    """One coordinate of many line segments: from (segments,) twice to (3 * segments,).

    NaN parts each from the next, so that they are drawn as one line, which is much faster.
    """
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def draw_diagonal(axes: Axes, near: float) -> None:
    """Draw y = x. The panel's limits take in the point (`near`, `near`)."""
    axes.axline((near, near), slope=1, **GUIDE_LINE)


class PanelGrid(NamedTuple):
    """A figure, its panels in rows of `columns`, and the width of a text over or under one."""

    figure: ReportFigure
    panels: list[Axes]
    columns: int
    text_width: float


def panel_grid(
    sheet: Sheet,
    titles: Sequence[str],
    *,
    least_width: float = 1.75,
    height: float = 1.35,
    most_columns: int = 4,
    row_labels: Sequence[str] = (),
    legend: Mapping[str, LineStyle] | None = None,
) -> PanelGrid:
    """A figure with a panel for each title, and as many side by side as the sheet has room for.

    Args:
        sheet: The room for the figure.
        titles: The panels' titles.
        least_width: The least width of a panel, with its axis.
        height: About how high each is. With `row_labels`, the least height.
        most_columns: The most panels side by side.
        row_labels: Labels for y = 0, 1, ... from the top down, which every panel shares.
        legend: The style of each entry of a legend above the panels.
    """
    row_texts = [wrapped(label, _ROW_LABELS_PART * sheet.width) for label in row_labels]
    labels_width = max(map(text_width, row_texts), default=0)
    room = sheet.width - labels_width
    columns = _even_columns(len(titles), min(most_columns, int(room / least_width)))
    rows = math.ceil(len(titles) / columns)
    width = min(room / columns, _MOST_WIDENING * least_width)
    if row_texts:
        row_height = max(LINE_HEIGHT * max(map(line_count, row_texts)), _LEAST_ROW_HEIGHT)
        height = max(row_height * len(row_texts), height, _LEAST_PANEL_HEIGHT)
        title_width = width - Y_AXIS_ROOM / 2
    else:
        height *= math.sqrt(width / least_width)
        title_width = width - Y_AXIS_ROOM
    title_texts = [wrapped(title, title_width) for title in titles]
    title_rows = [title_texts[start : start + columns] for start in range(0, len(titles), columns)]
    titles_height = LINE_HEIGHT * sum(max(map(line_count, row)) for row in title_rows)

    size = (labels_width + columns * width, titles_height + rows * (height + X_AXIS_ROOM))
    figure = ReportFigure(size, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    panels = []
    for position, title in enumerate(title_texts):
        axes = figure.add_subplot(grid[position])
        axes.set_title(title)
        tick_linear_axis(axes.xaxis, title_width)
        tick_linear_axis(axes.yaxis, height, ROOM_UPWARDS)
        if row_texts:
            _label_rows(axes, row_texts, is_leftmost=position % columns == 0)
        panels.append(axes)
    if legend:
        _add_legend(figure, legend)
    return PanelGrid(figure, panels, columns, title_width)


def _even_columns(panels: int, most: int) -> int:
    """The fewest columns that take no more rows than `most` would."""
    rows = math.ceil(panels / max(most, 1))
    return math.ceil(panels / rows)


def _label_rows(axes: Axes, texts: Sequence[str], is_leftmost: bool) -> None:
    axes.set_ylim(len(texts) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    if is_leftmost:
        axes.set_yticks(range(len(texts)), texts)
    else:
        axes.set_yticks([])
    # Stripes lead the eye from a label to the panels further right.
    tops = np.arange(1, len(texts), 2) - 0.5
    corners = [[(0, top), (1, top), (1, top + 1), (0, top + 1)] for top in tops]
    shading = PolyCollection(
        corners, transform=axes.get_yaxis_transform(), facecolor="#F5F5F5", zorder=0
    )
    axes.add_collection(shading, autolim=False)


def legend_layout(legend: Mapping[str, LineStyle], width: float) -> tuple[dict[str, Any], float]:
    """Matplotlib's arguments for a legend in as few lines as fit the width, and its height."""
    texts = [wrapped(name, width - 2 * _LEGEND_KEY_WIDTH) for name in legend]
    widths = np.array([text_width(text) + _LEGEND_KEY_WIDTH for text in texts])
    columns = 1
    for count in range(2, len(texts) + 1):
        if sum(column.max() for column in np.array_split(widths, count)) < width - 2 * PAD:
            columns = count
    columns = _even_columns(len(texts), columns)
    lines = np.array_split(np.array([line_count(text) for text in texts]), columns)
    arguments = {
        "handles": [Line2D([], [], **style) for style in legend.values()],
        "labels": [" " + text for text in texts],  # Matplotlib may hide one that starts with _.
        "ncols": columns,
        "frameon": False,
        "handlelength": 1.8,
        "handletextpad": 0.4,
        "columnspacing": 1.2,
        "labelspacing": 0.35,
        "borderpad": 0,
        "borderaxespad": 0.4,
    }
    return arguments, _LEGEND_LINE_HEIGHT * max(column.sum() for column in lines) + PAD


def _add_legend(figure: Figure, legend: Mapping[str, LineStyle]) -> None:
    """Above the panels. The figure grows by its height."""
    arguments, height = legend_layout(legend, figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + height)
    figure.legend(loc="outside upper center", **arguments)
