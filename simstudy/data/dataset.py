"""One data set, as users' plugins make and see it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

from simstudy.data.arrays import AnyArray, FloatArray
from simstudy.data.batch import Batch, cached_on_batch
from simstudy.data.schema import (
    Column,
    Label,
    Schema,
    as_arms,
    as_indicator,
    categorize,
    has_unnamed_control,
    relabelled,
)
from simstudy.errors import InputError, suggest
from simstudy.streams import Streams

if TYPE_CHECKING:
    import pandas as pd


class Dataset:
    """Named columns of one length, with their roles. The arrays that it gives are read-only.

    Args:
        columns: Each of shape `(n,)`, or `(n, p)` for a vector variable. Text is a category.
        treatment: The treatment's column.
        outcome: The outcome's column.
        event: For a time to an event, the column that is 1 where the event was seen, and 0 where
            the outcome is the time of censoring.
        control: The treatment's value that the other arms are set against. It makes numbers arms.
        covariates: The covariates' columns. The default is all that have no other role.
        cluster: The column that names each row's cluster.
        truth: The true value of each estimand, by name.
        latent: What only `oracle` and scores may see, each `(n,)`: any of `y0`, `y1`, `mean0`,
            `mean1`, `propensity` and your own columns.
        counts: The columns that are not binary, though they may happen to hold only 0 and 1.
        labels: For a category that is given as positions from 0, its labels in order. The first is
            the reference, or the control.

    Attributes:
        level: The study's confidence level, such as 0.95.
        estimands: The names of the estimands that the estimator is asked for.
        position: Which replicate of `batch` this is.
    """

    level: float = 0.95
    estimands: tuple[str, ...] = ()
    position: int = 0
    _streams: Streams = Streams()

    def __init__(
        self,
        columns: Mapping[str, Any] | pd.DataFrame,
        *,
        treatment: str | None = None,
        outcome: str | None = None,
        event: str | None = None,
        control: Label | None = None,
        covariates: Sequence[str] | None = None,
        cluster: str | None = None,
        truth: Mapping[str, float] | None = None,
        latent: Mapping[str, Any] | None = None,
        counts: Sequence[str] = (),
        labels: Mapping[str, Sequence[Label]] | None = None,
    ) -> None:
        self._columns = {name: np.array(values) for name, values in columns.items()}
        self._latent = {name: np.array(values, float) for name, values in (latent or {}).items()}
        self._truth = dict(truth or {})
        self._counts = frozenset(counts)
        self._labels = {name: tuple(listed) for name, listed in (labels or {}).items()}
        self._control = control
        listed_covariates = None if covariates is None else tuple(covariates)
        self._roles = treatment, outcome, event, cluster, listed_covariates

    @classmethod
    def view(cls, batch: Batch, position: int, streams: Streams, level: float = 0.95) -> Dataset:
        """One replicate of a block, whose `rng` comes from that position of `streams`."""
        data = cls.__new__(cls)
        data.batch, data.position, data._streams, data.level = batch, position, streams, level
        return data

    @cached_property
    def batch(self) -> Batch:
        """The block that this data set belongs to, on which estimators share their work."""
        return stack([self], Streams())[0]

    def as_batch(self) -> Batch:
        """This data set as a block of one."""
        return self.batch.take([self.position])

    def __len__(self) -> int:
        return self.batch.n

    def __contains__(self, name: str) -> bool:
        return name in self.batch.columns

    def __getitem__(self, name: str) -> AnyArray:
        """A column, `(n,)`, with a category's labels. A vector variable is `(n, p)`."""
        batch = self.batch
        if name not in batch.columns:
            raise KeyError(f'the data have no column "{name}"{suggest(name, batch.columns)}')
        return _locked(batch.schema.columns[name].decode(batch[name][..., self.position, :]).T)

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return list(self.batch.columns)

    @property
    def roles(self) -> Mapping[str, Any]:
        """The column names of `treatment`, `outcome`, `event`, `covariates` and `cluster`."""
        return dict(self.batch.schema.roles)

    @property
    def treatment(self) -> AnyArray:
        """The treatment, `(n,)`. Arms are integers from 0, the control, however they are spelt."""
        return self._coded("treatment")

    @property
    def outcome(self) -> AnyArray:
        """The outcome, `(n,)`: the integers 0 and 1 if it is binary."""
        return self._coded("outcome")

    @property
    def event(self) -> AnyArray:
        """1 where the event was seen, and 0 where `outcome` is the time of censoring, `(n,)`."""
        return self._coded("event")

    @property
    def covariates(self) -> FloatArray:
        """An `(n, p)` matrix, with an indicator for each category but a column's first."""
        return _locked(_covariate_matrix(self.batch)[self.position].T.copy())

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every column, as a pandas frame."""
        return self.batch.frame(self.position)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for this estimator on this replicate."""
        return self._streams.generator(self.position)

    def _coded(self, role: str) -> AnyArray:
        name = self.batch.schema.role(role)
        column, values = self.batch.schema.columns[name], self.batch[name][self.position]
        is_code = column.kind in ("binary", "category") and not column.incomplete
        return _locked(values.astype(np.int64) if is_code else values.copy())


@cached_on_batch
def _covariate_matrix(batch: Batch) -> FloatArray:
    return batch.matrix(batch.schema.covariates)


def _locked(values: AnyArray) -> AnyArray:
    values.flags.writeable = False
    return values


def stack(
    datasets: Sequence[Dataset],
    streams: Streams,
    counts: Collection[str] = (),
    arms: Sequence[Label] = (),
) -> list[Batch]:
    """Gather data sets into as few blocks as their shapes and types allow.

    `counts` are further columns that are not binary, whatever two values they happen to hold.
    `arms` are those of the treatment, if it is known to have several, though a data set lack some.
    """
    alike: dict[object, list[int]] = {}
    for position, data in enumerate(datasets):
        layout = [(name, values.dtype, values.shape) for name, values in data._columns.items()]
        signature = (
            tuple(layout),
            data._roles,
            data._control,
            data._counts,
            tuple(data._labels.items()),
            tuple(data._truth),
            tuple(data._latent),
        )
        alike.setdefault(signature, []).append(position)
    return [
        batch
        for positions in alike.values()
        for batch in _stack_alike(
            [datasets[i] for i in positions], streams.take(positions), counts, arms
        )
    ]


def _stack_alike(
    datasets: Sequence[Dataset], streams: Streams, counts: Collection[str], arms: Sequence[Label]
) -> Iterator[Batch]:
    """A block for each set of column types among data sets of one shape."""
    first = datasets[0]
    roles = _checked_roles(first)
    types: list[list[Column]] = []
    columns = {}
    for name in first._columns:
        values = np.array([data._columns[name] for data in datasets])
        may_be_binary = name not in counts and name not in first._counts
        if name in first._labels:
            columns[name] = values.astype(float)
            column_types = _categories(name, first._labels[name], columns[name])
        else:
            column_types, columns[name] = _typed(values, may_be_binary)
        if name == roles.get("treatment"):
            if arms or first._control is not None:
                column_types, columns[name] = _as_arms(
                    column_types, columns[name], first._control, arms
                )
            elif may_be_binary and name not in first._labels:
                column_types, columns[name] = _as_treatment(name, column_types, columns[name])
        types.append(column_types)
    if "event" in roles:
        _check_times(roles, dict(zip(columns, types)), columns)
    latent = {name: np.array([data._latent[name] for data in datasets]) for name in first._latent}
    truths = {k: np.array([data._truth[k] for data in datasets], float) for k in first._truth}
    untyped = Schema({}, roles, frozenset(latent))
    whole = Batch(untyped, columns, streams, latent.__getitem__, truths=truths)
    by_types: dict[tuple[Column, ...], list[int]] = {}
    for position, replicate_types in enumerate(zip(*types)):
        by_types.setdefault(replicate_types, []).append(position)
    for shared_types, positions in by_types.items():
        part = whole.take(positions) if len(by_types) > 1 else whole
        schema = attrs.evolve(untyped, columns=dict(zip(columns, shared_types)))
        yield attrs.evolve(part, schema=schema)


def _checked_roles(data: Dataset) -> dict[str, Any]:
    shapes = {name: values.shape for name, values in (data._columns | data._latent).items()}
    lengths = {shape[0] if len(shape) in (1, 2) else None for shape in shapes.values()}
    if len(lengths) != 1 or None in lengths:
        raise InputError(f"a Dataset needs columns of one length, but their shapes are {shapes}")
    *names, covariates = data._roles
    named = {
        k: name for k, name in zip(("treatment", "outcome", "event", "cluster"), names) if name
    }
    if "event" in named and "outcome" not in named:
        raise InputError("a Dataset with an event needs an outcome, which is the time to it")
    if data._control is not None and "treatment" not in named:
        raise InputError("a Dataset with a control needs a treatment")
    if covariates is None:
        covariates = tuple(name for name in data._columns if name not in named.values())
    Schema(dict.fromkeys(data._columns, Column())).require(
        [*named.values(), *covariates, *data._counts, *data._labels]
    )
    return {**named, "covariates": covariates}


def _categories(name: str, labels: tuple[Label, ...], codes: FloatArray) -> list[Column]:
    """Each replicate's type for a category with these labels. `codes` are `(replicates, n)`."""
    is_missing = np.isnan(codes)
    if not (is_missing | np.isin(codes, range(len(labels)))).all():
        raise InputError(f'"{name}" has labels, so its values must be 0 to {len(labels) - 1}')
    return [Column("category", labels, incomplete=bool(row.any())) for row in is_missing]


def _typed(values: AnyArray, may_be_binary: bool) -> tuple[list[Column], FloatArray]:
    """Each replicate's own type, so that none depends on its neighbours, and the block's column.

    `values` are `(replicates, n)` or `(replicates, n, width)`.
    """
    if values.dtype.kind not in "biuf":
        pairs = [categorize(row) for row in values]
        return [column for column, _ in pairs], np.array([codes for _, codes in pairs])
    kind: Literal["real", "integer"] = "real" if values.dtype.kind == "f" else "integer"
    numbers = values.astype(float)
    width = numbers.shape[2] if numbers.ndim == 3 else None
    flat = numbers.reshape(len(numbers), -1)
    is_missing = np.isnan(flat)
    is_binary = ((flat == 0) | (flat == 1) | is_missing).all(axis=1) & may_be_binary
    traits = list(zip(is_binary.tolist(), is_missing.any(axis=1).tolist()))
    type_of = {
        (binary, incomplete): Column("binary" if binary else kind, (), width, incomplete)
        for binary, incomplete in set(traits)
    }
    return [type_of[x] for x in traits], numbers if width is None else numbers.transpose(2, 0, 1)


def _as_treatment(
    name: str, types: list[Column], values: FloatArray
) -> tuple[list[Column], FloatArray]:
    """A treatment with two values, coded as 0 and 1 in each replicate."""
    if all(column.kind == "binary" for column in types):
        return types, values
    if any(map(has_unnamed_control, set(types))):
        raise InputError(f'"{name}" has several arms; say which is the "control"')
    try:
        pairs = [as_indicator(name, *pair, "treated") for pair in zip(types, values)]
    except InputError:
        raise InputError(f'it is unclear who is treated; code "{name}" as 0 and 1') from None
    return [column for column, _ in pairs], np.array([codes for _, codes in pairs])


def _as_arms(
    types: list[Column], values: FloatArray, control: Label | None, arms: Sequence[Label]
) -> tuple[list[Column], FloatArray]:
    """A treatment whose control comes first in each replicate, as it does in `arms`."""
    pairs = []
    for column, row in zip(types, values):
        column, codes = (column, row) if column.labels else categorize(row)
        if arms:
            unknown = [label for label in column.labels if label not in arms]
            pairs.append(relabelled(column, codes, [*arms, *unknown]))
        else:
            pairs.append(as_arms(column, codes, control))
    return [column for column, _ in pairs], np.array([codes for _, codes in pairs])


def _check_times(
    roles: Mapping[str, str], types: Mapping[str, list[Column]], columns: Mapping[str, FloatArray]
) -> None:
    time, event = roles["outcome"], roles["event"]
    if any(column.kind != "binary" for column in types[event]):
        raise InputError(f'code the event "{event}" as 1 where it was seen, and 0 if censored')
    if any(column.labels for column in types[time]) or (columns[time] < 0).any():
        raise InputError(f'the time "{time}" must be numbers that are not negative')
