"""Wrappers for missing values: use the complete rows, or fail the replicates that have others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.data import Batch, BoolArray, Estimates, FitStatus, IntArray, Schema, cached_on_batch
from simstudy.data.columns import ANY_ESTIMAND
from simstudy.data.gather import gather
from simstudy.data.padding import BlockPart, kept_rows, unpadded
from simstudy.interfaces import Estimand, Estimator, EstimatorWrapper, Request


@attrs.frozen
class CompleteCases(EstimatorWrapper):
    """`missing: drop`: the estimator on the rows that have every column that it needs."""

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        incomplete = _incomplete_columns(batch.schema)
        if incomplete and (needed := self.estimator.columns(batch.schema)) is not None:
            incomplete = tuple(name for name in incomplete if name in needed)
        if not incomplete:
            return self.estimator.fit(batch, request)
        split = _split(batch, incomplete, drops_rows=True)
        return _fit_parts(self.estimator, split, request, "no row is complete")

    def columns(self, schema: Schema) -> None:
        return None

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        return ["missing: drop", *self.estimator.describe(schema, estimands)]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding


@attrs.frozen
class RefuseIncomplete(EstimatorWrapper):
    """The default: a replicate fails if it lacks a value in a column that the estimator needs."""

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        incomplete = _incomplete_columns(batch.schema)
        if incomplete:
            needed = self.estimator.columns(batch.schema) or ()
            incomplete = tuple(name for name in incomplete if name in needed)
        if not incomplete:
            return self.estimator.fit(batch, request)
        cause = (
            f"{', '.join(incomplete)} has missing values; "
            'add "missing: drop" to the estimator to use complete rows'
        )
        return _fit_parts(
            self.estimator, _split(batch, incomplete, drops_rows=False), request, cause
        )

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding


def _incomplete_columns(schema: Schema) -> tuple[str, ...]:
    return tuple(name for name, column in schema.columns.items() if column.incomplete)


class _Split(NamedTuple):
    """The rows that are kept, `(replicates, n)`, and the replicates that keep any.

    Those come as one padded block, with their positions in the whole.
    """

    is_kept: BoolArray
    kept: BlockPart | None

    def parts(self, padded: bool) -> list[BlockPart]:
        """That block, or unless `padded` one for each length."""
        if self.kept is None:
            return []
        positions, batch = self.kept
        if padded or batch.lengths is None:
            return [self.kept]
        return [(positions[inner], part) for inner, part in unpadded(batch)]


@cached_on_batch
def _split(batch: Batch, names: tuple[str, ...], *, drops_rows: bool) -> _Split:
    is_kept = ~batch.missing(names)
    if not drops_rows:
        is_kept &= is_kept.all(axis=1, keepdims=True)
    if batch.present is not None:
        is_kept &= batch.present > 0
    positions = np.flatnonzero(is_kept.any(axis=1))
    if not len(positions):
        return _Split(is_kept, None)
    if len(positions) < len(batch):
        batch = batch.take(positions)
    complete = {name: attrs.evolve(batch.schema.columns[name], incomplete=False) for name in names}
    schema = attrs.evolve(batch.schema, columns={**batch.schema.columns, **complete})
    kept = kept_rows(batch, is_kept[positions, : batch.n])
    return _Split(is_kept, (positions, attrs.evolve(kept, schema=schema)))


def _fit_parts(
    estimator: Estimator, split: _Split, request: Request, cause: str
) -> Mapping[str, Estimates]:
    """The estimates for the whole block. A replicate with no row left fails with `cause`."""
    fits: list[tuple[IntArray, Mapping[str, Estimates]]] = []
    for positions, part in split.parts(estimator.takes_padding):
        own_request = attrs.evolve(request, streams=request.streams.take(positions))
        fits.append((positions, estimator.fit(part, own_request)))
    empty = np.flatnonzero(~split.is_kept.any(axis=1))
    if len(empty):
        status = FitStatus(dict.fromkeys(range(len(empty)), cause))
        fits.append((empty, {ANY_ESTIMAND: Estimates(np.full(len(empty), np.nan), status=status)}))
    return {
        name: attrs.evolve(estimates, rows_used=split.is_kept)
        for name, estimates in gather(fits, len(split.is_kept)).items()
    }
