"""The report's figures as the content of files."""

from __future__ import annotations

from typing import NamedTuple

from simstudy.report.data import ReportData
from simstudy.report.figures.canvas import PAGE, PHONE, Drawing
from simstudy.report.figures.catalogue import FigureMaker, Section, figure_makers
from simstudy.report.figures.compact_svg import compact_svg

#: Text of a size that suits paper is too small for a desktop's screen.
_SCREEN_ZOOM = 1.25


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
    for name, maker in figure_makers(data, data.headline_metrics).items():
        drawing = maker.draw(PAGE) if maker.is_in_report else None
        if drawing is not None:
            figures.append(_rendered(name, maker, drawing))
    return figures


def _rendered(name: str, maker: FigureMaker, drawing: Drawing) -> RenderedFigure:
    figure = drawing.figure
    # A PDF travels alone, so it says itself what it leaves out. The page says so in its own text.
    sentences = " ".join(drawing.selection.sentences)
    footnote = figure.add_footnote(sentences) if sentences else None
    figure.freeze_layout()
    pdf = figure.export("pdf")
    if footnote is not None:
        footnote.set_visible(False)
    return RenderedFigure(
        name=name,
        title=maker.title,
        section=maker.section,
        caption=drawing.caption,
        selection=drawing.selection.with_command(name),
        metrics=tuple(drawing.metrics),
        pdf=pdf,
        svg=compact_svg(figure.export("svg"), _SCREEN_ZOOM),
        narrow_svg=_narrow_svg(maker) if figure.get_figwidth() > PHONE.width else None,
    )


def _narrow_svg(maker: FigureMaker) -> bytes | None:
    drawing = maker.draw(PHONE)
    if drawing is None:
        return None
    drawing.figure.freeze_layout()
    return compact_svg(drawing.figure.export("svg"))
