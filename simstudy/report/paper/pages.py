"""Where a page may end in a table, and whether one must. Heights are in lines."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from simstudy.report.paper.arrangement import RULE_LINES, Arrangement
from simstudy.report.paper.text import line_count

#: The width that a caption is sure to have, in ems.
CAPTION_WIDTH = 22.0

#: The lines of small type on a page of `article` at 12 points, less a margin.
_PAGE_LINES = 38
#: A group of rows that would take more than this share of a page is parted into several blocks.
_BLOCK_SHARE = 0.75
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
    heads = [arrangement.head_height(panel) + RULE_LINES for panel in arrangement.panels]
    room = _PAGE_LINES - line_count(" ".join(table.notes), arrangement.width)
    if table.caption:
        room -= line_count(table.caption, CAPTION_WIDTH) + _CAPTION_SPACE
    room_for_rows = room - max(heads)

    blocks = list(_blocks(arrangement, max(room_for_rows * _BLOCK_SHARE, 1)))
    body = sum(block.height + _BLOCK_SPACE for block in blocks)
    is_long = body > room_for_rows
    if table.caption:  # A float holds all the panels.
        is_long = sum(head + body for head in heads) > room
    return Pagination(blocks, is_long, max(block.height for block in blocks) <= room_for_rows)


def _blocks(arrangement: Arrangement, usual_most: float) -> Iterator[Block]:
    """Each group of rows, in even parts if it has more than `usual_most` lines."""
    labels = arrangement.table.labels
    for rows in _groups(arrangement):
        heading = arrangement.heading(labels[rows[0]])
        heading_height = line_count(heading, arrangement.width) if heading else 0
        heights = [arrangement.row_height(labels[row]) for row in rows]
        part_height = sum(heights) / math.ceil(sum(heights) / usual_most)
        parts = defaultdict(list)
        for row, top in zip(rows, itertools.accumulate(heights, initial=0)):
            parts[top // part_height].append(row)
        for part in parts.values():
            height = heading_height + sum(heights[row - rows[0]] for row in part)
            yield Block(part, height, is_new_group=part[0] == rows[0])


def _groups(arrangement: Arrangement) -> list[list[int]]:
    """The rows under each heading; or else by as many labels as make groups of two or more."""
    labels = arrangement.table.labels

    def by_outer_labels(count: int) -> list[list[int]]:
        groups = itertools.groupby(range(len(labels)), lambda row: labels[row][:count])
        return [list(rows) for _, rows in groups]

    if arrangement.in_headings:
        return by_outer_labels(arrangement.in_headings)
    for count in reversed(range(1, len(labels[0]))):
        groups = by_outer_labels(count)
        if 2 * len(groups) <= len(labels):
            return groups
    return by_outer_labels(0)
