"""The tables that a report writes in `tables/`."""

from __future__ import annotations

from typing import NamedTuple

import attrs

from simstudy.report.alerts import partial_warning
from simstudy.report.data import ReportData
from simstudy.report.paper.criteria import criteria_table
from simstudy.report.paper.latex import latex
from simstudy.report.paper.markdown import markdown
from simstudy.report.paper.performance import declared_table, default_table
from simstudy.report.paper.table import Table
from simstudy.spec.table_layout import CRITERIA_TABLE, SUMMARY_TABLE, TableLayout


class PaperTable(NamedTuple):
    """A table as the text of `tables/NAME.tex` and `tables/NAME.md`, with a title in plain text."""

    name: str
    title: str
    latex: str
    markdown: str


def paper_tables(data: ReportData) -> list[PaperTable]:
    """The tables that the study lays out, and then the default ones that have any rows."""
    layouts = {name: TableLayout(**fields) for name, fields in data.manifest.tables.items()}
    tables = [
        _typeset(data, name, layout.caption or name, declared_table(data, layout))
        for name, layout in layouts.items()
    ]
    if SUMMARY_TABLE not in layouts and (table := default_table(data)):
        tables.append(_typeset(data, SUMMARY_TABLE, "Summary", table))
    if CRITERIA_TABLE not in layouts and (table := criteria_table(data.criteria)):
        tables.append(_typeset(data, CRITERIA_TABLE, "Criteria", table))
    return tables


def _typeset(data: ReportData, name: str, title: str, table: Table) -> PaperTable:
    if not data.index.partial:
        return PaperTable(name, title, latex(table, name), markdown(table))
    warning = partial_warning(data)
    printed = attrs.evolve(table, notes=[warning, *table.notes])
    return PaperTable(
        name, title, f"% {warning}\n{latex(printed, name)}", f"{warning}\n\n{markdown(table)}"
    )
