"""The names, types and roles of a data set's columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from simstudy.data.arrays import AnyArray, FloatArray
from simstudy.errors import InputError, suggest

#: What a category is called.
Label: TypeAlias = str | int | float | bool

#: The types that a column can have.
ColumnKind: TypeAlias = Literal["real", "integer", "binary", "category"]

#: Above this, a float can't tell one whole number from the next.
LARGEST_EXACT_INTEGER = 2**53

#: Words that name the comparator, whatever the other arm is called.
_CONTROL_WORDS = frozenset(
    {"control", "controls", "ctrl", "placebo", "untreated", "unexposed", "no treatment", "none"}
)
#: Words that count only opposite one another: "F" is false beside "T", but not beside "M".
_NO_WORDS = _CONTROL_WORDS.union(
    {"no", "n", "false", "f", "absent", "negative", "alive"},
    {"non", "nein", "falsch", "faux"},
)
_YES_WORDS = frozenset().union(
    {"yes", "y", "true", "t", "present", "positive", "dead", "died"},
    {"treated", "treatment", "treat", "exposed", "active", "intervention"},
    {"oui", "ja", "wahr", "vrai"},
)
_NEGATIONS = ("no ", "not ", "non-", "non")


@attrs.frozen
class Column:
    """The type of one column of a data set.

    A `Batch` stores every column as floats, of shape (replicates, n), with NaN for a missing
    value. The `Column` says what those floats mean:

        Column()                                  # any real numbers
        Column("binary")                          # 0 and 1
        Column("category", ("north", "south"))    # 0.0 is "north", and 1.0 is "south"
        Column(width=10)                          # a vector, stored as (10, replicates, n)

    Attributes:
        kind: "real", "integer", "binary" or "category".
        labels: The names of a category's values, in the order of their codes. Models take the
            first as the reference. Other kinds have none.
        width: The number of components of a vector variable, and None for an ordinary column.
        incomplete: Whether values may be missing. Set it whenever the column can hold NaN.
    """

    kind: ColumnKind = "real"
    labels: tuple[Label, ...] = ()
    width: int | None = None
    incomplete: bool = False

    @property
    def is_binary(self) -> bool:
        """Whether the stored values are 0 and 1, as are those of a category with two labels."""
        return self.kind == "binary" or len(self.labels) == 2

    @classmethod
    def of_numbers(cls, values: FloatArray) -> Column:
        """The narrowest of "binary", "integer" and "real" that holds `values`, of any shape."""
        is_missing = np.isnan(values)
        incomplete = bool(is_missing.any())
        observed = values[~is_missing] if incomplete else values
        # The first value settles most columns of real numbers, without a pass over the rest.
        if observed.size and not float(observed.flat[0]).is_integer():
            return cls("real", incomplete=incomplete)
        if ((observed == 0) | (observed == 1)).all():
            return cls("binary", incomplete=incomplete)
        is_whole = (observed == np.rint(observed)) & (np.abs(observed) < LARGEST_EXACT_INTEGER)
        return cls("integer" if is_whole.all() else "real", incomplete=incomplete)

    def decode(self, values: FloatArray) -> AnyArray:
        """Stored values as users know them: a new array of labels, integers or reals.

        The shape is that of `values`. A missing value is None among text, and otherwise NaN,
        which keeps a column of whole numbers as floats.
        """
        if self.kind == "category":
            return self._labels_of(values)
        if self.kind != "real" and (values == np.rint(values)).all():
            return values.astype(np.int64)
        return values.copy()

    def _labels_of(self, codes: FloatArray) -> AnyArray:
        is_missing = np.isnan(codes)
        lookup: AnyArray
        if any(isinstance(label, str) for label in self.labels):
            lookup = np.array([*self.labels, None], dtype=object)
        elif is_missing.any():
            lookup = np.array([*self.labels, np.nan], dtype=float)
        else:
            lookup = np.array(self.labels)
        return lookup[np.where(is_missing, -1, codes).astype(np.intp)]


@attrs.frozen
class Schema:
    """What a generator's data sets hold: their columns, and the role that each plays.

    It is known before any data are drawn, so that a study is checked before it runs.

        Schema(
            columns={"W": Column(), "A": Column("binary"), "Y": Column()},
            roles={"treatment": "A", "outcome": "Y", "covariates": ("W",)},
            latent=frozenset({"propensity"}),
        )

    Attributes:
        columns: The type of each column that estimators see, by name and in order.
        roles: The name of the column that is the "treatment", the "outcome", the "event" and the
            "cluster", and a tuple of names for the "covariates". Leave out a role that no column
            plays. With an event, which is binary, the outcome is the time to it or to censoring.
        latent: The names of the values that only `oracle` and scores may see, through
            `Batch.reveal`. "y0" and "y1" are the potential outcomes. "mean0" and "mean1" are their
            conditional means and "propensity" the chance of treatment, which `oracle` reads.
            You may add names of your own. No truth is worked out from them.
    """

    columns: Mapping[str, Column]
    roles: Mapping[str, Any] = attrs.field(factory=dict)
    latent: frozenset[str] = frozenset()

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the covariates, of which there may be none."""
        return tuple(self.roles.get("covariates", ()))

    @property
    def arms(self) -> tuple[Label, ...]:
        """The labels of a treatment with several arms, the control first. Otherwise it is empty."""
        treatment = self.columns.get(self.roles.get("treatment", ""))
        return treatment.labels if treatment and len(treatment.labels) > 2 else ()

    def role(self, role: str) -> str:
        """The name of the column that plays `role`. Raises `InputError` if none does."""
        name: str | None = self.roles.get(role)
        if name is None:
            raise InputError(f'the generator names no {role}; add "{role}:" to it')
        return name

    def require(self, names: Iterable[str]) -> None:
        """Raise `InputError`, with the nearest name, unless each of `names` is a column."""
        for name in names:
            if name not in self.columns:
                raise InputError(f'the data have no column "{name}"{suggest(name, self.columns)}')

    def terms(self, names: Iterable[str]) -> list[str]:
        """The name of each row of `Batch.matrix(names)`.

        A category gives `site[south]` for each label but its first, and a vector `X[0]`, `X[1]`
        and so on. A vector of categories gives `X[0][south]`.
        """
        terms = []
        for name in names:
            column = self.columns[name]
            elements = [name]
            if column.width is not None:
                elements = [f"{name}[{index}]" for index in range(column.width)]
            if column.kind == "category":
                terms += [f"{each}[{label}]" for each in elements for label in column.labels[1:]]
            else:
                terms += elements
        return terms


def as_number(label: Any) -> float | None:
    """The finite number that a label is or spells, and None if there is no such number."""
    try:
        number = float(label)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def plain_label(label: Label) -> Label:
    """The number that a label spells, where that loses nothing: 7 for "7", but "07" stays."""
    number = as_number(label)
    if number is not None and label in (repr(number), repr(number).removesuffix(".0")):
        return number
    return label


def find_label(labels: Sequence[object], wanted: object, noun: str = "category") -> int:
    """The position of the label that is written as `wanted`, or else is the same number.

    So 2 finds "2.0", but "1.10" never finds "1.1" while "1.10" is there.
    """
    for position, label in enumerate(labels):
        if str(label) == str(wanted):
            return position
    numbers = [as_number(label) for label in labels]
    number = as_number(wanted)
    if number is not None and numbers.count(number) == 1:
        return numbers.index(number)
    raise InputError(f'no {noun} is called "{wanted}"{suggest(wanted, labels)}')


def positive_label(labels: Sequence[Label]) -> int | None:
    """The position of the one of two labels that means "yes", and None if that is unclear.

    It is the larger of two numbers, or the word whose fellow is plainly its opposite.
    """
    first, second = (as_number(label) for label in labels)
    if first is not None and second is not None and first != second:
        return int(second > first)
    first_word, second_word = (str(label).casefold() for label in labels)
    if _are_no_and_yes(first_word, second_word):
        return 1
    if _are_no_and_yes(second_word, first_word):
        return 0
    return None


def _are_no_and_yes(no: str, yes: str) -> bool:
    if any(no == negation + yes for negation in _NEGATIONS):
        return True
    if no in _CONTROL_WORDS:
        return yes not in _NO_WORDS and not yes.startswith(("no ", "not "))
    return no in _NO_WORDS and yes in _YES_WORDS


def categorize(values: AnyArray) -> tuple[Column, FloatArray]:
    """A category's type and codes, from its labels, of shape (n,). None and NaN are missing.

    The labels are sorted, with numbers first and by size, except that "no" comes before "yes".
    """
    items = values.tolist()
    distinct = {item for item in items if item is not None and item == item}  # NaN != NaN
    labels = sorted(distinct, key=_label_order)
    if len(labels) == 2 and positive_label(labels) == 0:
        labels.reverse()
    positions = {label: position for position, label in enumerate(labels)}
    codes = np.array([positions.get(item, np.nan) for item in items], dtype=float)
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]
    return Column("category", tuple(labels), incomplete=bool(np.isnan(codes).any())), codes


def _label_order(label: Label) -> tuple[float, str]:
    number = as_number(label)
    return math.inf if number is None else number, str(label)


def as_indicator(
    name: str, column: Column, values: FloatArray, option: str, positive: object = None
) -> tuple[Column, FloatArray]:
    """Code a column that has two values as 0 and 1. Any other is returned as it is.

    Args:
        name: The column's name, for messages.
        column: Its type.
        values: Its stored values, of shape (n,).
        option: The option with which a study says which value is the 1, such as "treated".
        positive: What the study gave for that option. Without it, the labels must be clear.
    """
    if positive is None and not _needs_coding(column, values):
        return column, values
    if column.kind != "category":
        column, values = categorize(values)
    if len(column.labels) != 2:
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


def as_arms(column: Column, values: FloatArray, control: object) -> tuple[Column, FloatArray]:
    """A treatment, `(n,)`, as a category whose first label is `control`."""
    if column.kind != "category":
        column, values = categorize(values)
    first = find_label(column.labels, control, "arm")
    others = [label for position, label in enumerate(column.labels) if position != first]
    return relabelled(column, values, (column.labels[first], *others))


def relabelled(
    column: Column, codes: FloatArray, labels: Sequence[Label]
) -> tuple[Column, FloatArray]:
    """A category with other `labels`, or another order. A value not among them is missing."""
    positions = {label: position for position, label in enumerate(labels)}
    recoding = np.array([*(positions.get(label, np.nan) for label in column.labels), np.nan])
    recoded = recoding[np.nan_to_num(codes, nan=-1).astype(np.intp)]
    return Column("category", tuple(labels), incomplete=bool(np.isnan(recoded).any())), recoded


def has_unnamed_control(column: Column) -> bool:
    """Whether a treatment has several arms that are text, so that its control must be named."""
    return len(column.labels) > 2 and any(as_number(label) is None for label in column.labels)


def _needs_coding(column: Column, values: FloatArray) -> bool:
    """Whether a column has two values, which are not already the numbers 0 and 1."""
    if column.kind == "category":
        return len(column.labels) == 2
    return column.kind != "binary" and len(np.unique(values[~np.isnan(values)])) == 2
