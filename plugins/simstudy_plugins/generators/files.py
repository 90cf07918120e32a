"""The `files` generator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Batch,
    Generator,
    Genuine,
    InputError,
    PrepareContext,
    ReplicateTruth,
    Sampler,
    Schema,
    Streams,
    Truth,
    Value,
    under,
)
from simstudy.tables import Roles, Table
from simstudy_plugins.causal.contrasts import CONTRASTS, DIFFERENCE

_LATENT = {"mu0": "mean0", "mu1": "mean1", "y0": "y0", "y1": "y1", "propensity": "propensity"}
_ANSWER = re.compile(r"y_?c(ounter)?_?f(actual)?|(y|mu)_?[01]|ite|cate|tau", re.IGNORECASE)


@attrs.frozen(kw_only=True, slots=False)
class Files(Roles, Generator):
    """Stored replicates: one table with a `replicate` column, or a list of tables.

    `mu0`, `mu1`, `y0`, `y1` and `propensity` name columns that estimators do not see.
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
        if (self.mu0 is None) != (self.mu1 is None) or (self.y0 is None) != (self.y1 is None):
            raise InputError("the truth needs a column for each arm")

    def prepare(self, context: PrepareContext) -> Sampler:
        named = {key: name for key in (*_LATENT, "replicate") if (name := getattr(self, key))}
        for key, name in named.items():
            with under(key):
                self.data[0].require([name])
        tables, notes = self.load(self.data, self.cluster, list(named.values()))
        for name in tables[0].schema.covariates:
            if name in named.values() or (self.covariates is None and _ANSWER.fullmatch(name)):
                raise InputError(
                    f'"{name}" would leak the answer; list the covariates without it', "covariates"
                )
        for key, name in named.items():
            column = tables[0].schema.columns[name]
            if column.incomplete or (column.labels and key != "replicate"):
                raise InputError(f'"{name}" must have a number in every row', key)
        replicates = [each for table in tables for each in _replicates(table, self.replicate)]
        latent = {_LATENT[key]: name for key, name in named.items() if key in _LATENT}
        return _Stored(replicates, latent, set(named.values()), notes)


def _replicates(table: Batch, column: str | None) -> list[Batch]:
    if column is None:
        return [table]
    order = np.argsort(table[column][0], kind="stable")
    breaks = np.flatnonzero(np.diff(table[column][0, order])) + 1
    return [table.rows(rows[None]) for rows in np.split(order, breaks)]


class _Stored(Sampler):
    """A smaller `n` takes each replicate's first rows."""

    def __init__(
        self, stored: list[Batch], latent: dict[str, str], unseen: set[str], notes: list[str]
    ) -> None:
        self.stored, self.latent, self.notes = stored, latent, notes
        self.size, self.replicates = max(each.n for each in stored), len(stored)
        whole = stored[0].schema
        types = {name: column for name, column in whole.columns.items() if name not in unseen}
        self._schema = Schema(types, whole.roles, frozenset(latent))
        first = Batch(Schema(types, whole.roles), {name: stored[0][name] for name in types})
        self.genuine = Genuine(first, first) if len(stored) == 1 else None

    @property
    def schema(self) -> Schema:
        return self._schema

    def check(self, n: int) -> None:
        if n > max(each.n for each in self.stored):
            raise InputError(f"its replicates have only {self.size} rows")

    def describe(self) -> list[str]:
        return [f"{self.replicates} stored replicates", *self.notes]

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        if purpose != "data":
            raise InputError("stored replicates have no fresh rows")
        by_length: dict[int, list[int]] = {}
        for number in streams.replicates:
            by_length.setdefault(min(n, self.stored[number - 1].n), []).append(number)
        return [self._block(length, streams.over(numbers)) for length, numbers in by_length.items()]

    def _block(self, n: int, streams: Streams) -> Batch:
        def stacked(name: str) -> Array:
            return np.array([self.stored[number - 1][name][0, :n] for number in streams.replicates])

        columns = {name: stacked(name) for name in self.schema.columns}
        return Batch(self.schema, columns, streams, lambda name: stacked(self.latent[name]))

    def truths(self) -> Mapping[str, Truth]:
        sources = [prefix for prefix in ("mean", "y") if f"{prefix}0" in self.latent]
        prefixes = dict.fromkeys(["ate", "att", *CONTRASTS], sources[0]) if sources else {}
        prefixes |= {"conditional_ate" if x == "mean" else "sample_ate": x for x in sources}
        prefixes |= {"ato": sources[0]} if sources and "propensity" in self.latent else {}
        return {name: ReplicateTruth(partial(_truth, name, x)) for name, x in prefixes.items()}


def _truth(name: str, prefix: str, batch: Batch) -> Value:
    weights, contrast = np.ones(batch.shape), CONTRASTS.get(name, DIFFERENCE)
    if name == "att":
        weights = batch.role("treatment")
    elif name == "ato":
        weights = batch.reveal("propensity") * (1 - batch.reveal("propensity"))
    totals = (np.vecdot(weights, batch.reveal(f"{prefix}{arm}")) for arm in contrast.arms)
    return Value(contrast.value(*(total / weights.sum(axis=1) for total in totals)))
