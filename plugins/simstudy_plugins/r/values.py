"""R's values as bytes, in the format of `serialize(xdr = FALSE, version = 2)`.

Numbers cross as their eight bytes, and text is never parsed as code. Only vectors and lists
cross, which is why this is short and quick; "R Internals" describes the whole format.
"""

from __future__ import annotations

import numbers
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.interfaces import AnyArray, InputError

# R's codes for its types, and the flags that go with them.
_SYMBOL, _PAIR, _CHARACTERS, _LOGICAL, _INTEGER, _DOUBLE, _TEXT, _LIST = 1, 2, 9, 10, 13, 14, 16, 19
_RAW, _NULL = 24, 254
_IS_OBJECT, _HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
_HEADER = b"B\n" + struct.pack("=3i", 2, 0x040000, 0x020300)
_INTEGER_FORMAT = struct.Struct("=i")
_TWO_INTEGERS = struct.Struct("=2i")
_END_OF_PAIRS = _INTEGER_FORMAT.pack(_NULL)
_NA_LENGTH = -1


class Encoded(NamedTuple):
    """An R value: its type and flags, and the bytes that follow them."""

    flags: int
    body: bytes

    @property
    def content(self) -> bytes:
        """Its bytes, as a part of a larger value."""
        return _INTEGER_FORMAT.pack(self.flags) + self.body

    @property
    def message(self) -> bytes:
        """Its bytes, as R's `unserialize` takes them."""
        return _HEADER + self.content


def vector(values: AnyArray) -> Encoded:
    """Booleans as logicals, 32-bit integers as integers, and other numbers as doubles."""
    if values.dtype == bool:
        kind, stored = _LOGICAL, values.astype(np.int32)
    elif values.dtype == np.int32:
        kind, stored = _INTEGER, values
    else:
        kind, stored = _DOUBLE, values.astype(float, copy=False)
    return Encoded(kind, _INTEGER_FORMAT.pack(values.size) + stored.tobytes(order="F"))


def texts(values: Sequence[str]) -> Encoded:
    """A character vector."""
    return Encoded(_TEXT, _INTEGER_FORMAT.pack(len(values)) + b"".join(map(_characters, values)))


def raw(content: bytes) -> Encoded:
    """A raw vector."""
    return Encoded(_RAW, _INTEGER_FORMAT.pack(len(content)) + content)


def list_of(items: Sequence[Encoded]) -> Encoded:
    """A list without names."""
    return Encoded(_LIST, _INTEGER_FORMAT.pack(len(items)) + b"".join([x.content for x in items]))


def with_attributes(value: Encoded, attributes: Mapping[str, Encoded]) -> Encoded:
    """The value with attributes, such as `names` or `dim`."""
    pairs = [
        _TWO_INTEGERS.pack(_PAIR | _HAS_TAG, _SYMBOL) + _characters(name) + attribute.content
        for name, attribute in attributes.items()
    ]
    flags = value.flags | _HAS_ATTRIBUTES | (_IS_OBJECT if "class" in attributes else 0)
    return Encoded(flags, b"".join([value.body, *pairs, _END_OF_PAIRS]))


def encode(value: object) -> Encoded:
    """A study's value as R would write it.

    A list of one type is a vector, any other a list, and a mapping a named list. Numbers are
    doubles, as they are in R's own source.
    """
    match value:
        case None:
            return Encoded(_NULL, b"")
        case str() | os.PathLike():
            return texts([os.fspath(value)])
        case bool() | np.bool_():
            return vector(np.array([value]))
        case numbers.Real():
            return vector(np.array([value], dtype=float))
        case np.ndarray(ndim=2) if value.dtype.kind in "biuf":
            return with_attributes(vector(value), {"dim": vector(np.array(value.shape, np.int32))})
        case Mapping():
            items = list_of([encode(item) for item in value.values()])
            return with_attributes(items, {"names": texts([str(name) for name in value])})
        case list() | tuple() | range() | np.ndarray():
            return _encode_items(list(value))
    raise InputError(f"a {type(value).__name__} cannot be given to R; use numbers, text or lists")


def _encode_items(items: list[Any]) -> Encoded:
    if items and all(isinstance(item, str) for item in items):
        return texts(items)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return vector(np.array(items))
    if items and all(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in items):
        return vector(np.array(items, dtype=float))
    return list_of([encode(item) for item in items])


def _characters(text: str) -> bytes:
    content = text.encode(errors="replace")
    return _TWO_INTEGERS.pack(_CHARACTERS | _IS_UTF8, len(content)) + content


def decode(message: bytes) -> Any:
    """R's reply, which holds only NULL, doubles, UTF-8 text and lists, all without attributes.

    They become None, arrays, and lists. Text that is NA becomes None.
    """
    return _decode_at(message, len(_HEADER))[0]


def _decode_at(message: bytes, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and where the next begins."""
    kind = _INTEGER_FORMAT.unpack_from(message, start)[0] & 0xFF
    if kind == _NULL:
        return None, start + _INTEGER_FORMAT.size
    _, length = _TWO_INTEGERS.unpack_from(message, start)
    start += _TWO_INTEGERS.size
    if kind == _DOUBLE:
        values = np.frombuffer(message, float, length, start)
        return values, start + values.nbytes
    if kind == _CHARACTERS:
        if length == _NA_LENGTH:
            return None, start
        return message[start : start + length].decode(errors="replace"), start + length
    items = []
    for _ in range(length):
        item, start = _decode_at(message, start)
        items.append(item)
    return items, start
