"""A block of data sets of one length."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from simstudy.data.schema import Array, Schema
from simstudy.streams import Streams

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


@attrs.define
class Ledger:
    """Work that estimators share, and what each piece cost, so that each user is charged."""

    values: dict[Hashable, tuple[Any, dict[Hashable, float]]] = attrs.field(factory=dict)
    used: dict[Hashable, float] = attrs.field(factory=dict)
    spent: float = 0.0

    def fetch(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self.values:
            outer, self.used = self.used, {}
            start, before = time.perf_counter(), self.spent
            try:
                result = compute()
                self.used[key] = time.perf_counter() - start - (self.spent - before)
                self.spent += self.used[key]
                self.values[key] = result, self.used
            finally:
                self.used = outer
        value: T
        value, costs = self.values[key]
        self.used.update(costs)
        return value

    def timed(self, work: Callable[[], T]) -> tuple[T, float]:
        """Run `work`, and give the seconds that it would have taken with nothing shared."""
        self.used = {}
        start, before = time.perf_counter(), self.spent
        result = work()
        own = time.perf_counter() - start - (self.spent - before)
        return result, own + sum(self.used.values())


@attrs.frozen(eq=False)
class Batch:
    """Read-only float columns of shape `(replicates, n)`, or `(width, replicates, n)`.

    `latent` computes what `schema.latent` names. `origins` are source-row ids, equal for
    copies of one row. `full` is the block before values were deleted. `weights` count each
    row's copies in a block of resamples, whose columns then hold one replicate for all.
    `truths` are per-replicate values, of shape `(replicates,)`.
    """

    schema: Schema
    columns: Mapping[str, Array]
    streams: Streams = attrs.field(factory=Streams)
    latent: Callable[[str], Array] | None = None
    origins: Array | None = None
    full: Batch | None = None
    weights: Array | None = None
    truths: Mapping[str, Array] = attrs.field(factory=dict)
    ledger: Ledger = attrs.field(factory=Ledger, init=False)

    def __attrs_post_init__(self) -> None:
        for values in self.columns.values():
            values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.streams)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def shape(self) -> tuple[int, int]:
        """That of a column."""
        *_, replicates, n = next(iter(self.columns.values())).shape
        return replicates, n

    @property
    def n(self) -> int:
        return self.shape[1]

    def role(self, role: str) -> Array:
        return self.columns[self.schema.role(role)]

    def reveal(self, name: str) -> Array:
        """A potential outcome, true propensity or hidden variable."""
        if self.latent is None or name not in self.schema.latent:
            raise KeyError(f'the generator does not know "{name}"')
        return self.latent(name)

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for every estimator that asks for it by `key`."""
        return self.ledger.fetch(key, compute)

    def terms(self, name: str) -> Array:
        """One column as numbers, `(p, replicates, n)`: a category gives its indicators."""
        column, values = self.schema.columns[name], self.columns[name]
        if column.kind != "category" or column.is_binary:
            return values if values.ndim == 3 else values[None]
        indicators = values == np.arange(1, len(column.labels))[:, None, None]
        return np.where(np.isnan(values), np.nan, indicators)

    def matrix(self, names: Iterable[str]) -> Array:
        """Columns as a new design matrix, `(replicates, p, n)`, with no intercept."""
        pieces = [np.empty((0, *self.shape)), *map(self.terms, names)]
        return np.concatenate([piece.transpose(1, 0, 2) for piece in pieces], axis=1)

    def missing(self, names: Iterable[str]) -> Array:
        """Which rows lack a value in any of the columns, `(replicates, n)`."""
        lacking = np.zeros((len(self), self.n), dtype=bool)
        for name in names:
            if self.schema.columns[name].incomplete:
                gaps = np.isnan(self.columns[name])
                lacking |= gaps.any(axis=0) if gaps.ndim == 3 else gaps
        return lacking

    def setting(self, values: Mapping[str, float]) -> Batch:
        """The same rows with some columns set to constants."""
        changed = {name: np.full(self[name].shape, float(x)) for name, x in values.items()}
        return attrs.evolve(self, columns={**self.columns, **changed}) if values else self

    def take(self, positions: Sequence[int] | Array) -> Batch:
        """Some of the replicates."""
        streams = self.streams.take(positions)
        if self.weights is not None:
            return attrs.evolve(self, streams=streams, weights=self.weights[positions])
        part = self._mapped(lambda values: values.take(positions, axis=-2), streams)
        return attrs.evolve(part, truths={k: v[positions] for k, v in self.truths.items()})

    def rows(self, index: Array, streams: Streams | None = None) -> Batch:
        """The rows `index[r]` of replicate `r`. One table serves any number of replicates."""
        flat = index + np.arange(len(self))[:, None] * self.n if len(self) > 1 else index
        return self._mapped(
            lambda values: values.reshape(*values.shape[:-2], -1).take(flat, axis=-1),
            streams or self.streams,
        )

    def _mapped(self, pick: Callable[[Array], Array], streams: Streams) -> Batch:
        return Batch(
            self.schema,
            {name: pick(values) for name, values in self.columns.items()},
            streams,
            latent=self.latent and (lambda name: pick(self.reveal(name))),
            origins=None if self.origins is None else pick(self.origins),
            full=None if self.full is None else self.full._mapped(pick, streams),
            truths=self.truths,
        )

    def decoded(self, position: int = 0) -> Iterator[tuple[str, Array]]:
        """One replicate's columns as users know them, with each vector spread out."""
        for name, column in self.schema.columns.items():
            values = column.decode(self.columns[name][..., position, :])
            if column.width is None:
                yield name, values
            else:
                yield from zip(self.schema.terms([name]), values)

    def frame(self, position: int = 0) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(dict(self.decoded(position)), copy=False)
