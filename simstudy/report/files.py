"""Writing the report: `report.html`, and the figures and tables beside it."""

from __future__ import annotations

from simstudy.report.data import ReportData
from simstudy.report.figures import rendered_figures
from simstudy.report.page import page_html
from simstudy.report.paper import paper_tables
from simstudy.results.index import REPORT
from simstudy.tables.atomic import write_whole


def write_report(data: ReportData) -> None:
    """Write the page, each figure as PDF, and the main tables as LaTeX and Markdown."""
    figures = rendered_figures(data)
    files: dict[str, bytes | str] = {f"figures/{x.name}.pdf": x.pdf for x in figures}
    tables = paper_tables(data)
    for table in tables:
        files[f"tables/{table.name}.tex"] = table.latex
        files[f"tables/{table.name}.md"] = table.markdown
    files[REPORT] = page_html(data, figures, tables)

    # The index comes first, so that even a report that is cut short can be discarded.
    data.index.save_report(data.folder, files)
    for name, content in files.items():
        write_whole(data.folder / name, content)
