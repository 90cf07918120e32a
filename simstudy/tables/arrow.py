"""NumPy to Arrow and back, by buffer: Arrow's own conversions import pandas, which is slow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.data import Array


def from_numbers(values: Array, nullable: bool = False) -> Any:
    """With `nullable`, NaN becomes null, which takes no room."""
    if values.dtype == bool:
        return from_numbers(values.view(np.int8)).cast(pa.bool_())
    valid = None
    if nullable and values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(labels: Sequence[str]) -> Any:
    encoded = [label.encode(errors="replace") for label in labels]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(labels), buffers)


def from_codes(codes: Array, labels: Sequence[str]) -> Any:
    return pa.DictionaryArray.from_arrays(from_numbers(codes.astype(np.int32)), from_texts(labels))


def from_runs(values: Sequence[Any], lengths: Any = 1) -> Any:
    """Each of a list of texts or numbers, repeated."""
    if not values:
        return from_texts([])
    if not isinstance(values[0], str):
        numbers = np.array(values, dtype=float if None in values else None)
        return from_numbers(np.repeat(numbers, lengths), nullable=True)
    labels = {label: code for code, label in enumerate(dict.fromkeys(values))}
    return from_codes(np.repeat([labels[value] for value in values], lengths), list(labels))


def to_numbers(array: Any) -> Array:
    """An array without nulls."""
    return np.from_dlpack(array)
