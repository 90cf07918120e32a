"""A table in LaTeX, for `\\input`. It needs booktabs, and longtable if it is longer than a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs

from simstudy.report.paper.alignment import aligned
from simstudy.report.paper.arrangement import GAP, HANGING_INDENT, Panel, arranged, spans
from simstudy.report.paper.pages import CAPTION_WIDTH, paginated
from simstudy.report.paper.table import Column, Table
from simstudy.report.paper.text import breakable, escaped, has_code_points, width_of

#: Labels that would leave a page no room for a row are cut to the first of these that does.
_LABEL_LENGTHS = (200, 100, 50, 20)
#: Italics are wider than the letters that are measured, by less than this factor.
_ITALIC_WIDTH = 1.25
_PARAGRAPH_ALIGNMENT = {"l": r"\raggedright", "c": r"\centering", "r": r"\raggedleft"}


def latex(table: Table, name: str) -> str:
    """The table, in panels that fit the line. With a caption, its label is `tab:NAME`."""
    if any(map(has_code_points, _texts(table))):
        note = f"[U+...] is a character that pdflatex cannot set; {name}.md has it."
        table = attrs.evolve(table, notes=[*table.notes, note])
    typesetter = _Typesetter(table, name)
    for length in _LABEL_LENGTHS:
        if not typesetter.pagination.fits and max(map(len, _texts(table))) > length:
            typesetter = _Typesetter(_with_short_labels(table, name, length), name)
    return "\n".join(typesetter.lines()) + "\n"


def _texts(table: Table) -> set[str]:
    """All of a table's texts but its figures."""
    heads = [column.heads for column in table.columns]
    return {table.caption}.union(table.notes, table.label_heads, *table.labels, *heads)


def _with_short_labels(table: Table, name: str, length: int) -> Table:
    """Each label keeps both its ends, either of which may be what tells it from the others."""

    def shortened(labels: Sequence[str]) -> tuple[str, ...]:
        half = length // 2
        return tuple(x if len(x) <= length else f"{x[:half]}...{x[-half:]}" for x in labels)

    return attrs.evolve(
        table,
        label_heads=shortened(table.label_heads),
        labels=list(map(shortened, table.labels)),
        columns=[Column(shortened(column.heads), column.cells) for column in table.columns],
        notes=[*table.notes, f"Long labels are cut at “...”; {name}.md has them whole."],
    )


class _Typesetter:
    """Writes one table's lines of LaTeX."""

    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        self._name = name
        self._figures = [aligned(column.cells) for column in table.columns]
        self._arrangement = arranged(table, [column.width for column in self._figures])
        self._notes = " ".join(table.notes)
        self.pagination = paginated(self._arrangement)

    def lines(self) -> Iterator[str]:
        """The whole file. Its settings are in a group, so the paper's own stay as they are."""
        settings = rf"{self._arrangement.size}\sloppy\setlength{{\tabcolsep}}{{{GAP / 2:g}em}}"
        if self.pagination.is_long:
            yield from [r"% Needs \usepackage{booktabs,longtable}.", r"\par\begingroup" + settings]
            for number, panel in enumerate(self._arrangement.panels):
                yield from self._longtable(panel, is_first=number == 0)
            yield r"\endgroup"
            return

        yield r"% Needs \usepackage{booktabs}."
        if self._table.caption:
            yield from [r"\begin{table}[htbp]\centering" + settings, self._caption() + r"\medskip"]
            yield from [*self._tabulars(), r"\end{table}"]
        else:
            yield from [r"\begin{center}" + settings, *self._tabulars(), r"\end{center}"]

    def _tabulars(self) -> Iterator[str]:
        """A page may end between two panels. The notes come under the last."""
        for panel in self._arrangement.panels:
            yield rf"\begin{{tabular}}{self._preamble(panel)}"
            yield from self._head(panel)
            yield from self._body(panel, may_break=False)
            yield r"\bottomrule"
            if panel is self._arrangement.panels[-1]:
                yield from [*self._foot(panel), r"\end{tabular}"]
            else:
                yield r"\end{tabular}\par\bigskip"

    def _longtable(self, panel: Panel, is_first: bool) -> Iterator[str]:
        """Every page has the heads and the notes."""
        # Each longtable takes a number, but only the first panel of a captioned table needs one.
        if not (self._table.caption and is_first):
            yield r"\addtocounter{table}{-1}"
        yield rf"\begin{{longtable}}{self._preamble(panel)}"
        if self._table.caption:
            if is_first:
                yield rf"{self._caption()} \\"
                yield from self._head(panel)
                yield r"\endfirsthead"
            yield r"\caption[]{(continued)} \\"
        yield from self._head(panel)
        yield r"\endhead"
        yield r"\bottomrule"
        yield from self._foot(panel)
        yield r"\endfoot"
        yield from self._body(panel, may_break=True)
        yield r"\end{longtable}"

    def _caption(self) -> str:
        text = breakable(self._table.caption, CAPTION_WIDTH / 2)
        return rf"\caption{{{text}}}\label{{tab:{self._name}}}"

    def _preamble(self, panel: Panel) -> str:
        columns = "l" * len(self._arrangement.label_widths) + "r" * len(panel.widths)
        return f"{{@{{}}{columns}@{{}}}}"

    def _head(self, panel: Panel) -> Iterator[str]:
        """The last line of heads is of boxes, which give the columns their widths in one pass."""
        table, arrangement = self._table, self._arrangement
        yield r"\toprule"
        for depth in range(len(table.columns[0].heads) - 1):
            yield from self._spanning_heads(panel, depth)
        label_heads = table.label_heads[arrangement.in_headings :]
        boxes = [_box(x, width, "l") for x, width in zip(label_heads, arrangement.label_widths)]
        for column, width in panel.widths.items():
            boxes.append(self._column_head(column, width))
        yield _row(boxes)
        yield r"\midrule"

    def _column_head(self, column: int, width: float) -> str:
        """Centred over figures that fill the column, and otherwise flush right as they are."""
        is_filled = width - self._figures[column].width < GAP
        return _box(self._table.columns[column].heads[-1], width, "c" if is_filled else "r")

    def _spanning_heads(self, panel: Panel, depth: int) -> Iterator[str]:
        cells = [""] * len(self._arrangement.label_widths)
        rules = ""
        last = len(cells)
        for head, columns in spans(self._table, list(panel.widths), depth):
            first, last = last + 1, last + len(columns)
            is_at_edge = last == self._column_count(panel)
            text = _wrapped(head, panel.width_of(columns), "c")
            alignment = ("@{}" if first == 1 else "") + ("c@{}" if is_at_edge else "c")
            cells.append(rf"\multicolumn{{{len(columns)}}}{{{alignment}}}{{{text}}}")
            rules += rf"\cmidrule({'l' if is_at_edge else 'lr'}){{{first}-{last}}}"
        yield _row(cells)
        yield rules

    def _body(self, panel: Panel, may_break: bool) -> Iterator[str]:
        """A label is not repeated, except where a page may start."""
        arrangement = self._arrangement
        figures = [self._figures[column].cells for column in panel.widths]
        keep_with_next = "*" if may_break else ""
        above: Sequence[str] = ()
        for block in self.pagination.blocks:
            if above and block.is_new_group:
                yield r"\addlinespace"
            heading = arrangement.heading(self._table.labels[block.rows[0]])
            if heading and (may_break or block.is_new_group):
                heading += "" if block.is_new_group else " (continued)"
                yield self._across(panel, heading, r"\itshape ") + keep_with_next
            if may_break:
                above = ()
            for row in block.rows:
                labels = self._table.labels[row]
                cells = [*self._label_cells(labels, above), *(column[row] for column in figures)]
                yield _row(cells) + ("" if row == block.rows[-1] else keep_with_next)
                above = labels

    def _label_cells(self, labels: Sequence[str], above: Sequence[str]) -> list[str]:
        arrangement = self._arrangement
        cells = []
        for position, width in enumerate(arrangement.label_widths, start=arrangement.in_headings):
            is_repeat = labels[: position + 1] == above[: position + 1]
            is_last = position == len(labels) - 1
            text = "" if is_repeat and not is_last else labels[position]
            cells.append(_row_label(text, width))
        return cells

    def _foot(self, panel: Panel) -> Iterator[str]:
        if self._notes:
            yield r"\addlinespace[0.4ex]"
            yield self._across(panel, self._notes, r"\footnotesize ")

    def _across(self, panel: Panel, text: str, style: str) -> str:
        """A row with one paragraph, as wide as the table."""
        width = self._arrangement.width
        content = rf"{style}\strut {breakable(text, width / _ITALIC_WIDTH)}\strut"
        # longtable leaves room for its foot's height alone, so the box must have no depth.
        box = rf"\parbox[b]{{{width:.2f}em}}{{\raggedright{content}}}"
        return _row([rf"\multicolumn{{{self._column_count(panel)}}}{{@{{}}l@{{}}}}{{{box}}}"])

    def _column_count(self, panel: Panel) -> int:
        return len(self._arrangement.label_widths) + len(panel.widths)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _box(text: str, width: float, alignment: str) -> str:
    """A head that is exactly so wide."""
    if width_of(text) <= width:
        return rf"\makebox[{width:.2f}em][{alignment}]{{{escaped(text)}}}"
    return _wrapped(text, width, alignment)


def _wrapped(text: str, width: float, alignment: str) -> str:
    """A head; or if it is too wide, a paragraph whose last line is on the row's."""
    if width_of(text) <= width:
        return escaped(text)
    content = rf"{_PARAGRAPH_ALIGNMENT[alignment]}\strut {breakable(text, width)}\strut"
    return rf"\parbox[b]{{{width:.2f}em}}{{{content}}}"


def _row_label(text: str, width: float) -> str:
    """A label; or if it is too wide, a paragraph whose first line is on the row's."""
    if width_of(text) <= width:
        return escaped(text)
    style = rf"\raggedright\hangindent={HANGING_INDENT:g}em"
    content = rf"{style}\strut {breakable(text, width - HANGING_INDENT)}\strut"
    return rf"\parbox[t]{{{width:.2f}em}}{{{content}}}"
