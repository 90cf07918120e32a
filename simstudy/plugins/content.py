"""Content keys: two plugins share a key only if their options, data and code are the same."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import FunctionType

import attrs
import numpy as np

from simstudy.errors import InputError
from simstudy.interfaces import ForeignFunction
from simstudy.plugins.keys.built_in import BUILT_INS, CORE
from simstudy.plugins.keys.hashes import digest, file_digest, files_in
from simstudy.plugins.keys.libraries import LIBRARIES, source_digest, version
from simstudy.plugins.keys.reach import Reach, follow
from simstudy.tables import Table

__all__ = ["LIBRARIES", "Fingerprint", "Fingerprints", "digest", "environment", "version"]


@cache
def environment() -> str:
    """A hash of this installation: all of the core's source, and the libraries' versions."""
    return digest(source_digest(CORE), *map(version, LIBRARIES))


@attrs.define
class Fingerprint:
    """A value by its content.

    Attributes:
        key: A short hash that two values share only if they hold the same.
        code: The hashes of the functions and classes in it, each with all that it reaches.
        reach: What those reach.
        files: The files that its paths name, with their hashes.
        tables: The hashes of its tables.
        is_foreign: Whether it holds a function of another language.
    """

    key: str = ""
    code: set[str] = attrs.field(factory=set)
    reach: Reach = attrs.field(factory=Reach)
    files: dict[Path, str] = attrs.field(factory=dict)
    tables: set[str] = attrs.field(factory=set)
    is_foreign: bool = False


class Fingerprints:
    """Describes options and code by their content. It reads each file once, so it serves one run.

    Attributes:
        packages: The installed packages that offer plugins, whose code counts as a user's does.
        folder: The study's folder, on whose place no key depends.
    """

    def __init__(self, packages: set[str], folder: Path | None = None) -> None:
        self.packages = packages
        self.folder = folder
        self._files: dict[Path, dict[Path, str]] = {}
        #: By an object's identity. To hold the object keeps that from being reused.
        self._followed: dict[int, tuple[object, str, Reach]] = {}

    def of(self, value: object) -> Fingerprint:
        """The value's key, with the code and the files that it holds."""
        fingerprint = Fingerprint()
        fingerprint.key = digest(self._describe(value, fingerprint))
        return fingerprint

    def key(self, value: object) -> str:
        """A short hash that two values share only if they hold the same."""
        return self.of(value).key

    def describe(self, value: object) -> object:
        """The value as text, numbers and lists, with a hash for each array, file or piece of code.

        A factor level's description names its random streams, so to change how plain values are
        described is to change every study's data.
        """
        return self._describe(value, Fingerprint())

    def _describe(self, value: object, into: Fingerprint) -> object:
        if value is None or isinstance(value, str | bool | bytes):
            return value
        if isinstance(value, int | float):
            return int(value) if value % 1 == 0 else value  # 1.0 and 1 are the same level.
        if isinstance(value, list | tuple):
            return [self._describe(item, into) for item in value]
        if isinstance(value, Mapping):
            return [
                (self._describe_key(key, into), self._describe(item, into))
                for key, item in value.items()
            ]
        if isinstance(value, Table):
            into.tables.add(value.digest)
            return value.digest
        if isinstance(value, np.ndarray) and value.dtype != object:
            return digest(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        if isinstance(value, Path):
            return self._describe_path(value, into)
        kind = type(value)
        if attrs.has(kind):
            # A field that is neither given nor compared is worked out from the others.
            fields = [field for field in attrs.fields(kind) if field.init or field.eq]
            values = [kind, *(getattr(value, field.name) for field in fields)]
            description = self._describe(values, into)
            if isinstance(value, ForeignFunction):
                into.is_foreign = True
                into.code.add(digest(description))
            return description
        return self._describe_object(value, into)

    def _describe_key(self, key: object, into: Fingerprint) -> object:
        """A mapping's key, which is its own description if its `repr` is all of it."""
        if key is None or isinstance(key, str | bytes | numbers.Number):
            return key
        if isinstance(key, tuple):
            return tuple(self._describe_key(part, into) for part in key)
        return self._describe(key, into)

    def _describe_path(self, path: Path, into: Fingerprint) -> str:
        """A hash of a file, or of all the files in a folder with their names."""
        if path not in self._files:
            self._files[path] = {file: file_digest(file) for file in files_in(path)}
        files = self._files[path]
        into.files |= files
        return digest([(file.relative_to(path).as_posix(), files[file]) for file in files])

    def _describe_object(self, value: object, into: Fingerprint) -> str:
        if id(value) not in self._followed:
            _require_picklable(value)
            self._followed[id(value)] = value, *follow(value, self.packages, self.folder)
        _, description, reach = self._followed[id(value)]
        into.reach.add(reach)
        if isinstance(value, type | FunctionType) or reach.functions:
            into.code.add(description)
        return description


def _require_picklable(value: object) -> None:
    """Raise `InputError` if a value cannot be sent to a worker."""
    is_code = isinstance(value, type | FunctionType)
    if is_code and str(value.__module__).partition(".")[0] in (CORE, BUILT_INS):
        return  # So that a study of built-ins need not import cloudpickle to resume.
    import cloudpickle

    try:
        cloudpickle.dumps(value)
    except Exception as error:  # Pickling raises whatever the object's own code does.
        raise InputError(f"it holds something that cannot go to a worker: {error}") from error
