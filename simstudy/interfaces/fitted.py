"""A fitted generator on disk: a folder with `generator.json` and `arrays.safetensors`."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from simstudy.data import AnyArray
from simstudy.errors import InputError
from simstudy.tables.atomic import write_whole

#: Version 2 only adds facts and arrays, which a reader of version 1 would pass over in silence.
FORMAT_VERSION = 2
FACTS, ARRAYS = "generator.json", "arrays.safetensors"


@attrs.frozen
class Fitted:
    """What a generator's fit leaves on disk: named arrays, and `facts` that JSON can hold."""

    arrays: dict[str, AnyArray]
    facts: dict[str, Any]


def write_fitted(folder: Path, fitted: Fitted) -> None:
    """Write a fit to a folder, with a checksum and no pickle."""
    import safetensors.numpy

    content = safetensors.numpy.save({k: np.array(v, order="C") for k, v in fitted.arrays.items()})
    header = {"format_version": FORMAT_VERSION, "sha256": hashlib.sha256(content).hexdigest()}
    write_whole(folder / ARRAYS, content)
    write_whole(folder / FACTS, json.dumps(header | {"facts": fitted.facts}, indent=1))


def read_fitted(folder: Path) -> Fitted:
    """The fit in a folder. Raises `InputError` if there is none, or it is damaged."""
    import safetensors.numpy

    try:
        header = json.loads((folder / FACTS).read_bytes())
        content = (folder / ARRAYS).read_bytes()
        version, checksum, facts = header["format_version"], header["sha256"], header["facts"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} holds no fitted generator: {error}") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{folder} was written by a newer simstudy; upgrade to read it")
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{folder / ARRAYS} is damaged")
    return Fitted(safetensors.numpy.load(content), facts)
