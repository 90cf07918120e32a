"""What must stay out of the files that people share: absolute paths, and data given as options."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from enum import Enum

import numpy as np

#: A longer list of plain values is taken for data, and not for a setting.
_LONGEST_LIST = 50

_ROOT = r"(?:file://)?(?:/(?=[^\W\d]|\.\w)|[A-Za-z]:[\\/]+|\\\\+(?=\w))"
_WORD = r"""[^\s\\/"':;<>|]+"""
#: Quotes show where a path ends. Without them, a folder's name is taken to have up to four words.
_FOLDERS_OF_A_PATH = re.compile(
    rf"""(?<=["']){_ROOT}[^"\n:]*?[\\/](?=[^\\/"'\n]*["'](?!\w))"""
    rf"|(?<![\w/\\.~)\]}}]){_ROOT}(?:{_WORD}(?:[ ']{_WORD}){{0,3}}[\\/]+)+"
)


def without_paths(text: str) -> str:
    """The text with each absolute path cut down to its last name, as in `.../data.csv`."""
    return _FOLDERS_OF_A_PATH.sub(".../", text)


def is_data(value: object) -> bool:
    """Whether a value is an array or a data frame, of any library."""
    return bool(getattr(value, "shape", ())) and not isinstance(value, type)


def placeholder(value: object) -> str:
    """What stands for an array or another object, and holds none of its content."""
    shape = " x ".join(map(str, getattr(value, "shape", ()))) if is_data(value) else ""
    return f"<{type(value).__name__} of {shape}>" if shape else f"<{type(value).__name__}>"


def as_json(value: object) -> object:
    """A study's entry as values that JSON holds. Code becomes its name, and data a placeholder."""
    if isinstance(value, np.generic):
        return as_json(value.item())
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {_as_key(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_json(item) for item in value]
    if is_data(value):
        return placeholder(value)
    return getattr(value, "__name__", None) or placeholder(value)


def _as_key(key: object) -> object:
    plain = as_json(key)
    return str(plain) if isinstance(plain, list) else plain


def shareable(value: object) -> object:
    """`as_json`, without absolute paths, and without the long lists that may be columns of data."""
    return _withheld(as_json(value))


def level_text(value: object) -> str:
    """A factor's level as text, for tables and figures. It too may be data or a path."""
    plain = as_json(value)
    if holds_data(value) or _withheld(plain) != plain:
        return str(_withheld(plain))
    return without_paths(str(value))


def leaves(value: object) -> Iterator[object]:
    """The values in a nest of mappings and lists."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def holds_data(value: object) -> bool:
    """Whether an array or a data frame is anywhere in a study's entry."""
    return any(map(is_data, leaves(value)))


def _withheld(value: object) -> object:
    if isinstance(value, str):
        return without_paths(value)
    if isinstance(value, dict):
        return {_withheld(key): _withheld(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if (count := _plain_values(value)) > _LONGEST_LIST:
        return f"<list of {count} values>"
    return [_withheld(item) for item in value]


def _plain_values(value: object) -> int:
    """How many numbers and texts a nest of lists holds. A mapping is an entry, and not data."""
    if isinstance(value, list):
        return sum(map(_plain_values, value))
    return 0 if isinstance(value, dict) else 1
