"""The `bootstrap` generator: a real table stands for the population."""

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
from simstudy_plugins.numerics.averages import weighted_mean
from simstudy_plugins.numerics.noise import Noise


@attrs.frozen(kw_only=True, slots=False)
class Bootstrap(TableOptions, Generator):
    """The rows of a table, or its clusters, drawn with replacement.

    It knows no truth, unless the study declares one under `estimands`.

    Attributes:
        cluster: The column that names each row's cluster. Whole clusters are then drawn, and n
            counts them.
    """

    cluster: str | None = None

    def prepare(self, context: PrepareContext) -> Sampler:
        """Read the table."""
        genuine, notes = self.load_genuine(context, self.cluster)
        return _BootstrapSampler(genuine, notes)


class _BootstrapSampler(Sampler):
    def __init__(self, genuine: Genuine, notes: list[str]) -> None:
        self.genuine = genuine
        self.notes = notes
        train = genuine.train
        self.is_clustered = "cluster" in train.schema.roles
        if self.is_clustered:
            self.size = len(np.unique(train.role("cluster")))
            self.table = train
        else:
            self.size = train.n
            # With origins, cross-fitting can keep the copies of a row in one fold.
            self.table = attrs.evolve(train, origins=np.arange(train.n)[None])

    @property
    def schema(self) -> Schema:
        return self.table.schema

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        if self.is_clustered:
            # Clusters differ in size, so each replicate is a block of its own.
            replicates = [streams.take([position]) for position in range(len(streams))]
            return [self._draw_clusters(n, replicate, purpose) for replicate in replicates]
        noise = Noise(streams.child(purpose).generators(), n)
        return [self.table.rows(noise.rows(self.table.n), streams)]

    def draw_padded(self, n: int, streams: Streams) -> Sequence[Batch]:
        if self.is_clustered:
            return [self._draw_clusters(n, streams, "data")]
        return self.draw(n, streams)

    def _draw_clusters(self, n: int, streams: Streams, purpose: str) -> Batch:
        resamples = resample_clusters(self.table, n, streams.child(purpose))
        return attrs.evolve(resamples, streams=streams)

    def declare(self, expression: Expression) -> Truth:
        """The expression's value on the rows that are drawn from, which are the population."""
        expression.reads(self.schema.columns)
        value = expression.evaluate(attrs.evolve(batch_scope(self.table), average=weighted_mean))
        if value.size != 1 or not np.isfinite(value):
            raise InputError("an estimand is one number, such as the mean() of a complete column")
        return LawTruth.exactly(float(value.item()))

    def describe(self) -> list[str]:
        return self.notes
