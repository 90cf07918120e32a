"""The missing-indicator method: fill each incomplete covariate, and flag where it was filled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import Batch, Column, Estimates, FloatArray, Schema, cached_on_batch
from simstudy.errors import InputError
from simstudy.interfaces import Estimand, Estimator, EstimatorWrapper, Request


@attrs.frozen
class MissingIndicator(EstimatorWrapper):
    """`missing: indicator`: each incomplete covariate X is filled, and gains `X_missing`.

    A number is filled with its mean, and a binary column or category with its first value.

    Attributes:
        plugin: The estimator itself, without the wrappers of its other options.
    """

    plugin: Estimator

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        names = _filled(batch.schema, self.plugin)
        return self.estimator.fit(_with_indicators(batch, names) if names else batch, request)

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        return self.estimator.estimands(with_flags(schema, self.plugin), asked)

    def columns(self, schema: Schema) -> None:
        return None

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        names = _filled(schema, self.plugin)
        flagged = _flagged_schema(schema, names)
        facts = self.estimator.describe(flagged, estimands)
        needed = self.plugin.columns(flagged) or ()
        for name in names:
            if name in needed and _flag(name) not in needed:
                raise InputError(
                    f'it uses "{name}" without its flag, and would take the filled values for real '
                    f'ones; add {_flag(name)} to its terms, or use "missing: drop"',
                    "missing",
                )
        return [f"missing: indicator for {', '.join(names) or 'no covariate'}", *facts]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding


def with_flags(schema: Schema, estimator: Estimator) -> Schema:
    """The columns that an estimator sees under `missing: indicator`."""
    return _flagged_schema(schema, _filled(schema, estimator))


def _filled(schema: Schema, estimator: Estimator) -> tuple[str, ...]:
    """The incomplete covariates, but for any that the estimator takes as its response."""
    responses = estimator.responses(schema)
    incomplete = [name for name in schema.covariates if schema.columns[name].incomplete]
    return tuple(name for name in incomplete if name not in responses)


def _flag(name: str) -> str:
    return f"{name}_missing"


def _flagged_schema(schema: Schema, names: tuple[str, ...]) -> Schema:
    columns = dict(schema.columns)
    for name in names:
        if _flag(name) in columns:
            cause = (
                f'the flag of "{name}" would be "{_flag(name)}", which is taken; rename that column'
            )
            raise InputError(cause, "missing")
        column = columns[name]
        kind = "real" if column.kind == "integer" else column.kind
        columns[name] = attrs.evolve(column, kind=kind, incomplete=False)
        columns[_flag(name)] = Column("binary", width=column.width)
    roles = {**schema.roles, "covariates": (*schema.covariates, *map(_flag, names))}
    return attrs.evolve(schema, columns=columns, roles=roles)


@cached_on_batch
def _with_indicators(batch: Batch, names: tuple[str, ...]) -> Batch:
    schema, columns = _flagged_schema(batch.schema, names), dict(batch.columns)
    for name in names:
        is_missing = np.isnan(batch[name])
        filling = _observed_mean(batch, name) if schema.columns[name].kind == "real" else 0.0
        columns[name] = np.where(is_missing, filling, batch[name])
        columns[_flag(name)] = is_missing.astype(float)
    return attrs.evolve(batch, schema=schema, columns=columns)


def _observed_mean(batch: Batch, name: str) -> FloatArray:
    """That of a column, `(..., replicates, 1)`. It is 0 where nothing is observed."""
    is_observed = batch.without_padding(np.where(np.isnan(batch[name]), 0.0, 1.0))
    total = np.nansum(is_observed * batch[name], axis=-1, keepdims=True)
    mean: FloatArray = total / np.maximum(is_observed.sum(axis=-1, keepdims=True), 1)
    return mean
