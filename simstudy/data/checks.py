"""Checks that a sampler which someone else wrote draws what its schema declares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

import numpy as np

from simstudy.data.arrays import AnyArray
from simstudy.data.batch import Batch
from simstudy.data.schema import Column, ColumnKind, Schema
from simstudy.errors import InputError, suggest

_ROLES = ("treatment", "outcome", "event", "cluster", "covariates")
_KINDS = get_args(ColumnKind)


def check_schema(schema: Schema) -> None:
    """Raise `InputError` unless each column has a type, and each role is known and has a column."""
    if not isinstance(schema, Schema):
        raise InputError('its "schema" must be a property that gives a Schema')
    for name, column in schema.columns.items():
        if not isinstance(column, Column) or column.kind not in _KINDS:
            raise InputError(f'"{name}" must be a Column(kind), of {", ".join(_KINDS)}')
        if column.kind == "category" and not column.labels:
            raise InputError(f'"{name}" needs its labels, as in Column("category", ("a", "b"))')
    for role, name in schema.roles.items():
        if role not in _ROLES:
            raise InputError(f'no role is called "{role}"{suggest(role, _ROLES)}')
        if role != "covariates" and name is not None:
            schema.require([name])
    schema.require(schema.covariates)


def listed_blocks(blocks: object) -> Sequence[Batch]:
    """What `draw` gave. Raises `InputError` unless it is a list of blocks."""
    if not isinstance(blocks, Sequence) or not all(isinstance(x, Batch) for x in blocks):
        raise InputError('"draw" must return a list of blocks: [Batch(schema, columns, streams)]')
    return blocks


def check_blocks(blocks: object) -> None:
    """Raise `InputError` unless what `draw` gave is a list of blocks that follow their schema."""
    for batch in listed_blocks(blocks):
        for name, column in batch.schema.columns.items():
            _check_shape(name, column, batch)
            _check_values(name, column, batch[name])
        if batch.schema.latent and not callable(batch.latent):
            raise InputError(
                "its schema names latent values, so each Batch needs a function from a name to "
                "its array, as in latent=lambda name: arrays[name]"
            )


def _check_shape(name: str, column: Column, batch: Batch) -> None:
    if name not in batch.columns:
        raise InputError(f'its schema has the column "{name}", but its Batch does not')
    axes = "(replicates, n)"
    shape: tuple[int, ...] = (len(batch), *next(iter(batch.columns.values())).shape[-1:])
    if column.width is not None:
        axes, shape = "(width, replicates, n)", (column.width, *shape)
    if batch[name].shape != shape:
        raise InputError(
            f'"{name}" has the shape {batch[name].shape}; it must be {axes}, '
            f"with one replicate for each of the Batch's {len(batch)} stream(s)"
        )


def _check_values(name: str, column: Column, values: AnyArray) -> None:
    if not np.can_cast(values.dtype, float, "same_kind"):
        raise InputError(
            f'"{name}" must hold floats; a category holds its position among the labels, from 0'
        )
    if column.kind not in ("binary", "category"):
        return
    count = 2 if column.kind == "binary" else len(column.labels)
    is_code = (values >= 0) & (values < count) & (values == np.rint(values))
    wrong = values[~is_code & ~np.isnan(values)]
    if wrong.size:
        raise InputError(
            f'"{name}" holds {wrong[0]:g}, but a {column.kind} column holds the whole numbers '
            f"from 0 to {count - 1}"
        )
