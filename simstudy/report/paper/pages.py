"""Where a page may end in a table, and whether one must. Heights are in lines."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simstudy.report.paper.arrangement import RULE_LINES, Arrangement
from simstudy.report.paper.text import line_count

#: The width that a caption is sure to have, in ems.
CAPTION_WIDTH = 22.0

#: The lines of small type on a page of `article` at 12 points, less a margin.
_PAGE_LINES = 38
#: A group of rows that is taller than this is parted into several blocks.
_BLOCK_LINES = 14
#: The space before a block of rows, and around a caption.
_BLOCK_SPACE, _CAPTION_SPACE = 0.5, 2


class Block(NamedTuple):
    """Rows that stay on one page.

    Attributes:
        rows: Their positions in the table.
        height: Their lines, with those of their heading.
        is_new_group: Whether their outer labels set them apart from the rows above.
    """

    rows: list[int]
    height: int
    is_new_group: bool


class Pagination(NamedTuple):
    """A table's rows in blocks.

    Attributes:
        blocks: The blocks, which are the same in every panel.
        is_long: Whether a page must end inside a panel, or inside what would be a float.
        fits: Whether a page has room for any one block, with the heads and the notes.
    """

    blocks: list[Block]
    is_long: bool
    fits: bool


def paginated(arrangement: Arrangement) -> Pagination:
    """The blocks of an arranged table, and how they fit on pages."""
    table = arrangement.table
    blocks = list(_blocks(arrangement))
    body = sum(block.height + _BLOCK_SPACE for block in blocks)
    heads = [arrangement.head_height(panel) + RULE_LINES for panel in arrangement.panels]
    room = _PAGE_LINES - line_count(" ".join(table.notes), arrangement.width)
    if table.caption:
        room -= line_count(table.caption, CAPTION_WIDTH) + _CAPTION_SPACE
        is_long = sum(head + body for head in heads) > room
    else:
        is_long = max(heads) + body > room
    return Pagination(blocks, is_long, max(heads) + max(x.height for x in blocks) <= room)


def _blocks(arrangement: Arrangement) -> Iterator[Block]:
    """The rows that differ only in their last label, a few lines at a time."""
    labels = arrangement.table.labels
    by_outer_labels = itertools.groupby(range(len(labels)), lambda row: labels[row][:-1])
    groups = [list(rows) for _, rows in by_outer_labels]
    # Space between groups of one row each would set nothing apart.
    are_apart = len(groups) < len(labels) or arrangement.in_headings > 0
    for rows in groups:
        heading = arrangement.heading(labels[rows[0]])
        heading_height = line_count(heading, arrangement.width) if heading else 0
        heights = {row: arrangement.row_height(labels[row]) for row in rows}
        for part in _even_parts(rows, list(heights.values())):
            height = heading_height + sum(heights[row] for row in part)
            yield Block(part, height, are_apart and part[0] == rows[0])


def _even_parts(rows: Sequence[int], heights: Sequence[int]) -> list[list[int]]:
    total = sum(heights)
    most = math.ceil(total / math.ceil(total / _BLOCK_LINES))
    parts: list[list[int]] = [[]]
    filled = 0
    for row, height in zip(rows, heights):
        if filled and filled + height > most:
            parts.append([])
            filled = 0
        parts[-1].append(row)
        filled += height
    return parts
