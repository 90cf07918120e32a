"""Writing the report: `report.html`, and the figures and tables beside it."""

from __future__ import annotations

import base64

from simstudy.report.data import ReportData
from simstudy.report.figures import rendered_figures
from simstudy.report.page import PageFigure, page_html
from simstudy.report.paper import paper_tables
from simstudy.results.index import REPORT
from simstudy.tables.atomic import write_whole


def write_report(data: ReportData) -> None:
    """Write the page, each figure as PDF, and the main tables as LaTeX and Markdown."""
    figures = rendered_figures(data)
    files: dict[str, bytes | str] = {f"figures/{x.name}.pdf": x.pdf for x in figures}
    page_figures = [
        PageFigure(x.name, base64.b64encode(x.svg).decode(), x.caption, x.section == "data")
        for x in figures
    ]
    for table in paper_tables(data):
        files[f"tables/{table.name}.tex"] = table.latex
        files[f"tables/{table.name}.md"] = table.markdown
    files[REPORT] = page_html(data, page_figures)

    # The index comes first, so that even a report that is cut short can be discarded.
    data.index.save_report(data.folder, files)
    for name, content in files.items():
        write_whole(data.folder / name, content)
