"""The report's figures as the content of files."""

from __future__ import annotations

from typing import Literal, NamedTuple

from simstudy.report.data import ReportData
from simstudy.report.figures.catalogue import report_figures

#: The part of the page that a figure belongs to.
Section = Literal["answer", "tests", "performance", "replicates", "data"]


class RenderedFigure(NamedTuple):
    """A figure of the report, ready for the page.

    Attributes:
        name: Its file is `figures/NAME.pdf`, and `simstudy plot` knows it by this name.
        title: What it shows, in a few words.
        section: The part of the page that it belongs to.
        caption: How to read it.
        selection: What it leaves out, and how to get the rest. Empty if it shows everything.
        metrics: The labels of the metrics that it shows.
        pdf: The figure for a paper.
        svg: The figure for a desktop and for print.
        narrow_svg: The same content for a column of 360 pixels, or None if `svg` serves.
    """

    name: str
    title: str
    section: Section
    caption: str
    selection: str
    metrics: tuple[str, ...]
    pdf: bytes
    svg: bytes
    narrow_svg: bytes | None


def rendered_figures(data: ReportData) -> list[RenderedFigure]:
    """Every figure that the results call for, in the order of the page."""
    figures = []
    for name, maker in report_figures(data).items():
        drawing = maker.draw()
        if drawing is None:
            continue
        drawing.figure.freeze_layout()
        section: Section = "data" if maker.about_data else "performance"
        pdf, svg = drawing.figure.export("pdf"), drawing.figure.export("svg")
        title = name.replace("_", " ")
        figures.append(
            RenderedFigure(name, title, section, drawing.caption, "", (), pdf, svg, None)
        )
    return figures
