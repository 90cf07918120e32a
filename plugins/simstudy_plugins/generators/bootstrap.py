"""The `bootstrap` generator."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.expressions import Expression, batch_scope
from simstudy.interfaces import (
    Batch,
    Generator,
    Genuine,
    InputError,
    LawTruth,
    PrepareContext,
    Sampler,
    Schema,
    Streams,
    Truth,
    resample_clusters,
)
from simstudy_plugins.generators.genuine import TableOptions
from simstudy_plugins.numerics.integration import Averager


@attrs.frozen(kw_only=True, slots=False)
class Bootstrap(TableOptions, Generator):
    """The rows of a table, or its clusters, drawn with replacement."""

    cluster: str | None = None

    def prepare(self, context: PrepareContext) -> Sampler:
        return _Resampler(*self.genuine(context, self.cluster))


class _Resampler(Sampler):
    def __init__(self, genuine: Genuine, notes: list[str]) -> None:
        self.genuine, self.notes, train = genuine, notes, genuine.train
        self.cluster = train.schema.roles.get("cluster")
        self.size = len(np.unique(train[self.cluster])) if self.cluster else train.n
        self.table = (
            train if self.cluster else attrs.evolve(train, origins=np.arange(train.n)[None])
        )

    @property
    def schema(self) -> Schema:
        return self.table.schema

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        named = streams.child(purpose)
        if self.cluster:
            return [
                attrs.evolve(
                    resample_clusters(self.table, n, named.take([i])), streams=streams.take([i])
                )
                for i in range(len(streams))
            ]
        index = np.array([rng.random(n) for rng in named.generators()]) * self.table.n
        return [self.table.rows(index.astype(np.intp), streams)]

    def declare(self, expression: Expression) -> Truth:
        expression.reads(self.schema.columns)
        value = expression.evaluate(attrs.evolve(batch_scope(self.table), average=Averager()))
        if value.size != 1 or not np.isfinite(value):
            raise InputError("an estimand is one number, such as the mean() of a complete column")
        return LawTruth.exactly(float(value.item()))

    def describe(self) -> list[str]:
        return self.notes
