"""The tables that a report writes in `tables/`."""

from __future__ import annotations

from typing import NamedTuple

from simstudy.report.alerts import partial_warning
from simstudy.report.data import ReportData
from simstudy.report.paper import typeset
from simstudy.report.text_tables import main_tables

_MOST_ROWS = 5000


class PaperTable(NamedTuple):
    """A table as the text of `tables/NAME.tex` and `tables/NAME.md`, with a title in plain text."""

    name: str
    title: str
    latex: str
    markdown: str


def paper_tables(data: ReportData) -> list[PaperTable]:
    """The tables that the study lays out, and then the default ones."""
    tables = []
    for name, (table, _) in main_tables(data, _MOST_ROWS).items():
        latex, markdown = typeset.latex(table), typeset.markdown(table)
        if data.index.partial:
            latex = f"% {partial_warning(data)}\n{latex}"
            markdown = f"{partial_warning(data)}\n\n{markdown}"
        tables.append(PaperTable(name, name.capitalize(), latex, markdown))
    return tables
