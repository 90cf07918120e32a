"""From tables to blocks whose columns have roles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.data import Batch, Column, FloatArray, Schema
from simstudy.data.schema import Label, as_indicator, categorize, plain_label
from simstudy.errors import InputError, under
from simstudy.tables.screening import is_identifier, reading_notes, refuse_totals
from simstudy.tables.table import Table


@attrs.frozen(kw_only=True, slots=False)
class Roles:
    """The options that say what a table's columns are for.

    Attributes:
        treatment: The column of the treatment, if there is one.
        outcome: The column of the outcome, if there is one.
        covariates: The columns of the covariates. By default they are all the others, less
            identifiers and empty columns.
        categorical: Columns to read as categories, whose text is kept as it is written.
        treated: The treatment's value that counts as 1. It is needed unless the values are
            numbers, a pair such as No and Yes, or a control such as placebo and another arm.
        event: The same for an outcome with two values.
        missing: "drop" to use only the rows that are complete in the columns used.
    """

    treatment: str | None = None
    outcome: str | None = None
    covariates: tuple[str, ...] | None = None
    categorical: tuple[str, ...] = ()
    treated: Any = None
    event: Any = None
    missing: Literal["drop"] | None = None

    def load(
        self, tables: Sequence[Table], cluster: str | None = None, others: Sequence[str] = ()
    ) -> tuple[list[Batch], list[str]]:
        """Each table as a block of one data set, all under one schema, and notes for the user.

        `cluster` names the clusters' column, and `others` further columns that have no role.
        """
        first = tables[0]
        roles = self._roles(first, cluster)
        mentioned = [*self.categorical, *(self.covariates or ()), *roles.values(), *others]
        spelling = {first.own_name(name): name for name in mentioned}
        names = [spelling.get(name, name) for name in first.names]
        covariates, notes = self._covariates(first, names, taken=[*roles.values(), *others])
        used = [name for name in names if name in (*roles.values(), *covariates, *others)]
        if not used:
            raise InputError("no column is left to use", place=first.name)

        read = [self._read(table, used, roles.get("cluster")) for table in tables]
        for table, columns in zip(tables, read):
            notes += reading_notes(table, columns)
        joined = {name: _join(name, [x[name] for x in read], name == cluster) for name in used}
        joined |= self._indicators(first, joined, roles)

        types = {name: column for name, (column, _) in joined.items()}
        values = {name: stored[None] for name, (_, stored) in joined.items()}
        source = np.repeat(np.arange(len(tables)), [len(x[used[0]][1]) for x in read])
        if self.missing == "drop":
            is_incomplete = np.any([np.isnan(stored[0]) for stored in values.values()], axis=0)
            notes.append(f"dropped {is_incomplete.sum()} incomplete rows")
            source[is_incomplete] = -1
            types = {name: attrs.evolve(column, incomplete=False) for name, column in types.items()}
        whole = Batch(Schema(types, {**roles, "covariates": covariates}), values)
        batches = [whole.rows(np.flatnonzero(source == i)[None]) for i in range(len(tables))]
        if not all(batch.n for batch in batches):
            raise InputError("no row is complete", "missing")
        return batches, notes

    def _roles(self, table: Table, cluster: str | None) -> dict[str, str]:
        """The column of each role, from the options or else from the table's generator."""
        given = {"treatment": self.treatment, "outcome": self.outcome, "cluster": cluster}
        inherited = table.grid.roles
        roles = {
            role: name or inherited[role]
            for role, name in given.items()
            if name or role in inherited
        }
        listed = {"covariates": self.covariates or (), "categorical": self.categorical}
        for option, names in ({role: (name,) for role, name in roles.items()} | listed).items():
            with under(option):
                table.require(names)
        assigned = [*roles.values(), *(self.covariates or ())]
        for name in assigned:
            if assigned.count(name) > 1:
                raise InputError(f'"{name}" is given two roles', "covariates")
        return roles

    def _covariates(
        self, table: Table, names: list[str], taken: list[str]
    ) -> tuple[tuple[str, ...], list[str]]:
        if self.covariates is not None:
            return self.covariates, []
        if table.grid.roles:
            return tuple(x for x in table.grid.roles["covariates"] if x not in taken), []
        rest = [name for name in names if name not in taken]
        left_out = [x for x in rest if x not in self.categorical and is_identifier(table, x)]
        notes = [f"left out as identifiers or empty: {', '.join(left_out)}"] if left_out else []
        return tuple(name for name in rest if name not in left_out), notes

    def _read(
        self, table: Table, names: list[str], cluster: str | None
    ) -> dict[str, tuple[Column, FloatArray]]:
        # In a file, clusters 1.1 and 1.10 are two clusters.
        as_written = [*self.categorical, None if table.grid.roles else cluster]
        columns = {name: table.column(name, name in as_written) for name in names}
        for name, (_, values) in columns.items():
            if np.isinf(values).any():
                row = int(np.isinf(values).argmax())
                raise InputError(f'"{name}" is infinite', place=table.place(row))
        refuse_totals(table, {k: x for k, (column, x) in columns.items() if not column.labels})
        return columns

    def _indicators(
        self, table: Table, columns: Mapping[str, tuple[Column, FloatArray]], roles: dict[str, str]
    ) -> dict[str, tuple[Column, FloatArray]]:
        """The treatment, and an outcome that has labels, as 0 and 1."""
        indicators = {}
        options = {"treatment": ("treated", self.treated), "outcome": ("event", self.event)}
        for role, (option, positive) in options.items():
            if role not in roles:
                continue
            name = roles[role]
            column, values = columns[name]
            stored = table.grid.value_labels.get(table.own_name(name), {})
            if positive is None and column.labels == (stored.get(0), stored.get(1)):
                positive = stored[1]  # A stored 0 and 1 beat their labels.
            if role == "treatment" or column.labels or positive is not None:
                with under(role):
                    indicators[name] = as_indicator(name, column, values, option, positive)
        return indicators


def _join(
    name: str, parts: Sequence[tuple[Column, FloatArray]], may_be_disjoint: bool
) -> tuple[Column, FloatArray]:
    """One column from several tables, whose categories need not be the same."""
    if len(parts) == 1:
        return parts[0]
    if not any(column.labels for column, _ in parts):
        values = np.concatenate([values for _, values in parts])
        return Column.of_numbers(values), values
    labels: dict[Label, Label] = {}  # By a key that is the same for 1 and "1".
    pieces: list[FloatArray] = []
    for part in parts:
        column, codes = part if part[0].labels else categorize(part[1])
        keys = [plain_label(label) for label in column.labels]
        if labels and labels.keys().isdisjoint(keys) and not may_be_disjoint:
            raise InputError(f'the tables have no category of "{name}" in common')
        labels |= {key: label for key, label in zip(keys, column.labels) if key not in labels}
        positions = {key: position for position, key in enumerate(labels)}
        recoding = np.array([*(positions[key] for key in keys), np.nan])
        pieces.append(recoding[np.nan_to_num(codes, nan=-1).astype(int)])
    values = np.concatenate(pieces)
    return Column(
        "category", tuple(labels.values()), incomplete=bool(np.isnan(values).any())
    ), values


def require_complete(table: Table, batch: Batch, names: Sequence[str]) -> None:
    """Raise `InputError`, with the table's line, if any of `names` has a missing value."""
    for name in names:
        column = batch.schema.columns[name]
        if column.incomplete:
            as_written = bool(column.labels) and table.column(name, categorical=True)[0].incomplete
            rows = np.flatnonzero(np.isnan(table.column(name, as_written)[1]))
            raise InputError(
                f'"{name}" is missing here and in {max(len(rows) - 1, 0)} more rows; '
                'add "missing: drop" to the generator to use complete rows',
                place=table.place(int(rows[0])) if len(rows) else None,
            )
