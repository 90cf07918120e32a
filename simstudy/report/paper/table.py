"""A table in plain text, before it is fitted to a page or put in any markup."""

from __future__ import annotations

from typing import NamedTuple

import attrs


class Column(NamedTuple):
    """A column of figures.

    Attributes:
        heads: Its heads, outermost first. Neighbours that share their outer heads go under one.
        cells: Its text in each row, such as `-0.012 (0.003)`.
    """

    heads: tuple[str, ...]
    cells: list[str]


@attrs.frozen
class Table:
    """Rows with labels, and columns of figures.

    Attributes:
        label_heads: The head of each column of labels.
        labels: Each row's labels, outermost first.
        columns: The figures. Every column has the same number of heads.
        notes: The sentences that go under it.
        caption: What goes above it, if anything.
        plain_heads: Those of `label_heads` whose labels speak for themselves, as a metric's does.
    """

    label_heads: tuple[str, ...]
    labels: list[tuple[str, ...]]
    columns: list[Column]
    notes: list[str]
    caption: str = ""
    plain_heads: tuple[str, ...] = ()
