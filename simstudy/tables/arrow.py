"""Arrow arrays that are made from their buffers, and read through DLPack.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` all import pandas, which nothing else in
a run needs, and which would add a good part to the time of a small study.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.data import AnyArray, IntArray


def from_numbers(values: AnyArray, nullable: bool = False) -> pa.Array:
    """From numbers or booleans of shape (rows,). With `nullable`, NaN becomes null."""
    if values.dtype == bool:  # Arrow packs booleans eight to a byte.
        return from_numbers(values.view(np.int8)).cast(pa.bool_())
    validity = None
    if nullable and values.dtype.kind == "f":
        missing = np.isnan(values)
        if missing.any():
            validity = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str]) -> pa.Array:
    """An array of strings. A character that UTF-8 cannot hold becomes a question mark."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


def from_codes(codes: IntArray, labels: Sequence[str]) -> pa.Array:
    """A categorical array, whose row i is `labels[codes[i]]`."""
    return pa.DictionaryArray.from_arrays(from_numbers(codes.astype(np.int32)), from_texts(labels))


def from_values(values: Sequence[Any], repeats: int | Sequence[int] = 1) -> pa.Array:
    """From a list of texts, or of numbers and None, with each repeated as by `numpy.repeat`."""
    if not values:
        return from_texts([])
    if isinstance(values[0], str):
        code_of = {label: code for code, label in enumerate(dict.fromkeys(values))}
        codes = np.repeat([code_of[label] for label in values], repeats)
        return from_codes(codes, list(code_of))
    numbers = np.array(values, dtype=float if None in values else None)
    return from_numbers(np.repeat(numbers, repeats), nullable=True)


def to_numbers(array: pa.Array, null: float = np.nan) -> AnyArray:
    """A read-only array, of shape (rows,), of the numbers, with `null` for any that is missing."""
    if array.null_count:
        array = array.fill_null(from_numbers(np.array([null])).cast(array.type)[0])
    return np.from_dlpack(array)
