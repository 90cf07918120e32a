"""Tables for a paper, in LaTeX and Markdown."""

from simstudy.report.paper.tables import PaperTable, paper_tables

__all__ = ["PaperTable", "paper_tables"]
