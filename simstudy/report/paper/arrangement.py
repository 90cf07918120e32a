"""Fitting a table to an article's page: its type size, its columns' widths and its panels.

Widths are in ems and heights in lines, both of the table's own type.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from simstudy.report.paper.table import Table
from simstudy.report.paper.text import line_count, widest_piece, width_of

#: The space between two columns.
GAP = 1.0
#: The further lines of a row's label start so far in, which tells them from the next row.
HANGING_INDENT = 1.0

#: The line of `article` at each type size: the shortest at 10, 11 or 12 points, less a margin.
_LINE_WIDTHS = {r"\small": 35.2, r"\footnotesize": 38.4}
#: The widths at which labels start to wrap, from the most pleasing to the most thrifty.
_LABEL_WIDTHS = (24.0, 16.0, 11.0)
#: A label that would take more lines than this widens its column instead, up to `_WIDEST_LABEL`.
_LINES_OF_A_LABEL = 4
_WIDEST_LABEL = 16.0
#: A longer word may be broken.
_WIDEST_WORD = 10.0
#: A table is no narrower, so that its notes can be read.
_NARROWEST_TABLE = 20.0
#: A less pleasing arrangement is chosen only if the others are taller by this factor.
_WORTHWHILE_SAVING = 1.3
#: Arrangements are compared on so many rows, which is enough to tell them apart.
_ROWS_COMPARED = 200
#: The rules of a panel, and the space around them and it.
RULE_LINES = 2.5


class Span(NamedTuple):
    """Neighbouring columns that go under one head."""

    head: str
    columns: list[int]


class Panel(NamedTuple):
    """Columns of figures that are set side by side: the width of each, by its position."""

    widths: dict[int, float]

    def width_of(self, columns: Sequence[int]) -> float:
        """From the left of the first of these to the right of the last."""
        return sum(self.widths[column] + GAP for column in columns) - GAP


@attrs.frozen
class Arrangement:
    """One way to set a table.

    Attributes:
        table: The table.
        size: The command for its type size.
        in_headings: How many of a row's outer labels go in a heading above it, and not beside it.
        label_widths: The width of each column of the other labels.
        panels: Its panels, which are set one under another, each with the labels.
        width: The width of every panel.
    """

    table: Table
    size: str
    in_headings: int
    label_widths: list[float]
    panels: list[Panel]
    width: float

    def heading(self, labels: Sequence[str]) -> str:
        """The heading that a row with these labels comes under, such as `n = 100, clip = 0.05`."""
        return ", ".join(
            label if head in self.table.plain_heads else f"{head} = {label}"
            for head, label in zip(self.table.label_heads[: self.in_headings], labels)
            if label
        )

    def row_height(self, labels: Sequence[str]) -> int:
        """The lines of the row with these labels."""
        return max(map(_label_lines, labels[self.in_headings :], self.label_widths), default=1)

    def head_height(self, panel: Panel) -> int:
        """The lines of a panel's heads."""
        heights = [
            max(
                line_count(span.head, panel.width_of(span.columns))
                for span in spans(self.table, list(panel.widths), depth)
            )
            for depth in range(len(self.table.columns[0].heads))
        ]
        heights[-1] = max(heights[-1], self.row_height(self.table.label_heads))
        return sum(heights)

    def rough_height(self) -> float:
        """The lines of all the panels, with only the first rows."""
        rows = self.table.labels[:_ROWS_COMPARED]
        headings = set(map(self.heading, rows)) - {""}
        body = sum(map(self.row_height, rows)) + sum(line_count(x, self.width) for x in headings)
        return sum(self.head_height(panel) + body + RULE_LINES for panel in self.panels)


def arranged(table: Table, figure_widths: Sequence[float]) -> Arrangement:
    """The most pleasing arrangement that fits the line, and is not much taller than it need be.

    Args:
        table: The table.
        figure_widths: The width of the widest cell in each of its columns of figures.
    """
    labels = [set(column) for column in zip(table.label_heads, *table.labels)]
    all_but_last = max(len(labels) - 1, 0)
    heading_counts = dict.fromkeys([0, all_but_last, max(all_but_last - 1, 0)])
    candidates = []
    for in_headings, size, label_width in itertools.product(
        heading_counts, _LINE_WIDTHS, _LABEL_WIDTHS
    ):
        widths = _column_widths(table, figure_widths, label_width / 2)
        label_widths = [
            _wrapped_width(texts, label_width, HANGING_INDENT) for texts in labels[in_headings:]
        ]
        room = _LINE_WIDTHS[size] - max(widths) - GAP * len(label_widths)
        # The last resort always fits: one column of labels, which takes what room there is.
        if in_headings == all_but_last and label_width == _LABEL_WIDTHS[-1]:
            label_widths = [min(width, math.floor(room)) for width in label_widths]
        if sum(label_widths) <= room:
            candidates.append(_in_panels(table, size, in_headings, label_widths, widths))

    heights = [candidate.rough_height() for candidate in candidates]
    tallest = min(heights) * _WORTHWHILE_SAVING
    return next(x for x, height in zip(candidates, heights) if height <= tallest)


def spans(table: Table, columns: Sequence[int], depth: int) -> list[Span]:
    """These columns under their heads at one depth, of which 0 is the outermost."""
    groups = itertools.groupby(columns, lambda column: table.columns[column].heads[: depth + 1])
    return [Span(heads[-1], list(group)) for heads, group in groups]


def _label_lines(text: str, width: float) -> int:
    return 1 if width_of(text) <= width else line_count(text, width - HANGING_INDENT)


def _wrapped_width(texts: set[str], wanted: float, indent: float = 0) -> float:
    """The width of a column of these texts: `wanted`, unless they need less or much more."""
    natural = max(map(width_of, texts))
    word = min(max(map(widest_piece, texts)), _WIDEST_WORD)
    least = max(word + indent, natural / _LINES_OF_A_LABEL)
    return _rounded_up(min(natural, max(wanted, min(least, _WIDEST_LABEL))))


def _rounded_up(width: float) -> float:
    return math.ceil(width * 10) / 10


def _column_widths(table: Table, figure_widths: Sequence[float], wanted: float) -> list[float]:
    """Each column is as wide as its figures, and wider if a head above it needs the room."""
    widths = list(figure_widths)
    for depth in reversed(range(len(table.columns[0].heads))):
        for head, columns in spans(table, range(len(widths)), depth):
            width = sum(widths[column] + GAP for column in columns) - GAP
            shortfall = _wrapped_width({head}, wanted) - width
            for column in columns:
                widths[column] += max(shortfall, 0) / len(columns)
    return list(map(_rounded_up, widths))


def _in_panels(
    table: Table, size: str, in_headings: int, label_widths: list[float], widths: Sequence[float]
) -> Arrangement:
    """With the columns in as few panels as will do, of one width and as even as can be."""
    all_columns = Panel(dict(enumerate(widths)))
    labels_width = sum(width + GAP for width in label_widths)
    room = _LINE_WIDTHS[size] - labels_width
    groups = list(_unbroken_groups(table, all_columns, range(len(widths)), room))
    packed = _packed(all_columns, groups, room)
    while room > 0 and len(packed) > 1:
        room -= GAP
        tighter = _packed(all_columns, groups, room)
        if len(tighter) > len(packed):
            break
        packed = tighter

    width = max(_NARROWEST_TABLE - labels_width, *map(all_columns.width_of, packed))
    panels = []
    for columns in packed:
        slack = (width - all_columns.width_of(columns)) / len(columns)
        panels.append(Panel({column: widths[column] + slack for column in columns}))
    return Arrangement(table, size, in_headings, label_widths, panels, labels_width + width)


def _unbroken_groups(
    table: Table, all_columns: Panel, columns: Sequence[int], room: float, depth: int = 0
) -> Iterator[list[int]]:
    """The columns under each outermost head that has room for them all in one panel."""
    if depth == len(table.columns[0].heads):
        yield from ([column] for column in columns)
        return
    for span in spans(table, columns, depth):
        if all_columns.width_of(span.columns) <= room:
            yield span.columns
        else:
            yield from _unbroken_groups(table, all_columns, span.columns, room, depth + 1)


def _packed(all_columns: Panel, groups: Sequence[list[int]], room: float) -> list[list[int]]:
    """The columns of each panel, which takes groups until it has no more room."""
    panels = [groups[0]]
    for group in groups[1:]:
        if all_columns.width_of(panels[-1] + group) <= room:
            panels[-1] = panels[-1] + group
        else:
            panels.append(group)
    return panels
