"""Wrappers that change how an estimator sees its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from simstudy.data import Batch, Estimates, Schema, cached_on_batch
from simstudy.interfaces import Estimand, EstimatorWrapper, Request


@attrs.frozen
class FullData(EstimatorWrapper):
    """`data: full`: the estimator on the rows as they were before any value was deleted."""

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        return self.estimator.fit(batch.full or batch, request)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        return ["data: full", *self.estimator.describe(schema, estimands)]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding


@attrs.frozen
class IgnoreClusters(EstimatorWrapper):
    """`clusters: ignore`: the estimator on data in which no column has the role of a cluster."""

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        return self.estimator.fit(_independent_rows(batch), request)

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        return self.estimator.estimands(_without_clusters(schema), asked)

    def columns(self, schema: Schema) -> tuple[str, ...] | None:
        return self.estimator.columns(_without_clusters(schema))

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        return ["clusters: ignore", *self.estimator.describe(_without_clusters(schema), estimands)]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding


def _without_clusters(schema: Schema) -> Schema:
    roles = {role: name for role, name in schema.roles.items() if role != "cluster"}
    return attrs.evolve(schema, roles=roles)


@cached_on_batch
def _independent_rows(batch: Batch) -> Batch:
    return attrs.evolve(batch, schema=_without_clusters(batch.schema))
