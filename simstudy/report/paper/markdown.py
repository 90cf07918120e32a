"""A table in GitHub's Markdown, in which users' text stays text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from simstudy.report.paper.table import Table

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "\\`*_[]|$~"},
        "&": "&amp;",
        "<": "&lt;",
        ">": "&gt;",
    }
)


def markdown(table: Table) -> str:
    """It has one line of heads, and every label in every row, so that a program can read it too."""
    heads = [*table.label_heads, *(", ".join(column.heads) for column in table.columns)]
    rule = "|" + ":---|" * len(table.label_heads) + "---:|" * len(table.columns)
    lines = [_row(heads), rule]
    for labels, cells in zip(table.labels, zip(*(column.cells for column in table.columns))):
        lines.append(_row([*labels, *cells]))

    paragraphs = ["\n".join(lines)]
    if table.caption:
        paragraphs.insert(0, f"Table: {_escaped(table.caption)}")
    if table.notes:
        paragraphs.append(_escaped(" ".join(table.notes)))
    return "\n\n".join(paragraphs) + "\n"


def _row(texts: Iterable[str]) -> str:
    return "| " + " | ".join(map(_escaped, texts)) + " |"


@lru_cache(maxsize=1024)
def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
