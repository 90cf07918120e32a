"""Data sets as R's data frames, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.interfaces import AnyArray, Batch, Column, Dataset, FloatArray, cached_on_batch
from simstudy_plugins.r.values import Encoded, encode, list_of, raw, texts, vector, with_attributes

#: R's NA is one NaN among many, and the lowest integer.
_NA_DOUBLE = np.array(0x7FF8_0000_0000_07A2).view(float)
_NA_INTEGER = np.iinfo(np.int32).min


@cached_on_batch
def of_block(batch: Batch, level: float) -> Encoded:
    """A list of the replicates' data frames, each as the bytes from which R makes a new copy.

    So a function that changes its data in place, as data.table's can, harms no other.
    """
    attributes = _frame_attributes(batch, level)
    frames = []
    for position in range(len(batch)):
        columns = [
            _column(column, batch[name][..., position, :])
            for name, column in batch.schema.columns.items()
        ]
        frames.append(raw(with_attributes(list_of(columns), attributes).message))
    return list_of(frames)


def _column(column: Column, values: FloatArray) -> Encoded:
    """A category as a factor, a vector variable as a matrix, and a gap as NA."""
    if column.kind == "category":
        codes = np.where(np.isnan(values), _NA_INTEGER, values + 1).astype(np.int32)
        levels = texts([str(label) for label in column.labels])
        return with_attributes(vector(codes), {"levels": levels, "class": texts(["factor"])})
    if column.incomplete:
        values = np.where(np.isnan(values), _NA_DOUBLE, values)
    return vector(values) if column.width is None else encode(values.T)


def _frame_attributes(batch: Batch, level: float) -> dict[str, Encoded]:
    roles = {role: list(x) if isinstance(x, tuple) else x for role, x in batch.schema.roles.items()}
    return {
        "names": texts(list(batch.schema.columns)),
        "class": texts(["data.frame"]),
        "row.names": vector(np.array([_NA_INTEGER, -batch.n], np.int32)),  # R's form for 1:n.
        "roles": encode({role: names for role, names in roles.items() if names}),
        "level": encode(level),
    }


def dataset(names: list[str], parts: list[Any], roles: Mapping[str, Any]) -> Dataset:
    """The data set of a frame from R. A factor keeps its levels, in their order."""
    if len(set(names)) < len(names):
        raise ValueError(f"the data frame has columns of one name: {', '.join(names)}")
    columns: dict[str, AnyArray] = {}
    labels: dict[str, list[str]] = {}
    for name, ((kind,), values, detail) in zip(names, parts):
        if kind == "text":
            columns[name] = np.array(values, dtype=object)
            continue
        numbers = np.where(np.isnan(values), np.nan, values)  # NumPy warns at R's NA.
        if kind == "factor":
            columns[name], labels[name] = numbers - 1, detail
        elif kind == "matrix":
            columns[name] = numbers.reshape(int(detail[0]), -1).T
        elif kind != "double" and not np.isnan(numbers).any():
            columns[name] = numbers.astype(int)
        else:
            columns[name] = numbers
    return Dataset(columns, labels=labels, **roles)
