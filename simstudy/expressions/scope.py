"""Evaluation of a tree.

A value is a number, an array of the scope's rank, such as `(replicates, n)`, or a vector,
which has one more axis in front. So numbers, columns and vectors broadcast without help.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data import Array, Batch, Schema
from simstudy.data.schema import as_number, find_label
from simstudy.errors import InputError
from simstudy.expressions.functions import ARITHMETIC, LOGIC, NUMPY, REDUCTIONS
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector

MAX_WIDTH = 100_000
CONSTANTS = {"pi": math.pi, "inf": math.inf}


@attrs.frozen(eq=False)
class Categories:
    """A categorical column in an expression. It can be compared with one of its labels."""

    name: str
    codes: Array
    labels: tuple[Any, ...]

    def numbers(self) -> Array:
        values = [as_number(label) for label in self.labels]
        if None not in values:
            table = np.array([*values, np.nan])
            return table[np.where(np.isnan(self.codes), -1, self.codes).astype(np.intp)]
        if len(values) == 2:
            return self.codes
        raise InputError(
            f'"{self.name}" is a category, not a number; compare it, as in '
            f'{self.name} == "{self.labels[0]}"'
        )


@attrs.frozen(eq=False)
class Scope:
    """Where names get their values. `lookup` raises `KeyError` for a name it doesn't know.

    `draw` gives a draw's value from its parameters. `average` takes the mean over rows.
    """

    lookup: Callable[[str], Any]
    rank: int = 2
    backend: Any = NUMPY
    draw: Callable[[Draw, dict[str, Array]], Array] | None = None
    average: Callable[[Array], Array] | None = None

    def number(self, node: Node, bound: Mapping[str, Any]) -> Array:
        return self._numeric(self.value(node, bound))

    def value(self, node: Node, bound: Mapping[str, Any]) -> Any:
        if isinstance(node, Constant):
            return self._constant(node.value)
        if isinstance(node, Name):
            return self._name(node.name, bound)
        if isinstance(node, Chain):
            result = self.value(node.children[0], bound)
            for operator, child in zip(node.operators, node.children[1:]):
                result = self._operate(operator, result, self.value(child, bound))
            return result
        arguments = [self.number(child, bound) for child in node.children]
        if isinstance(node, Call):
            return self._call(node.function, arguments)
        if isinstance(node, Vector):
            return self._vector(arguments)
        if isinstance(node, Index):
            return self._index(*arguments)
        if not isinstance(node, Draw) or self.draw is None:
            raise InputError("a random draw is not allowed here")
        return self.draw(node, dict(zip(node.keywords, arguments)))

    def _constant(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, list | tuple):
            return self._vector([self._numeric(self._constant(item)) for item in value])
        if not isinstance(value, int | float):
            raise InputError(f"an expression cannot use the value {value!r}")
        return self.backend.number(value)

    def _name(self, name: str, bound: Mapping[str, Any]) -> Any:
        if name in bound:
            return self._constant(bound[name])
        try:
            return self.lookup(name)
        except KeyError:
            if name in CONSTANTS:
                return self._constant(CONSTANTS[name])
            raise InputError(f'"{name}" is not defined here') from None

    def _numeric(self, value: Any) -> Array:
        if isinstance(value, str):
            raise InputError(f'the text "{value}" can only be compared, with == or !=')
        return self.backend.number(value.numbers()) if isinstance(value, Categories) else value

    def _operate(self, operator: str, left: Any, right: Any) -> Array:
        if operator in ("==", "!="):
            if isinstance(right, Categories):
                left, right = right, left
            if isinstance(left, Categories) and isinstance(right, str):
                right = self.backend.number(find_label(left.labels, right))
                left = self.backend.number(left.codes)
            elif isinstance(left, str) and isinstance(right, str):
                return self.backend.number(LOGIC[operator](left, right))
        left, right = self._aligned(self._numeric(left), self._numeric(right))
        if operator in ARITHMETIC:
            return ARITHMETIC[operator](left, right)
        result = self.backend.number(LOGIC[operator](left, right))
        return self._unless_missing(result, left, right)

    def _unless_missing(self, result: Array, *inputs: Array) -> Array:
        """A comparison with an unknown value is unknown, not false."""
        for values in inputs:
            if (missing := self.backend.isnan(values)).any():
                result = self.backend.where(missing, math.nan, result)
        return result

    def _aligned(self, *values: Array) -> tuple[Array, ...]:
        widths = {len(value) for value in values if value.ndim > self.rank}
        if len(widths) > 1:
            raise InputError(f"vectors of lengths {sorted(widths)} cannot be combined")
        return values

    def _call(self, function: str, arguments: list[Array]) -> Array:
        xp, first = self.backend, arguments[0]
        if function in REDUCTIONS:
            return self._reduce(function, arguments)
        self._aligned(*arguments)
        match function:
            case "not":
                return self._operate("==", first, xp.number(0))
            case "where":
                return self._unless_missing(xp.where(first != 0, *arguments[1:]), first)
            case "clip":
                return xp.minimum(xp.maximum(first, arguments[1]), arguments[2])
            case "min" | "max":
                return getattr(xp, function + "imum")(*arguments)
            case "round":
                unit = 10 ** arguments[1] if arguments[1:] else 1
                return xp.round(first * unit) / unit
            case "sum":
                return self._as_vector(first, "sum()").sum(0)
            case "dot":
                return xp.dot(*(self._as_vector(x, "dot()") for x in arguments))
            case "range":
                return xp.number(np.arange(whole_number(first)).reshape(-1, *(1,) * self.rank))
            case "repeat":
                return self._vector([first] * whole_number(arguments[1]))
        return getattr(xp, function)(*arguments)

    def _reduce(self, function: str, arguments: list[Array]) -> Array:
        mean, x, y = self.average, arguments[0], arguments[-1]
        if mean is None:
            raise InputError(f"{function}() summarises rows, and belongs under estimands")
        if function == "mean":
            return mean(x)
        if function in ("median", "quantile"):
            return _quantile(x, 0.5 if function == "median" else y, mean, self.backend)
        x, y = x - mean(x), y - mean(y)
        covariance = mean(x * y)
        if function == "corr":
            return covariance / self.backend.sqrt(mean(x * x) * mean(y * y))
        return self.backend.sqrt(covariance) if function == "sd" else covariance

    def _vector(self, items: list[Array]) -> Array:
        if any(item.ndim > self.rank for item in items):
            raise InputError("a list cannot hold vectors")
        padded = [item.reshape((1,) * self.rank) if item.ndim == 0 else item for item in items]
        return self.backend.stack_broadcast(padded)

    def _as_vector(self, value: Array, user: str) -> Array:
        if value.ndim <= self.rank:
            raise InputError(f"{user} needs a vector")
        return value

    def _index(self, vector: Array, index: Array) -> Array:
        xp, width = self.backend, len(self._as_vector(vector, "[...]"))
        wrong = ((index < 0) | (index >= width) | (index != xp.round(index))) & ~xp.isnan(index)
        if wrong.any():
            raise InputError(
                f"positions in a vector of {width} run from 0 to {width - 1}, "
                f"but one is {float(index[wrong].reshape(-1)[0]):g}"
            )
        if index.ndim == 0 and not xp.isnan(index):
            return vector[int(index)]
        result = math.nan
        for position, item in enumerate(vector):
            result = xp.where(index == position, item, result)
        return result


def whole_number(value: Array) -> int:
    """The length of a vector, from an expression's value."""
    if value.ndim or not 1 <= float(value) <= MAX_WIDTH or float(value) % 1:
        raise InputError(f"a length must be one whole number from 1 to {MAX_WIDTH}")
    return int(value)


def _quantile(x: Array, share: Array, mean: Callable[[Array], Array], xp: Any) -> Array:
    """The least value with that share at or below it, by bisection, so rows may have weights."""
    if xp is not NUMPY or x.ndim == 0 or not np.all((share > 0) & (share < 1)):
        raise InputError("a quantile needs a variable and a share between 0 and 1")
    ordered = np.sort(x, axis=-1)
    low = np.zeros((*x.shape[:-1], 1), dtype=np.intp)
    high = low + x.shape[-1] - 1
    while (low < high).any():
        middle = (low + high) // 2
        enough = mean(x <= np.take_along_axis(ordered, middle, -1)) >= share
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return np.take_along_axis(ordered, high, -1)


def column_value(schema: Schema, name: str, values: Array) -> Any:
    """A column as expressions see it. A binary treatment or outcome is 0 or 1."""
    column = schema.columns[name]
    if column.kind != "category":
        return values
    is_coded = column.is_binary and name in (
        schema.roles.get("treatment"),
        schema.roles.get("outcome"),
    )
    if is_coded and as_number(column.labels[0]) is not None:
        return values
    return Categories(name, values, column.labels)


def batch_scope(batch: Batch) -> Scope:
    return Scope(lambda name: column_value(batch.schema, name, batch[name]))
