"""A table as the page lays it out. Sizes are worked out here, so that it needs no script."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import attrs

#: A `label` names a row and is held in place, and a `category` judges it. Both have filters.
ColumnKind = Literal["label", "category", "number", "text"]

#: A longer label wraps.
_LONGEST_LABEL = 24
#: The room that a label's cell takes besides its text, in characters.
_PADDING = 3
#: The width of a character in a table, in CSS's rem.
_CHARACTER = 0.51
#: Labels that take more of a table's view than this leave too little of it for the numbers.
_MOST_HELD_SHARE = 0.58
#: What a line of A4 or Letter holds, in the type of a printed table.
_CHARACTERS_ON_PAPER = 112
#: A table with no more rows than this is read at a glance, and gets no filters.
_FEW_ROWS = 12
#: A table with more rows than this would hold up the first screen.
_MANY_ROWS = 500


class Column(NamedTuple):
    """A column of a table.

    Attributes:
        name: Its heading.
        kind: What its cells hold. A number may be followed by its errors, as in `0.12 (0.03)`.
        is_charted: Whether the chart of one scenario has a panel for it.
        ideal: The value at which that panel has a reference line.
    """

    name: str
    kind: ColumnKind
    is_charted: bool = False
    ideal: float | None = None


class HeldColumn(NamedTuple):
    """Where a label column stays while its table scrolls, in rem."""

    left: float
    width: float


@attrs.frozen(slots=False)
class PageTable:
    """A table on the page.

    Attributes:
        name: Its `id` in the page, which is never a user's text.
        title: What a screen reader calls it.
        columns: Its columns, with the labels first.
        body: The text of each cell, by row.
        caption: The sentences under it.
        selection: Which rows it leaves out, and where they are. Empty if it has them all.
        definitions: What its columns mean, by name.
        always_filters: Whether it has filters even if it is short.
    """

    name: str
    title: str
    columns: list[Column]
    body: list[list[str]]
    caption: str = ""
    selection: str = ""
    definitions: Mapping[str, str] = attrs.field(factory=dict)
    always_filters: bool = False

    def __bool__(self) -> bool:
        return bool(self.body)

    @cached_property
    def label_count(self) -> int:
        """How many columns hold labels."""
        return sum(column.kind == "label" for column in self.columns)

    @property
    def has_filters(self) -> bool:
        """Whether the script gives it filters."""
        return self.always_filters or len(self.body) > _FEW_ROWS

    @property
    def is_long(self) -> bool:
        """Whether the browser should lay it out only when it comes into view."""
        return len(self.body) > _MANY_ROWS

    @cached_property
    def held_columns(self) -> list[HeldColumn]:
        """One for each label column."""
        widths = [
            (min(longest, _LONGEST_LABEL) + _PADDING) * _CHARACTER
            for longest in self._longest_texts[: self.label_count]
        ]
        return list(map(HeldColumn, accumulate(widths, initial=0), widths))

    @property
    def narrowest_view(self) -> float:
        """In a view of fewer rem than this, as on a phone, a row's labels share one cell."""
        return sum(column.width for column in self.held_columns) / _MOST_HELD_SHARE

    @property
    def folds_in_print(self) -> bool:
        """Whether it is too wide for paper, where each row then takes several lines."""
        if any(column.kind == "text" for column in self.columns):
            return False
        return sum(longest + _PADDING for longest in self._longest_texts) > _CHARACTERS_ON_PAPER

    @property
    def error_widths(self) -> dict[int, int]:
        """The characters that the errors take, by the position of each column that has any."""
        widths = {
            position: max(len(_errors(row[position])) for row in self.body)
            for position, column in enumerate(self.columns)
            if column.kind == "number"
        }
        return {position: width for position, width in widths.items() if width}

    def scenario_of(self, row: list[str]) -> str:
        """A row's labels but the last, as in `n=100, effect=0`, to go under the last."""
        labels = zip(self.columns[: self.label_count - 1], row)
        return ", ".join(f"{column.name}={text}" for column, text in labels if text)

    @cached_property
    def _longest_texts(self) -> list[int]:
        """The most characters in each column. A heading is bold, and may gain an arrow."""
        return [
            max(len(column.name) + 1, *map(len, cells))
            for column, *cells in zip(self.columns, *self.body)
        ]


def _errors(number: str) -> str:
    """The `(0.03)` of `0.12 (0.03)`."""
    _, bracket, errors = number.partition("(")
    return bracket + errors
