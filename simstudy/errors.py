"""Errors that name the place, the cause and the mend."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import attrs

#: A key of a mapping, or a position in a list.
Key = str | int
_MOST_CHOICES_SHOWN = 20


@attrs.frozen(eq=False)
class Place:
    """A position in a study: a line of its file, or a path of keys in a dictionary.

    Attributes:
        file: The study file's name, or None for a dictionary.
        lines: The line of each path of keys in that file.
        path: The keys that lead from the top of the study to this position.
    """

    file: str | None = None
    lines: Mapping[tuple[Key, ...], int] = attrs.field(factory=dict, repr=False)
    path: tuple[Key, ...] = ()

    def at(self, *keys: Key) -> Place:
        """The position that these further keys lead to."""
        return Place(self.file, self.lines, self.path + keys)

    def __str__(self) -> str:
        if self.file is None:
            return ".".join(map(str, self.path)) or "study"
        return f"{self.file}:{self._line()}"

    def _line(self) -> int:
        """A key that the file leaves out is placed at the nearest one around it."""
        for length in range(len(self.path), 0, -1):
            if self.path[:length] in self.lines:
                return self.lines[self.path[:length]]
        return 1

    @contextmanager
    def blame(self, subject: str = "") -> Iterator[None]:
        """Give this place to any `InputError` raised inside that has none yet.

        Its cause then starts with `subject`, such as `estimator "aipw"`.
        """
        try:
            yield
        except InputError as error:
            if error.place is None:
                error.place = str(self.at(*error.keys))
                if subject:
                    error.cause = f"{subject}: {error.cause}"
            raise


class InputError(ValueError):
    """The user's input is wrong: a study, a table, or a command's argument.

    The command line prints it with no traceback, and exits with status 2. A plugin raises it to
    refuse its options or its data, and simstudy adds the plugin's label and line:

        raise InputError("there must be at least 2 folds", "folds")

    Args:
        cause: What is wrong and how to mend it, starting in lower case.
        *keys: The keys that lead from a plugin's options to the value at fault.
        place: Where the fault is, if the caller knows.
    """

    def __init__(self, cause: str, *keys: Key, place: Place | str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.keys = keys
        self.place = None if place is None else str(place)

    def __str__(self) -> str:
        return self.cause if self.place is None else f"{self.place}: {self.cause}"


class ImpossibleDrawError(InputError):
    """A distribution was given an argument outside its range, such as a probability above 1."""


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
    choices = names[:_MOST_CHOICES_SHOWN]
    if len(names) > _MOST_CHOICES_SHOWN:
        choices.append("...")
    return f"; choose from {', '.join(choices)}"
