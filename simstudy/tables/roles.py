"""From tables to blocks whose columns have roles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.data import Batch, BoolArray, Column, FloatArray, Schema
from simstudy.data.schema import (
    Label,
    as_arms,
    as_indicator,
    categorize,
    has_unnamed_control,
    plain_label,
    relabelled,
)
from simstudy.errors import InputError, under
from simstudy.expressions import Categories, Expression, Scope
from simstudy.tables.screening import is_identifier, reading_notes, refuse_totals
from simstudy.tables.table import Table

_MOST_ARMS_LISTED = 10
#: Each holds the values of those before it.
_NUMERIC_KINDS = ("binary", "integer", "real")


@attrs.frozen
class TimeToEvent:
    """An outcome that may be censored.

    Attributes:
        time: The column of the time to the event or to censoring, whichever came first.
        event: The column, with two values, that says which of them it was.
    """

    time: str
    event: str


@attrs.frozen(kw_only=True, slots=False)
class Roles:
    """The options that say what a table's columns are for.

    Attributes:
        treatment: The column of the treatment, if there is one.
        outcome: The column of the outcome, if there is one, or `{time: days, event: died}`.
        covariates: The columns of the covariates. By default they are all the others, less
            identifiers and empty columns.
        ignore: Columns to leave out of those default covariates.
        categorical: Columns to read as categories, whose text is kept as it is written. A
            numeric treatment that is listed here has arms, and is not a dose.
        treated: The treatment's value that counts as 1. It is needed unless the values are
            numbers, a pair such as No and Yes, or a control such as placebo and another arm.
        control: The arm that each other arm is set against. Several arms that are text need it,
            and for numbers it is the lowest by default.
        event: The value that counts as 1 in an outcome with two values, or in a time's event.
        keep: A condition on the table's columns, such as `age >= 18`. Only the rows known to meet
            it are used.
        missing: "drop" to use only the rows that are complete in the columns used.
    """

    treatment: str | None = None
    outcome: str | TimeToEvent | None = None
    covariates: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    treated: Any = None
    control: Any = None
    event: Any = None
    keep: Expression | None = None
    missing: Literal["drop"] | None = None

    def load(
        self, tables: Sequence[Table], cluster: str | None = None, others: Sequence[str] = ()
    ) -> tuple[list[Batch], list[str]]:
        """Each table as a block of one data set, all under one schema, and notes for the user.

        `cluster` names the clusters' column, and `others` further columns that have no role.
        """
        first = tables[0]
        roles = self._roles(first, cluster)
        mentioned = [
            *self.categorical,
            *(self.covariates or ()),
            *roles.values(),
            *others,
            *self.ignore,
        ]
        spelling = {first.own_name(name): name for name in mentioned}
        names = [spelling.get(name, name) for name in first.names]
        taken = [*roles.values(), *others, *self.ignore]
        covariates, notes = self._covariates(first, names, taken)
        used = [name for name in names if name in (*roles.values(), *covariates, *others)]
        if not used:
            raise InputError("no column is left to use", place=first.name)

        read = []
        for table in tables:
            read.append(self._read(table, used, roles))
            notes += reading_notes(table, read[-1])
            if self.keep:
                is_kept = self.kept_rows(table)
                notes.append(f"kept {is_kept.sum()} of the {len(is_kept)} rows of {table.name}")
            if table is not first:
                table.release_cells()
        types, by_table = self._under_one_type(first, read, roles)
        if "event" in roles:
            event = types[roles["event"]]
            notes.append(f"event: {roles['event']} is {event.labels[1] if event.labels else 1}")
            types[roles["event"]] = Column("binary", incomplete=event.incomplete)
        if self.missing == "drop":
            are_incomplete = [np.isnan(list(values.values())).any(axis=0) for values in by_table]
            notes.append(f"dropped {sum(map(np.sum, are_incomplete))} incomplete rows")
            by_table = [
                {name: stored[~is_incomplete] for name, stored in values.items()}
                for values, is_incomplete in zip(by_table, are_incomplete)
            ]
            types = {name: attrs.evolve(column, incomplete=False) for name, column in types.items()}
        schema = Schema(types, {**roles, "covariates": covariates})
        batches = [
            Batch(schema, {name: x[None] for name, x in values.items()}) for values in by_table
        ]
        if not all(batch.n for batch in batches):
            raise InputError("no row is complete", "missing")
        return batches, notes

    def kept_rows(self, table: Table) -> BoolArray:
        """Which of a table's rows meet `keep`, `(rows,)`. Without `keep` it is a lone true."""
        if self.keep is None:
            return np.array([True])

        def lookup(name: str) -> FloatArray | Categories:
            if name not in columns:
                raise KeyError(name)
            column, values = table.column(name, name in self.categorical)
            return Categories(name, values, column.labels) if column.labels else values

        with under("keep"):
            columns = self.keep.reads([*table.names, *self.categorical])
            condition = self.keep.evaluate(Scope(lookup, rank=1))
            if condition.ndim != 1 or not np.isin(condition[~np.isnan(condition)], (0, 1)).all():
                raise InputError('"keep" must be true or false in each row, as "age >= 18" is')
            is_kept: BoolArray = condition == 1
            if not is_kept.any():
                raise InputError(f"no row of {table.name} has {self.keep.text}")
        return is_kept

    def require_complete(self, table: Table, batch: Batch) -> None:
        """Raise `InputError`, with the line, if `batch`, loaded from `table`, has gaps."""
        require_complete(table, batch, list(batch.columns), self.kept_rows(table))

    def _roles(self, table: Table, cluster: str | None) -> dict[str, str]:
        """The column of each role, from the options or else from the table's generator."""
        inherited = {role: name for role, name in table.grid.roles.items() if role != "covariates"}
        given = {"treatment": self.treatment}
        if isinstance(self.outcome, TimeToEvent):
            given |= {"outcome": self.outcome.time, "event": self.outcome.event}
        elif self.outcome in (None, inherited.get("outcome")):
            given |= {"outcome": self.outcome, "event": None}
        else:
            given |= {"outcome": self.outcome}  # The generator's event is not this outcome's.
        given["cluster"] = cluster
        roles = {
            role: name or inherited[role]
            for role, name in given.items()
            if name or role in inherited
        }
        for role, name in roles.items():
            with under(_option_of(role)):
                table.require([name])
        listed = {
            "covariates": self.covariates or (),
            "categorical": self.categorical,
            "ignore": self.ignore,
        }
        for option, names in listed.items():
            with under(option):
                table.require(names)
        if self.control is not None and "treatment" not in roles:
            raise InputError('"control" is an arm, so it needs "treatment:"', "control")
        assigned = [*roles.values(), *(self.covariates or ())]
        for name in assigned:
            if assigned.count(name) > 1:
                raise InputError(f'"{name}" is given two roles', "covariates")
            if name in self.ignore:
                raise InputError(f'"{name}" has a role, so it cannot be ignored', "ignore")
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
        self, table: Table, names: list[str], roles: Mapping[str, str]
    ) -> dict[str, tuple[Column, FloatArray]]:
        """The rows that are kept, of these columns."""
        # In a file, clusters 1.1 and 1.10 are two clusters.
        as_written = [*self.categorical, None if table.grid.roles else roles.get("cluster")]
        columns = {name: table.column(name, name in as_written) for name in names}
        is_kept = self.kept_rows(table)
        for name, (_, values) in columns.items():
            _refuse_rows(table, np.isinf(values) & is_kept, f'"{name}" is infinite')
        refuse_totals(table, {k: x for k, (column, x) in columns.items() if not column.labels})
        if "event" in roles:
            name = roles["outcome"]
            column, times = columns[name]
            if column.labels:
                raise InputError(f'the time "{name}" must be numbers, not categories', "outcome")
            _refuse_rows(table, (times < 0) & is_kept, f'the time "{name}" is negative')
        if self.keep is None:
            return columns
        return {name: _retyped(column, x[is_kept]) for name, (column, x) in columns.items()}

    def _under_one_type(
        self,
        first: Table,
        read: Sequence[Mapping[str, tuple[Column, FloatArray]]],
        roles: dict[str, str],
    ) -> tuple[dict[str, Column], list[dict[str, FloatArray]]]:
        """Each column's type over all the tables that were `read`, and each table's values."""
        types, joined = {}, {}
        for name in read[0]:
            parts = [columns[name] for columns in read]
            if name in roles.values() or any(column.kind == "category" for column, _ in parts):
                joined[name] = _join(name, parts, name == roles.get("cluster"))
                types[name] = joined[name][0]
            else:
                types[name] = _widest([column for column, _ in parts])
        joined |= self._coded(first, joined, roles)

        by_table = [{name: values for name, (_, values) in columns.items()} for columns in read]
        ends = np.cumsum([len(next(iter(values.values()))) for values in by_table])
        for name, (column, whole) in joined.items():
            types[name] = column
            for values, part in zip(by_table, np.split(whole, ends[:-1])):
                values[name] = part
        return types, by_table

    def _coded(
        self, table: Table, columns: Mapping[str, tuple[Column, FloatArray]], roles: dict[str, str]
    ) -> dict[str, tuple[Column, FloatArray]]:
        """The treatment with its control first, and an event or a labelled outcome as 0 and 1."""
        coded = {}
        if "treatment" in roles:
            name = roles["treatment"]
            coded[name] = self._treatment(table, name, *columns[name])
        if "event" in roles:
            name = roles["event"]
            with under("outcome"):
                coded[name] = _indicator(table, name, *columns[name], "event", self.event)
                if not coded[name][0].is_binary:
                    raise InputError(f'the event "{name}" must have two values: seen, and censored')
        elif "outcome" in roles:
            name = roles["outcome"]
            column, values = columns[name]
            if column.labels or self.event is not None:
                with under("outcome"):
                    coded[name] = _indicator(table, name, column, values, "event", self.event)
        return coded

    def _treatment(
        self, table: Table, name: str, column: Column, values: FloatArray
    ) -> tuple[Column, FloatArray]:
        if self.control is None:
            is_ordered = table.grid.roles.get("treatment") == name  # By its generator.
            if self.treated is None and has_unnamed_control(column) and not is_ordered:
                arms = ", ".join(map(str, column.labels[:_MOST_ARMS_LISTED]))
                cause = f'"{name}" has several arms ({arms}); say which is the "control:"'
                raise InputError(cause, "treatment")
            with under("treatment"):
                return _indicator(table, name, column, values, "treated", self.treated)

        with under("control"):
            if self.treated is not None:
                raise InputError('give "treated" or "control"; "keep:" chooses two of several arms')
            arms_column, codes = as_arms(column, values, self.control)
            if len(arms_column.labels) > 2 and not column.labels:
                raise InputError(
                    f'"{name}" is a dose; list it under "categorical:" to make it arms'
                )
        return arms_column, codes


def _option_of(role: str) -> str:
    """The option that names a role's column."""
    return "outcome" if role == "event" else role


def _refuse_rows(table: Table, is_wrong: BoolArray, cause: str) -> None:
    if is_wrong.any():
        raise InputError(cause, place=table.place(int(is_wrong.argmax())))


def _retyped(column: Column, values: FloatArray) -> tuple[Column, FloatArray]:
    """Some of a column's rows, with the type that they would have in a table of their own."""
    if not column.labels:
        return Column.of_numbers(values), values
    present = np.unique(values[~np.isnan(values)]).astype(np.intp)
    return relabelled(column, values, [column.labels[code] for code in present] or column.labels)


def _indicator(
    table: Table, name: str, column: Column, values: FloatArray, option: str, positive: object
) -> tuple[Column, FloatArray]:
    """A column with two values as 0 and 1, where `positive` is what the study's `option` gave."""
    stored = table.grid.value_labels.get(table.own_name(name), {})
    if positive is None and column.labels == (stored.get(0), stored.get(1)):
        positive = stored[1]  # A stored 0 and 1 beat their labels.
    return as_indicator(name, column, values, option, positive)


def _widest(columns: Sequence[Column]) -> Column:
    """The type that holds the numbers of all these columns."""
    widest = max(columns, key=lambda column: _NUMERIC_KINDS.index(column.kind))
    return attrs.evolve(widest, incomplete=any(column.incomplete for column in columns))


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


def require_complete(
    table: Table, batch: Batch, names: Sequence[str], is_kept: BoolArray | bool = True
) -> None:
    """Raise `InputError`, with the table's line, if any of `names` has a missing value."""
    for name in names:
        column = batch.schema.columns[name]
        if column.incomplete:
            as_written = bool(column.labels) and table.column(name, categorical=True)[0].incomplete
            rows = np.flatnonzero(np.isnan(table.column(name, as_written)[1]) & is_kept)
            raise InputError(
                f'"{name}" is missing here and in {max(len(rows) - 1, 0)} more rows; '
                'add "missing: drop" to the generator to use complete rows',
                place=table.place(int(rows[0])) if len(rows) else None,
            )
