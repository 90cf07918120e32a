"""Tables for a paper, in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "\n": " ", "\r": " ",
}  # fmt: skip
_MARKDOWN = {c: "\\" + c for c in "\\`*_[]|$~"} | {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    "\n": " ",
    "\r": " ",
}
_ONE_PAGE = 45


def latex(header: Sequence[str], body: Sequence[Sequence[str]], labels: int) -> str:
    """It needs booktabs, and longtable if it is long."""

    def line(cells: Sequence[str]) -> str:
        escaped = [cell.translate(str.maketrans(_LATEX)) for cell in cells]
        return (
            " & ".join([*escaped[:labels], *(re.sub("^-", "$-$", x) for x in escaped[labels:])])
            + r" \\"
        )

    kind = "tabular" if len(body) <= _ONE_PAGE else "longtable"
    top = [
        rf"\begin{{{kind}}}{{{'l' * labels}{'r' * (len(header) - labels)}}}",
        r"\toprule",
        line(header),
        r"\midrule",
    ]
    top += [r"\endhead"] * (kind == "longtable")
    return "\n".join([*top, *map(line, body), r"\bottomrule", rf"\end{{{kind}}}", ""])


def markdown(header: Sequence[str], body: Sequence[Sequence[str]], labels: int) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.translate(str.maketrans(_MARKDOWN)) for cell in cells) + " |"

    rule = "|" + ":---|" * labels + "---:|" * (len(header) - labels)
    return "\n".join([line(header), rule, *map(line, body), ""])
