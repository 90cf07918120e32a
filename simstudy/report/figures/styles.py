"""The figures' style, and one for each series that does not rest on colour alone."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib

from simstudy.report.figures.labels import FONT, FONT_SIZE

#: Keyword arguments of `Axes.plot`.
LineStyle = dict[str, Any]

BLUE, VERMILION, SKY_BLUE = "#0072B2", "#D55E00", "#56B4E9"
DARK_GREY, GREY, PALE_GREY = "#3A3A3A", "#777777", "#E2E2E2"
#: Okabe and Ito's colours without their pale yellow, and then five darker ones.
_COLOURS = (
    *(BLUE, VERMILION, "#009E73", "#CC79A7", "#000000", "#E69F00", SKY_BLUE),
    *("#882255", "#999933", "#4B2FA8", "#8C8C8C", "#7A4A12"),
)
_MARKERS = "os^DvPX<>*hd"
DASHES = ("-", "--", ":")
#: For a line that marks an ideal value, or equality.
GUIDE_LINE: LineStyle = {"color": GREY, "linewidth": 0.8, "zorder": 1}
#: The padding about each panel, in inches.
PAD = 0.06

#: Journals refuse Type 3 fonts, which are Matplotlib's default.
EMBEDDED_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": [FONT],
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.labelsize": FONT_SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": FONT_SIZE,
    "ytick.labelsize": FONT_SIZE,
    "legend.fontsize": FONT_SIZE,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.constrained_layout.w_pad": PAD,
    "figure.constrained_layout.h_pad": PAD,
    "figure.constrained_layout.wspace": 0,
    "figure.constrained_layout.hspace": 0,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "svg.fonttype": "none",
    "svg.hashsalt": "simstudy",
    "text.usetex": False,
    "text.parse_math": True,  # Otherwise the backslash that guards a dollar sign would show.
}


@contextmanager
def styled() -> Iterator[None]:
    """The report's style, without Matplotlib's warnings about empty axes and missing glyphs."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


def series_style(position: int) -> LineStyle:
    """The colour, marker and dashes of the first, second or later series, from 0."""
    cycle, place = divmod(position, len(_COLOURS))
    return {
        "color": _COLOURS[place],
        "marker": _MARKERS[(place + cycle) % len(_MARKERS)],
        "linestyle": DASHES[cycle % len(DASHES)],
    }
