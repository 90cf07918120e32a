"""One data set, as users' plugins make and see it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from simstudy.data.batch import Batch
from simstudy.data.schema import Array, Column, Schema, as_indicator, categorize
from simstudy.errors import InputError, suggest
from simstudy.streams import Streams

if TYPE_CHECKING:
    import pandas as pd


class Dataset:
    """Named columns of one length, with their roles.

    `covariates` defaults to the columns that have no other role. `truth` gives estimands'
    values. `latent` holds what only `oracle` and scores may see: any of `y0`, `y1`, `mean0`,
    `mean1`, `propensity` and your own columns. An `(n, p)` column is a vector variable.
    """

    level: float = 0.95
    _position = 0
    _streams: Streams | None = None

    def __init__(
        self,
        columns: Mapping[str, Any] | pd.DataFrame,
        *,
        treatment: str | None = None,
        outcome: str | None = None,
        covariates: Sequence[str] | None = None,
        cluster: str | None = None,
        truth: Mapping[str, float] | None = None,
        latent: Mapping[str, Any] | None = None,
    ) -> None:
        self._columns = {name: np.array(values) for name, values in columns.items()}
        self._latent = {name: np.array(values, float) for name, values in (latent or {}).items()}
        self._truth = dict(truth or {})
        self._roles = treatment, outcome, cluster, None if covariates is None else (*covariates,)

    @classmethod
    def view(cls, batch: Batch, position: int, streams: Streams, level: float) -> Dataset:
        """One replicate of a block."""
        data = cls.__new__(cls)
        data._batch, data._position, data._streams, data.level = batch, position, streams, level
        return data

    @cached_property
    def _batch(self) -> Batch:
        return stack([self], Streams())[0]

    def as_batch(self) -> Batch:
        """This data set as a block of one."""
        return self._batch.take([self._position])

    def __len__(self) -> int:
        return self._batch.n

    def __contains__(self, name: str) -> bool:
        return name in self._batch.columns

    def __getitem__(self, name: str) -> Array:
        """A column, with a category's labels. A vector variable is `(n, p)`."""
        batch = self._batch
        if name not in batch.columns:
            raise KeyError(f'the data have no column "{name}"{suggest(name, batch.columns)}')
        return _locked(batch.schema.columns[name].decode(batch[name][..., self._position, :]).T)

    @property
    def columns(self) -> list[str]:
        return list(self._batch.columns)

    @property
    def roles(self) -> Mapping[str, Any]:
        """The column names of `treatment`, `outcome`, `covariates` and `cluster`."""
        return dict(self._batch.schema.roles)

    @property
    def treatment(self) -> Array:
        """The treatment: 0 and 1 if it is binary, however it is spelt."""
        return self._coded("treatment")

    @property
    def outcome(self) -> Array:
        return self._coded("outcome")

    @property
    def covariates(self) -> Array:
        """An `(n, p)` matrix, with an indicator for each category but a column's first."""
        batch = self._batch
        matrix = batch.shared("covariates", lambda: batch.matrix(batch.schema.covariates))
        return _locked(matrix[self._position].T.copy())

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self._batch.frame(self._position)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for this estimator on this replicate."""
        return (self._streams or Streams()).generator(self._position)

    def _coded(self, role: str) -> Array:
        batch = self._batch
        name = batch.schema.role(role)
        column, values = batch.schema.columns[name], batch[name][self._position]
        whole = column.kind in ("binary", "category") and not column.incomplete
        return _locked(values.astype(np.int64) if whole else values.copy())


def _locked(values: Array) -> Array:
    values.flags.writeable = False
    return values


def stack(datasets: Sequence[Dataset], streams: Streams) -> list[Batch]:
    """Gather data sets into as few blocks as their shapes and types allow."""
    groups: dict[object, list[int]] = {}
    for position, data in enumerate(datasets):
        layout = [(name, values.dtype, values.shape) for name, values in data._columns.items()]
        signature = (*layout, data._roles, *data._truth, None, *data._latent)
        groups.setdefault(signature, []).append(position)
    return [
        batch
        for positions in groups.values()
        for batch in _stack_alike([datasets[i] for i in positions], streams.take(positions))
    ]


def _stack_alike(datasets: Sequence[Dataset], streams: Streams) -> Iterator[Batch]:
    first = datasets[0]
    roles = _checked_roles(first)
    types: list[list[Column]] = []
    columns = {}
    for name in first._columns:
        values = np.array([data._columns[name] for data in datasets])
        column_types, columns[name] = _typed(name, values, name == roles.get("treatment"))
        types.append(column_types)
    latent = {name: np.array([data._latent[name] for data in datasets]) for name in first._latent}
    truths = {k: np.array([data._truth[k] for data in datasets], float) for k in first._truth}
    untyped = Schema({}, roles, frozenset(latent))
    whole = Batch(untyped, columns, streams, latent.__getitem__, truths=truths)
    groups: dict[tuple[Column, ...], list[int]] = {}
    for position, replicate_types in enumerate(zip(*types)):
        groups.setdefault(replicate_types, []).append(position)
    for group_types, positions in groups.items():
        schema = attrs.evolve(untyped, columns=dict(zip(columns, group_types)))
        yield attrs.evolve(whole.take(positions) if len(groups) > 1 else whole, schema=schema)


def _checked_roles(data: Dataset) -> dict[str, Any]:
    shapes = {name: values.shape for name, values in (data._columns | data._latent).items()}
    lengths = {shape[0] if len(shape) in (1, 2) else None for shape in shapes.values()}
    if len(lengths) != 1 or None in lengths:
        raise InputError(f"a Dataset needs columns of one length, but their shapes are {shapes}")
    *names, covariates = data._roles
    named = {k: name for k, name in zip(("treatment", "outcome", "cluster"), names) if name}
    if covariates is None:
        covariates = tuple(name for name in data._columns if name not in named.values())
    Schema(dict.fromkeys(data._columns, Column())).require([*named.values(), *covariates])
    return {**named, "covariates": covariates}


def _typed(name: str, values: Array, is_treatment: bool) -> tuple[list[Column], Array]:
    """Each replicate's own type, so that none depends on its neighbours, and the codes."""
    if values.dtype.kind not in "biuf":
        pairs = [categorize(row) for row in values]
    else:
        kind: Any = "real" if values.dtype.kind == "f" else "integer"
        values = values.astype(float)
        flat = values.reshape(len(values), -1)
        width = values.shape[2] if values.ndim == 3 else None
        gaps = np.isnan(flat)
        binary = ((flat == 0) | (flat == 1) | gaps).all(axis=1)
        traits = list(zip(binary.tolist(), gaps.any(axis=1).tolist()))
        made = {t: Column("binary" if t[0] else kind, (), width, t[1]) for t in set(traits)}
        if not is_treatment or binary.all():
            block = values if width is None else values.transpose(2, 0, 1)
            return [made[trait] for trait in traits], block
        pairs = [(made[trait], row) for trait, row in zip(traits, values)]
    if is_treatment:
        try:
            pairs = [as_indicator(name, *pair, "treated") for pair in pairs]
        except InputError:
            raise InputError(f'it is unclear who is treated; code "{name}" as 0 and 1') from None
    return [column for column, _ in pairs], np.array([codes for _, codes in pairs])
