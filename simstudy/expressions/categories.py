"""Categorical columns in expressions."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from simstudy.data import FloatArray, Schema
from simstudy.data.schema import as_number
from simstudy.errors import InputError


@attrs.frozen(eq=False)
class Categories:
    """A categorical column, which an expression can compare with a label: `site == "north"`.

    Attributes:
        name: The column's name.
        codes: Each row's position among the labels, or NaN if missing, of shape (replicates, n).
        labels: The categories, as the table has them.
    """

    name: str
    codes: FloatArray
    labels: tuple[Any, ...]

    def numbers(self) -> FloatArray:
        """The column in arithmetic, in the shape of `codes`.

        Labels that are all numbers stand for themselves, and two other labels for 0 and 1. More
        than two raise `InputError`.
        """
        numeric_labels = [as_number(label) for label in self.labels]
        if None not in numeric_labels:
            labels_then_nan = np.array([*numeric_labels, np.nan])
            positions = np.where(np.isnan(self.codes), -1, self.codes).astype(np.intp)
            return labels_then_nan[positions]
        if len(self.labels) == 2:
            return self.codes
        raise InputError(
            f'"{self.name}" is a category, not a number; compare it, as in '
            f'{self.name} == "{self.labels[0]}"'
        )


def column_value(schema: Schema, name: str, values: FloatArray) -> FloatArray | Categories:
    """What a `Scope`'s lookup should give for a column, from its stored `values`.

    A numeric column is its values, and a categorical one is `Categories`. A binary treatment or
    outcome is 0 or 1 in arithmetic, even if the table has other numbers, such as 1 and 2.
    """
    column = schema.columns[name]
    if column.kind != "category":
        return values
    is_treatment_or_outcome = name in (schema.roles.get("treatment"), schema.roles.get("outcome"))
    if is_treatment_or_outcome and column.is_binary and as_number(column.labels[0]) is not None:
        return values
    return Categories(name, values, column.labels)


def own_value(schema: Schema, name: str, values: FloatArray) -> FloatArray | Categories:
    """As `column_value`, except that a treatment of two numbers, such as -1 and 1, keeps them."""
    column = schema.columns[name]
    if column.kind == "category" and name == schema.roles.get("treatment"):
        return Categories(name, values, column.labels)
    return column_value(schema, name, values)
