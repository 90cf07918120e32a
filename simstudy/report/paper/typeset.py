"""Tables for a paper, in which users' text stays text."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.results.display import TextTable

_LINE_BREAKS = {"\n": " ", "\r": " "}
_LATEX_ESCAPES = str.maketrans(
    {
        **_LINE_BREAKS,
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as arguments of the \\ before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)
_MARKDOWN_ESCAPES = str.maketrans(
    {
        **_LINE_BREAKS,
        **{character: "\\" + character for character in "\\`*_[]|$~"},
        "&": "&amp;",
        "<": "&lt;",
        ">": "&gt;",
    }
)
_ROWS_ON_A_PAGE = 45


def latex(table: TextTable) -> str:
    """The table in LaTeX. It needs booktabs, and longtable if it is longer than a page."""
    labels = table.label_columns
    is_long = len(table.body) > _ROWS_ON_A_PAGE
    environment = "longtable" if is_long else "tabular"
    alignment = "l" * labels + "r" * (len(table.header) - labels)

    lines = [rf"\begin{{{environment}}}{{{alignment}}}", r"\toprule"]
    lines += [_latex_row(table.header, labels), r"\midrule"]
    if is_long:
        lines.append(r"\endhead")
    lines += [_latex_row(row, labels) for row in table.body]
    lines += [r"\bottomrule", rf"\end{{{environment}}}"]
    return "\n".join(lines) + "\n"


def _latex_row(row: Sequence[str], labels: int) -> str:
    cells = []
    for position, text in enumerate(row):
        cell = text.translate(_LATEX_ESCAPES)
        if position >= labels and cell.startswith("-"):
            cell = "$-$" + cell[1:]  # A minus sign, and not a hyphen.
        cells.append(cell)
    return " & ".join(cells) + r" \\"


def markdown(table: TextTable) -> str:
    """The table in GitHub's Markdown."""
    labels = table.label_columns
    rule = "|" + ":---|" * labels + "---:|" * (len(table.header) - labels)
    lines = [_markdown_row(table.header), rule, *map(_markdown_row, table.body)]
    return "\n".join(lines) + "\n"


def _markdown_row(row: Sequence[str]) -> str:
    return "| " + " | ".join(cell.translate(_MARKDOWN_ESCAPES) for cell in row) + " |"
