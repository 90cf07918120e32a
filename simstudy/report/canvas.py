"""Grids of panels, and a style for each series that does not rest on colour alone."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

#: Okabe and Ito's colours, which colour-blind eyes tell apart, without their pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
GREY = "#777777"
_MARKERS = "os^DvPX<>*hp"
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "simstudy",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
_CHARACTER = 0.068  # Inches.


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


class Sheet(Figure):
    def export(self, kind: str) -> bytes:
        buffer, undated = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        with styled():
            self.savefig(buffer, format=kind, dpi=170, metadata=undated[kind])
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.export("svg").decode()


def text(label: object, most: int = 28) -> str:
    """A user's label: shortened, and never read as mathematics."""
    plain = "".join(c if c.isprintable() else " " for c in str(label))
    short = plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - most // 2 :]}"
    return short.replace("$", r"\$")


def series_style(index: int) -> dict[str, Any]:
    dashes = ("-", "--", ":")[index // len(COLOURS) % 3]
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": dashes,
    }


def panels(
    titles: Sequence[str],
    columns: int = 3,
    height: float = 1.7,
    row_labels: Sequence[str] = (),
    legend: Sequence[tuple[str, dict[str, Any]]] = (),
    width: float = 2.35,
) -> tuple[Sheet, list[Any]]:
    """A figure with an axis for each title. Margins are computed: fitting them takes far longer.

    With `row_labels`, they run down the first column's axes, and all share that scale.
    """
    columns = min(columns, len(titles))
    width *= 1.6 if columns == 1 else 1.25 if columns == 2 else 1
    height = (
        max(0.19 * len(row_labels) + 0.15, 0.7)
        if row_labels
        else height * (1.3 if len(titles) == 1 else 1)
    )
    wrapped = [textwrap.wrap(text(title, 130), int(width / _CHARACTER) + 2) for title in titles]
    left = 0.2 + _CHARACTER * max(len(text(x)) for x in row_labels) if row_labels else 0.75
    gap, above, below = 0.3 if row_labels else 0.75, 0.12 + 0.15 * max(map(len, wrapped)), 0.5
    rows, whole = math.ceil(len(titles) / columns), left + columns * (width + gap) - gap + 0.25
    longest = max((len(text(name)) for name, _ in legend), default=0)
    across = max(1, int(whole / (0.6 + _CHARACTER * longest)))
    top = 0.1 + 0.18 * math.ceil(len(legend) / across)
    tall = top + rows * (above + height + below)
    figure, axes = Sheet((whole, tall)), []
    for index, lines in enumerate(wrapped):
        row, column = divmod(index, columns)
        bottom = tall - top - (row + 1) * (above + height) - row * below
        axis = figure.add_axes(
            ((left + column * (width + gap)) / whole, bottom / tall, width / whole, height / tall)
        )
        axis.set_title("\n".join(lines))
        for each, x, y in ((axis.xaxis, 0.5, -0.3 / height), (axis.yaxis, -0.55 / width, 0.5)):
            each.set_major_locator(MaxNLocator(4))
            each.set_label_coords(x, y)
        if row_labels:
            axis.set_ylim(len(row_labels) - 0.4, -0.6)
            shown = [] if column else [text(label) for label in row_labels]
            axis.set_yticks(range(len(shown)), shown)
        axes.append(axis)
    if legend:
        handles = [Line2D([], [], **style) for _, style in legend]
        names = [" " + text(x) for x, _ in legend]
        figure.legend(
            handles, names, loc="upper center", ncols=across, frameon=False, handletextpad=0.3
        )
    return figure, axes
