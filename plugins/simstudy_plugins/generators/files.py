"""The `files` generator: replicates that were simulated elsewhere, and stored in tables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    FloatArray,
    Generator,
    Genuine,
    InputError,
    PrepareContext,
    Sampler,
    Schema,
    Streams,
    Truth,
    under,
)
from simstudy.tables import Roles, Table
from simstudy_plugins.causal.estimands import CAUSAL_ESTIMANDS
from simstudy_plugins.causal.truths import replicate_truth
from simstudy_plugins.generators.leaks import refuse_leaks

#: For each option that names a column of the truth, that column's name in `schema.latent`.
_LATENT_NAMES = {"mu0": "mean0", "mu1": "mean1", "y0": "y0", "y1": "y1", "propensity": "propensity"}
#: What benchmarks call their answers. Such a column is a covariate only if it is listed as one.
_ANSWER_NAME = re.compile(r"y_?c(ounter)?_?f(actual)?|(y|mu)_?[01]|ite|cate|tau", re.IGNORECASE)


@attrs.frozen(kw_only=True, slots=False)
class Files(Roles, Generator):
    """Stored replicates: one table with a `replicate` column, or a list of tables.

    The columns that give the truth are hidden from estimators. Each replicate has its own truths,
    computed on its rows.

    Attributes:
        data: A table, or a list of tables with the same columns.
        replicate: The column that tells a table's replicates apart. Without it, each table is one.
        mu0: The column of each row's expected outcome without treatment. It needs `mu1`.
        mu1: The column of each row's expected outcome with treatment. It needs `mu0`.
        y0: The column of the potential outcome without treatment. It needs `y1`.
        y1: The column of the potential outcome with treatment. It needs `y0`.
        propensity: The column of the true chance of treatment.
        cluster: The column that names each row's cluster.
    """

    data: tuple[Table, ...]
    replicate: str | None = None
    mu0: str | None = None
    mu1: str | None = None
    y0: str | None = None
    y1: str | None = None
    propensity: str | None = None
    cluster: str | None = None

    def __attrs_post_init__(self) -> None:
        if not self.data:
            raise InputError('"data" lists no table', "data")
        for control, treated in ((self.mu0, self.mu1), (self.y0, self.y1)):
            if (control is None) != (treated is None):
                raise InputError("the truth needs a column for each arm")

    def prepare(self, context: PrepareContext) -> Sampler:
        """Read the tables, and split them into replicates."""
        hidden = self._hidden_columns()
        for option, name in hidden.items():
            with under(option):
                self.data[0].require([name])
        tables, notes = self.load(self.data, self.cluster, list(hidden.values()))
        self._check_columns(tables[0].schema, hidden)
        if tables[0].schema.arms and hidden.keys() & _LATENT_NAMES.keys():
            cause = "the columns of the truth are for two arms; declare it under estimands"
            raise InputError(cause, "treatment")
        if self.covariates is None:
            refuse_leaks(tables[0])

        replicates = [rows for table in tables for rows in _replicates(table, self.replicate)]
        latent = {_LATENT_NAMES[key]: name for key, name in hidden.items() if key in _LATENT_NAMES}
        return _StoredSampler(replicates, latent, set(hidden.values()), notes)

    def _hidden_columns(self) -> dict[str, str]:
        """The columns that estimators do not see, by the option that names each."""
        named = {option: getattr(self, option) for option in (*_LATENT_NAMES, "replicate")}
        return {option: name for option, name in named.items() if name}

    def _check_columns(self, schema: Schema, hidden: Mapping[str, str]) -> None:
        for name in schema.covariates:
            looks_like_answer = self.covariates is None and _ANSWER_NAME.fullmatch(name)
            if name in hidden.values() or looks_like_answer:
                raise InputError(
                    f'"{name}" would leak the answer; list the covariates without it', "covariates"
                )
        for option, name in hidden.items():
            column = schema.columns[name]
            if column.incomplete or (column.labels and option != "replicate"):
                raise InputError(f'"{name}" must have a number in every row', option)


def _replicates(table: Batch, column: str | None) -> list[Batch]:
    """The table's rows for each value of `column`, in the order of those values."""
    if column is None:
        return [table]
    replicate = table[column][0]
    order = np.argsort(replicate, kind="stable")
    starts = np.flatnonzero(np.diff(replicate[order])) + 1
    return [table.rows(rows[None]) for rows in np.split(order, starts)]


class _StoredSampler(Sampler):
    """Hands out the stored replicates in order. A smaller `n` takes each one's first rows.

    Attributes:
        stored: Each replicate, with all of its columns.
        latent_columns: For each name in `schema.latent`, the stored column that holds it.
        notes: What was decided when the tables were read.
    """

    def __init__(
        self,
        stored: list[Batch],
        latent_columns: dict[str, str],
        hidden_columns: set[str],
        notes: list[str],
    ) -> None:
        self.stored = stored
        self.latent_columns = latent_columns
        self.notes = notes
        self.size: int = max(replicate.n for replicate in stored)
        self.replicates = len(stored)

        first = stored[0]
        roles = first.schema.roles
        visible = {
            name: column
            for name, column in first.schema.columns.items()
            if name not in hidden_columns
        }
        self._schema = Schema(visible, roles, frozenset(latent_columns))
        if len(stored) == 1:
            table = Batch(Schema(visible, roles), {name: first[name] for name in visible})
            self.genuine = Genuine(table, train=table)

    @property
    def schema(self) -> Schema:
        return self._schema

    def check(self, n: int) -> None:
        if n > self.size:
            raise InputError(f"its replicates have only {self.size} rows")

    def describe(self) -> list[str]:
        return [f"{self.replicates} stored replicates", *self.notes]

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        if purpose != "data":
            raise InputError("stored replicates have no fresh rows")
        numbers_by_length: dict[int, list[int]] = {}
        for number in streams.replicates:
            length = min(n, self.stored[number - 1].n)
            numbers_by_length.setdefault(length, []).append(number)
        return [
            self._block(length, streams.over(numbers))
            for length, numbers in numbers_by_length.items()
        ]

    def _block(self, n: int, streams: Streams) -> Batch:
        replicates = [self.stored[number - 1] for number in streams.replicates]

        def stacked(name: str) -> FloatArray:
            return np.array([replicate[name][0, :n] for replicate in replicates])

        columns = {name: stacked(name) for name in self.schema.columns}
        return Batch(self.schema, columns, streams, lambda name: stacked(self.latent_columns[name]))

    def truths(self) -> Mapping[str, Truth]:
        truths = {}
        for estimand in CAUSAL_ESTIMANDS:
            truth = replicate_truth(estimand, self.schema.latent)
            if truth is not None:
                truths[estimand.name] = truth
        return truths
