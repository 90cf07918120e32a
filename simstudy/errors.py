"""Errors that name the place, the cause and the mend."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import attrs

Key = str | int


@attrs.frozen(eq=False)
class Place:
    """A position in a study: a line of its file, or a path of keys in a dictionary."""

    file: str | None = None
    lines: Mapping[tuple[Key, ...], int] = attrs.field(factory=dict, repr=False)
    path: tuple[Key, ...] = ()

    def at(self, *keys: Key) -> Place:
        return Place(self.file, self.lines, self.path + keys)

    def __str__(self) -> str:
        if self.file is None:
            return ".".join(map(str, self.path)) or "study"
        prefixes = (self.path[:length] for length in range(len(self.path), 0, -1))
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), 1)
        return f"{self.file}:{line}"

    @contextmanager
    def blame(self, subject: str = "") -> Iterator[None]:
        """Give this place to any `InputError` raised inside that has none yet."""
        try:
            yield
        except InputError as error:
            if error.place is None:
                error.place = str(self.at(*error.keys))
                error.cause = f"{subject}: {error.cause}" if subject else error.cause
            raise


class InputError(ValueError):
    """The user's input is wrong. `keys` lead from a plugin's options to the value at fault."""

    def __init__(self, cause: str, *keys: Key, place: Place | str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.keys = keys
        self.place = None if place is None else str(place)

    def __str__(self) -> str:
        return self.cause if self.place is None else f"{self.place}: {self.cause}"


@contextmanager
def under(*keys: Key) -> Iterator[None]:
    """Say that an `InputError` raised inside concerns the option at `keys`."""
    try:
        yield
    except InputError as error:
        error.keys = keys + error.keys
        raise


def suggest(word: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the choices."""
    names = [str(name) for name in known]
    folded = {name.casefold(): name for name in names}
    if close := difflib.get_close_matches(str(word).casefold(), folded, n=1):
        return f'; did you mean "{folded[close[0]]}"?'
    if not names:
        return ""
    return f"; choose from {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"
