"""From tables to blocks whose columns have roles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.data import Array, Batch, Column, Schema
from simstudy.data.schema import as_indicator, categorize, find_label
from simstudy.errors import InputError, under
from simstudy.tables.table import Table


@attrs.frozen(kw_only=True, slots=False)
class Roles:
    """`treated` and `event` name the value that counts as 1, where it is not obvious."""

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
        """The tables under one schema, and what was decided. `others` are not covariates."""
        first = tables[0]
        given = {"treatment": self.treatment, "outcome": self.outcome, "cluster": cluster}
        roles = {k: name for k, own in given.items() if (name := own or first.roles.get(k))}
        listed = {"covariates": self.covariates or (), "categorical": self.categorical}
        for key, wanted in ({role: (name,) for role, name in roles.items()} | listed).items():
            with under(key):
                first.require(wanted)
        spelt = first.spelt_as(
            [*self.categorical, *(self.covariates or ()), *roles.values(), *others]
        )
        covariates, notes = self._covariates(first, spelt, [*roles.values(), *others])
        used = [*roles.values(), *covariates]
        if twice := [name for name in used if used.count(name) > 1]:
            raise InputError(f'"{twice[0]}" is given two roles', "covariates")
        names = [name for name in spelt if name in (*used, *others)]
        typed = {name: self._column(tables, name, roles) for name in names}
        whole = Batch(
            Schema(
                {k: column for k, (column, _) in typed.items()}, roles | {"covariates": covariates}
            ),
            {name: values[None] for name, (_, values) in typed.items()},
        )
        lengths = [len(table.column(names[0], names[0] in self.categorical)[1]) for table in tables]
        source = np.repeat(np.arange(len(tables)), lengths)
        if self.missing == "drop":
            lacking = whole.missing(names)[0]
            notes.append(f"dropped {lacking.sum()} incomplete rows")
            source[lacking] = -1
            complete = {
                k: attrs.evolve(c, incomplete=False) for k, c in whole.schema.columns.items()
            }
            whole = attrs.evolve(whole, schema=attrs.evolve(whole.schema, columns=complete))
        batches = [whole.rows(np.flatnonzero(source == i)[None]) for i in range(len(tables))]
        if not all(batch.n for batch in batches):
            raise InputError("no row is complete", "missing")
        return batches, notes

    def _covariates(
        self, table: Table, names: list[str], taken: list[str]
    ) -> tuple[tuple[str, ...], list[str]]:
        if self.covariates is not None:
            return self.covariates, []
        rest = [name for name in table.roles.get("covariates", names) if name not in taken]
        ids = [
            n
            for n in rest
            if not table.roles and n not in self.categorical and table.is_identifier(n)
        ]
        notes = [f"left out as identifiers or empty: {', '.join(ids)}"] if ids else []
        return tuple(name for name in rest if name not in ids), notes

    def _column(
        self, tables: Sequence[Table], name: str, roles: dict[str, str]
    ) -> tuple[Column, Array]:
        typed = [table.column(name, name in self.categorical) for table in tables]
        for table, (_, values) in zip(tables, typed):
            if (infinite := np.flatnonzero(np.isinf(values))).size:
                raise InputError(f'"{name}" is infinite', place=table.place(int(infinite[0])))
        column, values = typed[0] if len(typed) == 1 else _joined(name, typed)
        if name == roles.get("treatment"):
            with under("treatment"):
                return as_indicator(name, column, values, "treated", self.treated)
        if name == roles.get("outcome") and (column.labels or self.event is not None):
            with under("outcome"):
                return as_indicator(name, column, values, "event", self.event)
        return column, values


def _joined(name: str, typed: Sequence[tuple[Column, Array]]) -> tuple[Column, Array]:
    """One column from several tables, whose categories need not be the same."""
    if not any(column.labels for column, _ in typed):
        values = np.concatenate([values for _, values in typed])
        return Column.of_numbers(values), values
    labels: list[Any] = []
    pieces: list[Array] = []
    for column, codes in (pair if pair[0].labels else categorize(pair[1]) for pair in typed):
        positions = []
        for label in column.labels:
            try:
                positions.append(find_label(labels, label))
            except InputError:
                positions.append(len(labels))
                labels.append(label)
        if pieces and len(labels) == len(typed[0][0].labels) + len(column.labels):
            raise InputError(f'the tables have no category of "{name}" in common')
        pieces.append(np.array([*positions, np.nan])[np.nan_to_num(codes, nan=-1).astype(int)])
    values = np.concatenate(pieces)
    return Column("category", tuple(labels), incomplete=bool(np.isnan(values).any())), values


def require_complete(table: Table, batch: Batch, names: Sequence[str]) -> None:
    for name in names:
        if batch.schema.columns[name].incomplete:
            gaps = np.flatnonzero(
                np.isnan(table.column(name, bool(batch.schema.columns[name].labels))[1])
            )
            raise InputError(
                f'"{name}" is missing here and in {max(len(gaps) - 1, 0)} more rows; '
                'add "missing: drop" to the generator to use complete rows',
                place=table.place(int(gaps[0])) if len(gaps) else None,
            )
