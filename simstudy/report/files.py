"""Writing the report: `report.html`, and the figures and tables beside it."""

from __future__ import annotations

import base64

from simstudy.report import typeset
from simstudy.report.alerts import partial_warning
from simstudy.report.catalogue import report_figures
from simstudy.report.data import ReportData
from simstudy.report.page import PageFigure, page_html
from simstudy.report.text_tables import main_tables
from simstudy.results.index import REPORT
from simstudy.tables.atomic import write_whole

_MOST_ROWS = 5000


def write_report(data: ReportData) -> None:
    """Write the page, each figure as PDF, and the main tables as LaTeX and Markdown."""
    files: dict[str, bytes | str] = {}
    page_figures = []
    for name, maker in report_figures(data).items():
        drawing = maker.draw()
        if drawing is None:
            continue
        drawing.figure.freeze_layout()
        files[f"figures/{name}.pdf"] = drawing.figure.export("pdf")
        svg = base64.b64encode(drawing.figure.export("svg")).decode()
        page_figures.append(PageFigure(name, svg, drawing.caption, maker.about_data))
    files |= _typeset_tables(data)
    files[REPORT] = page_html(data, page_figures)

    # The index comes first, so that even a report that is cut short can be discarded.
    data.index.save_report(data.folder, files)
    for name, content in files.items():
        write_whole(data.folder / name, content)


def _typeset_tables(data: ReportData) -> dict[str, str]:
    """The text of each file in `tables/`, by its path."""
    files = {}
    for name, (table, _) in main_tables(data, _MOST_ROWS).items():
        latex, markdown = typeset.latex(table), typeset.markdown(table)
        if data.index.partial:
            latex = f"% {partial_warning(data)}\n{latex}"
            markdown = f"{partial_warning(data)}\n\n{markdown}"
        files[f"tables/{name}.tex"] = latex
        files[f"tables/{name}.md"] = markdown
    return files
