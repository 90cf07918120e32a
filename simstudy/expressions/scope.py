"""Computing a parsed expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from simstudy.data import Batch
from simstudy.data.schema import find_label
from simstudy.errors import InputError
from simstudy.expressions.backend import NUMPY, ArrayOrTensor, Backend
from simstudy.expressions.categories import Categories, own_value
from simstudy.expressions.summaries import Average, summarize
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector
from simstudy.expressions.vocabulary import ARITHMETIC, CONSTANTS, LOGIC, SUMMARIES, WITHIN_CLUSTER

MAX_VECTOR_LENGTH = 100_000

#: What a part of an expression comes to. Text and categories can be compared, as numbers can.
Operand: TypeAlias = "ArrayOrTensor | Categories | str"


@attrs.frozen(eq=False)
class Scope:
    """Where an expression's names get their values, for `Expression.evaluate`.

    A value is a number, a column of `rank` axes, such as (replicates, n), or a vector, which has
    one more axis in front: (p, replicates, n). So all three broadcast against one another.

    Attributes:
        lookup: Gives a name's array, or its `Categories`. It raises `KeyError` for a name that it
            doesn't know, so a dictionary's `__getitem__` will do.
        rank: The number of axes of a column.
        backend: The array library, which must be that of the arrays from `lookup`.
        draw: Gives the value of a `Draw`, from the node and its arguments by parameter. Without
            it, a random draw is an error.
        average: Takes the mean over rows, from (..., n) to (..., 1). Without it, a summary such
            as `mean(Y)` or `sd(Y)` is an error.
        within_cluster: Gives the value of `cluster_mean`, `cumsum` or `lag`, from its name and
            arguments. Without it, they are errors.
        has_matrices: Whether a list may hold vectors, for `mvnormal(cov=)`: (p, p, replicates, n).
    """

    lookup: Callable[[str], Any]
    rank: int = 2
    backend: Backend = NUMPY
    draw: Callable[[Draw, dict[str, ArrayOrTensor]], ArrayOrTensor] | None = None
    average: Average | None = None
    within_cluster: Callable[[str, list[ArrayOrTensor]], ArrayOrTensor] | None = None
    has_matrices: bool = False

    def number(self, node: Node, bound: Mapping[str, object]) -> ArrayOrTensor:
        """The value of a node as an array. `bound` gives the values of factors."""
        return self._as_number(self.value(node, bound))

    def value(self, node: Node, bound: Mapping[str, object]) -> Operand:
        """The value of a node, where text and `Categories` are left as they are."""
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
            return self._item(*arguments)
        if isinstance(node, Draw) and self.draw is not None:
            return self.draw(node, dict(zip(node.keywords, arguments)))
        raise InputError("a random draw is not allowed here")

    def _constant(self, value: object) -> Operand:
        if isinstance(value, str):
            return value
        if isinstance(value, list | tuple):
            return self._vector([self._as_number(self._constant(item)) for item in value])
        if isinstance(value, int | float):
            return self.backend.number(value)
        raise InputError(f"an expression cannot use the value {value!r}")

    def _name(self, name: str, bound: Mapping[str, object]) -> Operand:
        if name in bound:
            return self._constant(bound[name])
        try:
            return self.lookup(name)
        except KeyError:
            if name in CONSTANTS:
                return self._constant(CONSTANTS[name])
            raise InputError(f'"{name}" is not defined here') from None

    def _as_number(self, value: Operand) -> ArrayOrTensor:
        if isinstance(value, str):
            raise InputError(f'the text "{value}" can only be compared, with == or !=')
        if isinstance(value, Categories):
            return self.backend.number(value.numbers())
        return value

    def _operate(self, operator: str, left: Operand, right: Operand) -> ArrayOrTensor:
        if operator in ("==", "!="):
            if isinstance(left, str) and isinstance(right, str):
                return self.backend.number(LOGIC[operator](left, right))
            left, right = self._label_as_code(left, right)
        x = self._as_number(left)
        y = self._as_number(right)
        self._check_lengths(x, y)
        if operator in ARITHMETIC:
            return ARITHMETIC[operator](x, y)
        return self._unless_missing(self.backend.number(LOGIC[operator](x, y)), x, y)

    def _label_as_code(self, left: Operand, right: Operand) -> tuple[Operand, Operand]:
        """The two sides of an equality, where categories and a label, in any order, are codes."""
        if isinstance(right, Categories):
            left, right = right, left
        if isinstance(left, Categories) and isinstance(right, str):
            code = find_label(left.labels, right)
            return self.backend.number(left.codes), self.backend.number(code)
        return left, right

    def _unless_missing(self, result: ArrayOrTensor, *inputs: ArrayOrTensor) -> ArrayOrTensor:
        """`result`, with NaN where an input is NaN: to compare an unknown value gives no answer."""
        for values in inputs:
            is_missing = self.backend.isnan(values)
            if is_missing.any():
                result = self.backend.where(is_missing, math.nan, result)
        return result

    def _call(self, function: str, arguments: list[ArrayOrTensor]) -> ArrayOrTensor:
        xp = self.backend
        if function in SUMMARIES:
            if self.average is None:
                raise InputError(f"{function}() summarises rows, and belongs under estimands")
            return summarize(function, arguments, self.average, xp)

        self._check_lengths(*arguments)
        if function in WITHIN_CLUSTER:
            if self.within_cluster is None:
                raise InputError(
                    f"{function}() belongs in the variables of a cluster's members, in a law "
                    'with "cluster:"'
                )
            return self.within_cluster(function, arguments)
        match function, arguments:
            case "not", [x]:
                return self._operate("==", x, xp.number(0))
            case "where", [condition, if_true, if_false]:
                return self._unless_missing(xp.where(condition != 0, if_true, if_false), condition)
            case "clip", [x, low, high]:
                return xp.minimum(xp.maximum(x, low), high)
            case "min", [x, y]:
                return xp.minimum(x, y)
            case "max", [x, y]:
                return xp.maximum(x, y)
            case "round", [x]:
                return xp.round(x)
            case "round", [x, digits]:
                return xp.round(x * 10**digits) / 10**digits
            case "sum", [vector]:
                self._check_vectors("sum()", vector)
                return vector.sum(0)
            case "dot", [first, second]:
                self._check_vectors("dot()", first, second)
                return xp.dot(first, second)
            case "range", [length]:
                shape = (-1,) + (1,) * self.rank
                return xp.number(np.arange(whole_number(length)).reshape(shape))
            case "repeat", [x, length]:
                return self._vector([x] * whole_number(length))
        return getattr(xp, function)(*arguments)

    def _vector(self, items: list[ArrayOrTensor]) -> ArrayOrTensor:
        if self.has_matrices and all(item.ndim == self.rank + 1 for item in items):
            self._check_lengths(*items)
        elif any(item.ndim > self.rank for item in items):
            raise InputError("a list cannot hold vectors")
        columns = [item.reshape((1,) * self.rank) if item.ndim == 0 else item for item in items]
        return self.backend.stack_broadcast(columns)

    def _item(self, vector: ArrayOrTensor, index: ArrayOrTensor) -> ArrayOrTensor:
        """`vector[index]`, where each row may have an index of its own."""
        xp = self.backend
        self._check_vectors("[...]", vector)
        length = len(vector)
        is_wrong = ((index < 0) | (index >= length) | (index != xp.round(index))) & ~xp.isnan(index)
        if is_wrong.any():
            raise InputError(
                f"positions in a vector of {length} run from 0 to {length - 1}, "
                f"but one is {float(index[is_wrong].reshape(-1)[0]):g}"
            )
        if index.ndim == 0 and not xp.isnan(index):
            return vector[int(index)]
        return xp.item(vector, index)

    def _check_vectors(self, operation: str, *values: ArrayOrTensor) -> None:
        if any(value.ndim != self.rank + 1 for value in values):
            raise InputError(f"{operation} needs a vector")

    def _check_lengths(self, *values: ArrayOrTensor) -> None:
        lengths = {len(value) for value in values if value.ndim > self.rank}
        if len(lengths) > 1:
            raise InputError(f"vectors of lengths {sorted(lengths)} cannot be combined")
        if len({value.ndim for value in values if value.ndim > self.rank}) > 1:
            raise InputError("a vector and a matrix cannot be combined")


def whole_number(value: ArrayOrTensor) -> int:
    """An expression's value, of shape (), as the length of a vector; or else an `InputError`."""
    if value.ndim > 0 or not 1 <= float(value) <= MAX_VECTOR_LENGTH or float(value) % 1 != 0:
        raise InputError(f"a length must be one whole number from 1 to {MAX_VECTOR_LENGTH}")
    return int(value)


def batch_scope(batch: Batch) -> Scope:
    """The scope whose names are a batch's columns, each of shape (replicates, n)."""
    return Scope(lambda name: own_value(batch.schema, name, batch[name]))
