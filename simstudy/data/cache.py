"""Work that the estimators of one block share, and what it costs each of them."""

from __future__ import annotations

import io
import pickle
import time
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import attrs

T = TypeVar("T")

_CODE = (type, FunctionType, ModuleType)
_ATOMS = (str, int, float, bytes, type(None), Enum, *_CODE)
_SEQUENCES = (tuple, list)


def content_key(value: object) -> Hashable:
    """A key that two values share only if they hold the same. It is good for this process alone.

    Unlike `repr`, it abbreviates nothing. Functions and classes are told apart by identity.
    """
    kind: type = type(value)
    if kind is str:
        return value
    if _is_atom(kind):
        return kind, value
    if isinstance(value, _SEQUENCES):
        return kind, *map(content_key, value)
    if (names := _option_names(kind)) is not None:
        return kind, *[content_key(getattr(value, name)) for name in names]
    if isinstance(value, Mapping):
        return kind, *map(content_key, value.items())
    return _pickled(value)


@cache
def _is_atom(kind: type) -> bool:
    """Whether values of this type are their own keys."""
    return issubclass(kind, _ATOMS)


@cache
def _option_names(kind: type) -> tuple[str, ...] | None:
    """The fields that an attrs class is built from, which determine any others."""
    if "__attrs_attrs__" not in vars(kind):
        return None
    return tuple(field.name for field in attrs.fields(kind) if field.init)


def _pickled(value: object) -> Hashable:
    code: list[object] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not isinstance(item, _CODE):
                return None
            code.append(item)
            return len(code)

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(value)
    except Exception:  # Pickling raises whatever the object's own code does.
        return object()  # Its content cannot be seen, so it matches nothing.
    return buffer.getvalue(), *code


@attrs.define
class Stopwatch:
    """Times a fit as if it shared nothing, so that no estimator looks quick by coming second.

    Attributes:
        shared: The seconds of each shared piece of work that the fit used, whoever did it.
        computing: The seconds that this fit spent on such pieces, being the first to ask.
        own: The seconds that it spent on everything else.
    """

    shared: dict[object, float] = attrs.field(factory=dict)
    computing: float = 0.0
    own: float = 0.0

    def run(self, work: Callable[[], T]) -> T:
        """Do `work`, and time it."""
        token, start = _STOPWATCH.set(self), time.perf_counter()
        try:
            return work()
        finally:
            self.own = time.perf_counter() - start - self.computing
            _STOPWATCH.reset(token)

    @staticmethod
    def own_clock() -> float:
        """A clock, in seconds, that stands still while shared work is done."""
        running = _STOPWATCH.get()
        return time.perf_counter() - (running.computing if running else 0.0)


_STOPWATCH: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)


@attrs.define
class FitCache:
    """The shared work on one block. `seconds` is what all of it took."""

    _entries: dict[Hashable, tuple[Any, dict[object, float]]] = attrs.field(factory=dict)
    seconds: float = 0.0

    def fetch(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The value of `compute`, which only the first call with this key runs."""
        caller, entry = _STOPWATCH.get(), self._entries.get(key)
        if entry is None:
            stopwatch = Stopwatch()
            entry = self._entries[key] = stopwatch.run(compute), stopwatch.shared
            stopwatch.shared[object()] = stopwatch.own
            self.seconds += stopwatch.own
            if caller:
                caller.computing += stopwatch.own + stopwatch.computing
        value: T = entry[0]
        if caller:
            caller.shared.update(entry[1])
        return value
