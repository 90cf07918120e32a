"""Reading a table of results that other software made: its fits, methods and replicates."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from simstudy.data import FloatArray, IntArray
from simstudy.data.schema import Label, as_number
from simstudy.errors import InputError
from simstudy.results.display import label_text
from simstudy.tables import Table
from simstudy.tables.screening import reading_notes, refuse_totals

#: The positions of a table's rows: by the scenario's levels, and then by the method.
Groups: TypeAlias = dict[tuple[Label, ...], dict[str, IntArray]]

_REPLICATE = re.compile(r"(i_?)?(rep(licat(e|ion)|etition)?|data_?set|sim)(_?(id|no))?", re.I)
#: A column of any name counts replicates if it has this many values, and repeats them evenly.
_FEWEST_REPLICATES = 5
#: Not all of them, since the rows of failed fits may have been deleted.
_EVENLY = 0.8


@attrs.frozen
class Replicates:
    """One method's rows in one scenario, in order, and their replicates' numbers from 1."""

    rows: IntArray
    numbers: IntArray


@attrs.frozen
class StoredFits:
    """A table of results, as it was read.

    Attributes:
        numbers: Each numeric column that is used, by name and of shape (rows,).
        scenarios: Where the fits are: by the scenario's levels, and then by the method.
        notes: How the table was read, for the user.
    """

    numbers: dict[str, FloatArray]
    scenarios: dict[tuple[Label, ...], dict[str, Replicates]]
    notes: list[str]


@attrs.frozen
class Layout:
    """Which column of a table of results is which, as `summarize` was told.

    `fields` has an entry for each column of estimates, such as {"estimate": "b", "se": "s"}.
    """

    fields: list[dict[str, str]]
    truth: float | str | None
    method: str | None
    by: list[str]
    replicate: str | None

    def read(self, table: Table) -> StoredFits:
        """The table's fits. Raises `InputError` if a method has a replicate twice."""
        numeric = [name for names in self.fields for name in names.values()]
        if isinstance(self.truth, str) and (
            self.truth in table.names or as_number(self.truth) is None
        ):
            numeric.append(self.truth)
        numbers = {name: table.numbers(name) for name in numeric}
        refuse_totals(table, numbers)
        labelling = [name for name in (self.method, *self.by) if name]
        used = {name: table.column(name, name in labelling) for name in (*numeric, *labelling)}
        notes = reading_notes(table, used)

        # Only where a table has nothing but results does a failed fit leave its row empty.
        spare = set(table.names) - {table.own_name(name) for name in used}
        if table.grid.empty_rows and not spare and not labelling:
            notes.append(f"rows of empty cells that count as failed fits: {table.grid.empty_rows}")
            failures = np.full(table.grid.empty_rows, np.nan)
            numbers = {name: np.append(values, failures) for name, values in numbers.items()}

        groups = _group_rows(table, len(numbers[numeric[0]]), self.method, self.by)
        replicate = self.replicate or _find_replicate_column(table, groups, spare)
        scenarios = {levels: _number(table, rows, replicate) for levels, rows in groups.items()}
        paired = f'by "{replicate}"' if replicate else "in the order of their rows"
        return StoredFits(numbers, scenarios, [f"methods are paired {paired}", *notes])


def _number(
    table: Table, by_method: Mapping[str, IntArray], replicate: str | None
) -> dict[str, Replicates]:
    """Number one scenario's replicates by the column `replicate`, or else by their rows."""
    if replicate is None:
        return {label: Replicates(x, np.arange(1, len(x) + 1)) for label, x in by_method.items()}
    codes = _require_filled(table, replicate)
    known = np.unique(codes[np.concatenate(list(by_method.values()))])
    numbered = {}
    for label, unordered in by_method.items():
        rows = unordered[np.argsort(codes[unordered], kind="stable")]
        repeats = rows[1:][np.diff(codes[rows]) == 0]
        if len(repeats):
            raise InputError(
                f'"{label}" has this replicate twice, going by the column "{replicate}"; '
                "is a --by column missing?",
                place=table.place(int(repeats[0])),
            )
        numbered[label] = Replicates(rows, np.searchsorted(known, codes[rows]) + 1)
    return numbered


def _group_rows(table: Table, count: int, method: str | None, by: Sequence[str]) -> Groups:
    """The `count` rows of each scenario and method, in the order in which they first appear."""
    methods: Sequence[Label] = ["estimate"] * count
    if method:
        _require_filled(table, method)
        methods = _labels(table, method)
    groups: dict[tuple[Label, ...], dict[str, list[int]]] = {}
    for row, (label, *levels) in enumerate(zip(methods, *(_labels(table, name) for name in by))):
        groups.setdefault(tuple(levels), {}).setdefault(label_text(label), []).append(row)
    return {
        levels: {label: np.array(rows) for label, rows in by_method.items()}
        for levels, by_method in groups.items()
    }


def _labels(table: Table, name: str) -> list[Label]:
    """Each row's label as it is written. A factor that does not apply to a scenario is "NA"."""
    column, codes = table.column(name, categorical=True)
    labels = [*map(label_text, column.labels), "NA"] if column.incomplete else column.labels
    return [labels[code] for code in np.nan_to_num(codes, nan=-1).astype(int).tolist()]


def _require_filled(table: Table, name: str) -> FloatArray:
    """The codes, of shape (rows,), of a column of labels that every row must have."""
    column, codes = table.column(name, categorical=True)
    if column.incomplete:
        raise InputError(f'"{name}" is empty', place=table.place(int(np.isnan(codes).argmax())))
    return codes


def _find_replicate_column(table: Table, groups: Groups, spare: Iterable[str]) -> str | None:
    """The one of the `spare` columns that numbers the replicates, if any does.

    One that repeats within a method comes first, so that pooled scenarios are refused. Then
    comes one that no method repeats and that the methods share.
    """
    candidates = {}
    for name in sorted(spare, key=lambda name: (not _REPLICATE.fullmatch(name), name)):
        codes = _as_numbering(table, name)
        if codes is not None:
            candidates[name] = codes
    cells = [rows for by_method in groups.values() for rows in by_method.values()]
    for name, codes in candidates.items():
        if any(_repeats_replicates(name, codes[rows]) for rows in cells):
            return name
    for name, codes in candidates.items():
        if all(_pairs_methods(codes, by_method) for by_method in groups.values()):
            return name
    return None


def _as_numbering(table: Table, name: str) -> FloatArray | None:
    """A column's values, if it is complete and holds whole numbers or text."""
    try:
        column, values = table.column(name, categorical=bool(_REPLICATE.fullmatch(name)))
    except InputError:
        return None  # A column that is not used never stops the summary.
    return None if column.incomplete or column.kind == "real" else values


def _repeats_replicates(name: str, codes: FloatArray) -> bool:
    counts = np.unique(codes, return_counts=True)[1]
    if _REPLICATE.fullmatch(name):
        return 1 < len(counts) < len(codes)
    usual = int(np.bincount(counts).argmax())
    is_even = np.mean(counts == usual) >= _EVENLY
    return bool(usual > 1 and is_even and len(counts) >= max(_FEWEST_REPLICATES, usual))


def _pairs_methods(codes: FloatArray, by_method: Mapping[str, IntArray]) -> bool:
    rows = np.concatenate(list(by_method.values()))
    are_distinct = all(len(np.unique(codes[x])) == len(x) for x in by_method.values())
    return are_distinct and len(np.unique(codes[rows])) < len(rows)
