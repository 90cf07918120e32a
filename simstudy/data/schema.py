"""The names, types and roles of a data set's columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from simstudy.errors import InputError, suggest

# NumPy's stubs type most arithmetic as Any, so a narrower alias would only add casts.
Array: TypeAlias = Any

_NO = {"no", "n", "false", "f", "control", "controls", "ctrl", "untreated", "unexposed", "placebo"}
_NO |= {"absent", "negative", "alive", "none", "non", "nein", "falsch", "faux"}
_YES = {"yes", "y", "true", "t", "treated", "treatment", "treat", "exposed", "active", "present"}
_YES |= {"positive", "dead", "died", "intervention", "oui", "ja", "wahr", "vrai"}


@attrs.frozen
class Column:
    """A column's type. Values are always floats: a category's are positions in `labels`."""

    kind: Literal["real", "integer", "binary", "category"] = "real"
    labels: tuple[Any, ...] = ()
    width: int | None = None
    incomplete: bool = False

    @property
    def is_binary(self) -> bool:
        return self.kind == "binary" or len(self.labels) == 2

    @classmethod
    def of_numbers(cls, values: Array) -> Column:
        """The narrowest type that holds `values`."""
        seen = values[~np.isnan(values)]
        incomplete = seen.size < values.size
        if ((seen == 0) | (seen == 1)).all():
            return cls("binary", incomplete=incomplete)
        whole = ((seen == np.rint(seen)) & (np.abs(seen) < 2**53)).all()
        return cls("integer" if whole else "real", incomplete=incomplete)

    def decode(self, values: Array) -> Array:
        """A new array of values as users know them: labels, integers or reals."""
        if self.kind == "real":
            return values.copy()
        missing = np.isnan(values)
        if self.kind != "category":
            whole = not missing.any() and (values == np.rint(values)).all()
            return values.astype(np.int64) if whole else values.copy()
        codes = np.where(missing, -1, values).astype(np.intp)
        textual = any(isinstance(label, str) for label in self.labels)
        if missing.any():
            filler = None if textual else np.nan
            return np.array([*self.labels, filler], dtype=object if textual else float)[codes]
        return np.array(self.labels, dtype=object if textual else None)[codes]


@attrs.frozen
class Schema:
    """Columns, their roles, and the names of what only `oracle` and scores may see.

    `estimands` are the names of the generator's truths, when estimators are validated.
    """

    columns: Mapping[str, Column]
    roles: Mapping[str, Any] = attrs.field(factory=dict)
    latent: frozenset[str] = frozenset()
    estimands: tuple[str, ...] | None = None

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(self.roles.get("covariates", ()))

    def role(self, role: str) -> str:
        """The name of the column that plays `role`."""
        name: str | None = self.roles.get(role)
        if name is None:
            raise InputError(f'the generator names no {role}; add "{role}:" to it')
        return name

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.columns:
                raise InputError(f'the data have no column "{name}"{suggest(name, self.columns)}')

    def terms(self, names: Iterable[str]) -> list[str]:
        """The name of each row of `Batch.matrix(names)`."""
        terms = []
        for name in names:
            column = self.columns[name]
            if column.kind == "category":
                terms += [f"{name}[{label}]" for label in column.labels[1:]]
            elif column.width is None:
                terms.append(name)
            else:
                terms += [f"{name}[{index}]" for index in range(column.width)]
        return terms


def as_number(label: object) -> float | None:
    """The finite number that a label spells, if it spells one."""
    try:
        number = float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None


def find_label(labels: Sequence[Any], wanted: object, noun: str = "category") -> int:
    """The position of a label, whether it is written as a number or as text."""
    for position, label in enumerate(labels):
        same_number = as_number(label) is not None and as_number(label) == as_number(wanted)
        if same_number or str(label) == str(wanted):
            return position
    raise InputError(f'no {noun} is called "{wanted}"{suggest(wanted, labels)}')


def positive_label(labels: Sequence[Any]) -> int | None:
    """Which of two labels means "yes": the larger number or the known word. None if unclear."""
    first, second = map(as_number, labels)
    if first is not None and second is not None:
        return int(second > first)
    words = [str(label).casefold() for label in labels]
    scores = [(word in _YES) - (word in _NO or word.startswith(("no ", "not "))) for word in words]
    return None if scores[0] == scores[1] else int(scores[1] > scores[0])


def categorize(values: Array) -> tuple[Column, Array]:
    """Code an array of labels. Labels are sorted, except that "no" comes before "yes"."""
    items = values.tolist()
    distinct = {item for item in items if item is not None and item == item}
    labels = sorted(distinct, key=lambda x: (as_number(x) is None, as_number(x) or 0, str(x)))
    if len(labels) == 2 and positive_label(labels) == 0:
        labels.reverse()
    positions = {label: position for position, label in enumerate(labels)}
    codes = np.array([positions.get(item, np.nan) for item in items], dtype=float)
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]
    return Column("category", tuple(labels), incomplete=bool(np.isnan(codes).any())), codes


def as_indicator(
    name: str, column: Column, values: Array, option: str, positive: object = None
) -> tuple[Column, Array]:
    """Code a two-valued column as 0 and 1. `positive`, the value of `option`, is the 1."""
    if column.kind == "binary" and positive is None:
        return column, values
    if column.kind != "category":
        if len(np.unique(values[~np.isnan(values)])) != 2 and positive is None:
            return column, values
        column, values = categorize(values)
    if len(column.labels) != 2:
        if positive is None:
            return column, values
        raise InputError(f'"{option}:" needs "{name}" to have exactly two values')
    one = positive_label(column.labels) if positive is None else find_label(column.labels, positive)
    if one is None:
        first, second = column.labels
        raise InputError(
            f'"{name}" is "{first}" or "{second}"; say which is the 1, as in "{option}: {second}"'
        )
    if one == 1:
        return column, values
    return attrs.evolve(column, labels=column.labels[::-1]), 1 - values
