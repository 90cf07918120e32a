"""A block of data sets, as arrays with a row for each replicate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import attrs
import numpy as np

from simstudy.data.arrays import AnyArray, BoolArray, FloatArray, IntArray
from simstudy.data.cache import FitCache, content_key
from simstudy.data.schema import Schema
from simstudy.streams import Streams

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
P = ParamSpec("P")


@attrs.frozen(eq=False)
class Batch:
    """The data sets of several replicates, all of n rows, as read-only arrays of floats.

    `batch["W"]` is a column, and `len(batch)` the number of replicates.

    Attributes:
        schema: The columns' types and roles.
        columns: Each of shape `(replicates, n)`, or `(width, replicates, n)` for a vector. A
            category is its position among the labels, and a missing value is NaN.
        streams: The replicates' random streams. A sampler passes on those that it was given.
        latent: A function from one of the names in `schema.latent` to its values,
            `(replicates, n)`, such as `lambda name: arrays[name]`.
        origins: Where rows were resampled, an id that the copies of a row share,
            `(replicates, n)`.
        full: The same block before any value was deleted.
        weights: In a block of resamples, each row's number of copies, `(resamples, n)`, which
            with clusters is scaled to mean 1. The columns then hold one data set for them all.
        truths: Truths that were drawn with the data, by estimand, each `(replicates,)`. One is
            used only if `Sampler.truths` lists a `ReplicateTruth` that reads it.
        lengths: In a padded block, each replicate's own number of rows, `(replicates,)`. Copies of
            its last row fill it up to n. Only an estimator that `takes_padding` gets such a block.
    """

    schema: Schema
    columns: Mapping[str, FloatArray]
    streams: Streams = attrs.field(factory=Streams)
    latent: Callable[[str], FloatArray] | None = None
    origins: IntArray | None = None
    full: Batch | None = None
    weights: FloatArray | None = None
    truths: Mapping[str, FloatArray] = attrs.field(factory=dict)
    lengths: IntArray | None = None
    _cache: FitCache = attrs.field(factory=FitCache, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for values in self.columns.values():
            values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.streams)

    def __getitem__(self, name: str) -> FloatArray:
        return self.columns[name]

    @property
    def shape(self) -> tuple[int, int]:
        """That of a column: `(replicates, n)`."""
        *_, replicates, n = next(iter(self.columns.values())).shape
        return replicates, n

    @property
    def n(self) -> int:
        """The number of rows in each data set, any padding included."""
        return self.shape[1]

    @property
    def sizes(self) -> IntArray:
        """The number of rows in each data set, without any padding, `(replicates,)`."""
        return np.full(self.shape[0], self.n) if self.lengths is None else self.lengths

    @functools.cached_property
    def present(self) -> FloatArray | None:
        """1 for a replicate's own rows and 0 for padding, `(replicates, n)`. None if unpadded."""
        if self.lengths is None:
            return None
        return (np.arange(self.n) < self.lengths[:, None]).astype(float)

    def without_padding(self, values: FloatArray) -> FloatArray:
        """The values, `(..., replicates, n)`, with 0 in the rows that are padding."""
        return values if self.present is None else values * self.present

    def padded_after(self, lengths: IntArray) -> Batch:
        """The same block, in which replicate r's rows after the first `lengths[r]` are padding."""
        full = None if self.full is None else self.full.padded_after(lengths)
        return attrs.evolve(self, full=full, lengths=None if lengths.min() == self.n else lengths)

    @property
    def treatment(self) -> FloatArray:
        """The treatment, `(replicates, n)`: 0 and 1 if it is binary, however it is spelt."""
        return self.role("treatment")

    @property
    def outcome(self) -> FloatArray:
        """The outcome, `(replicates, n)`."""
        return self.role("outcome")

    def role(self, role: str) -> FloatArray:
        """The column that plays a role, such as `"cluster"`, `(replicates, n)`."""
        return self.columns[self.schema.role(role)]

    def reveal(self, name: str) -> FloatArray:
        """What only an oracle may see, such as a hidden variable, `(replicates, n)`."""
        if self.latent is None or name not in self.schema.latent:
            raise KeyError(f'the generator does not know "{name}"')
        return self.latent(name)

    @property
    def shared_seconds(self) -> float:
        """The time that the work cached on this block has taken."""
        return self._cache.seconds

    def terms(self, name: str) -> FloatArray:
        """One column as numbers, `(p, replicates, n)`. A category's first label is left out."""
        column, values = self.schema.columns[name], self.columns[name]
        elements = values[None] if column.width is None else values
        if column.kind != "category" or column.is_binary:
            return elements
        elements = elements[:, None]
        indicators = elements == np.arange(1, len(column.labels))[:, None, None]
        return np.where(np.isnan(elements), np.nan, indicators).reshape(-1, *values.shape[-2:])

    def matrix(self, names: Iterable[str]) -> FloatArray:
        """Columns as a new design matrix, `(replicates, p, n)`, with no intercept."""
        pieces = [np.empty((0, *self.shape)), *map(self.terms, names)]
        return np.concatenate([piece.transpose(1, 0, 2) for piece in pieces], axis=1)

    def missing(self, names: Iterable[str]) -> BoolArray:
        """Which rows lack a value in any of these columns, `(replicates, n)`."""
        is_missing = np.zeros((len(self), self.n), dtype=bool)
        for name in names:
            if self.schema.columns[name].incomplete:
                is_missing |= np.isnan(self.columns[name]).reshape(-1, *self.shape).any(axis=0)
        return is_missing

    def setting(self, values: Mapping[str, float]) -> Batch:
        """The same rows with some columns set to constants, as in `{"A": 1}`."""
        if not values:
            return self
        changed = {name: np.full(self[name].shape, float(x)) for name, x in values.items()}
        return attrs.evolve(self, columns={**self.columns, **changed})

    def take(self, positions: Sequence[int] | IntArray) -> Batch:
        """The replicates at these positions in the block, padded only to the longest of them."""
        index, streams = np.asarray(positions), self.streams.take(positions)
        if self.weights is not None:
            return attrs.evolve(self, streams=streams, weights=self.weights[index])
        if self.lengths is None:
            part = self._mapped(lambda values: values.take(index, axis=-2), streams)
        else:
            lengths = self.lengths[index]
            rows = slice(lengths.max())
            part = self._mapped(lambda x: np.ascontiguousarray(x[..., index, rows]), streams)
            part = part.padded_after(lengths)
        return attrs.evolve(part, truths={name: x[index] for name, x in self.truths.items()})

    def rows(self, index: IntArray, streams: Streams | None = None) -> Batch:
        """The rows `index[r]` of each replicate r, where `index` is `(replicates, rows)`.

        A block of one table serves any number of replicates, given their `streams`.
        """
        if len(self) > 1:
            index = index + np.arange(len(self))[:, None] * self.n

        def pick(values: AnyArray) -> AnyArray:
            return values.reshape(*values.shape[:-2], -1).take(index, axis=-1)

        return self._mapped(pick, streams or self.streams)

    def _mapped(self, pick: Callable[[AnyArray], AnyArray], streams: Streams) -> Batch:
        """The block with `pick` applied to each array that has a value for every row."""
        return Batch(
            self.schema,
            {name: pick(values) for name, values in self.columns.items()},
            streams,
            latent=None if self.latent is None else lambda name: pick(self.reveal(name)),
            origins=None if self.origins is None else pick(self.origins),
            full=None if self.full is None else self.full._mapped(pick, streams),
            truths=self.truths,
        )

    def decoded(self, position: int = 0) -> Iterator[tuple[str, AnyArray]]:
        """One replicate's columns with their labels, each `(n,)`. A vector is spread out."""
        for name, column in self.schema.columns.items():
            values = column.decode(self.columns[name][..., position, :])
            if column.width is None:
                yield name, values
            else:
                yield from ((f"{name}[{index}]", element) for index, element in enumerate(values))

    def frame(self, position: int = 0) -> pd.DataFrame:
        """One replicate as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(dict(self.decoded(position)), copy=False)


def cached_on_batch(
    function: Callable[Concatenate[Batch, P], T],
) -> Callable[Concatenate[Batch, P], T]:
    """Compute `function(batch, ...)` once a block, for every estimator that asks.

    The key is the function itself and the content of its other arguments, so no two plugins can
    collide. Keep those arguments small, as options are, and leave the result unchanged. Each
    estimator that uses the result is charged its whole time.
    """

    @functools.wraps(function)
    def cached(batch: Batch, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        key = function, *map(content_key, arguments), *map(content_key, keywords.items())
        return batch._cache.fetch(key, lambda: function(batch, *arguments, **keywords))

    return cached
