"""Symbols, which record the operations that are applied to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, partialmethod
from typing import Any, TypeAlias

import attrs
import numpy as np

from simstudy.expressions import NUMPY, Backend
from simstudy.interfaces import AnyArray, FloatArray
from simstudy_plugins.bayes.autodiff import kernels
from simstudy_plugins.bayes.autodiff.kernels import Place

Operation = Callable[..., AnyArray]
#: What depends on the point is a symbol. Anything else is computed at once, and is an array.
Value: TypeAlias = "Symbol | FloatArray"
Operand: TypeAlias = "Value | float"


@attrs.frozen(eq=False)
class Symbol:
    """A value that depends on the point, as `operation(*operands, **options)`.

    Attributes:
        operation: A function of arrays, or None for an input.
        operands: Its arguments.
        length: The number of elements, or None if it is not a vector.
        rows: The number of rows, which is 1 if it is the same in them all.
        options: The operation's keyword arguments.
    """

    operation: Operation | None
    operands: tuple[Value, ...] = ()
    length: int | None = None
    rows: int = 1
    options: Mapping[str, Any] = attrs.field(factory=dict)

    #: This makes an array on the left of an operator leave the work to the symbol.
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        """The number of axes that its values have."""
        return 3 if self.length is None else 4

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("it is not a vector")
        return self.length

    def __getitem__(self, place: Place) -> Symbol:
        length = place.stop - place.start if isinstance(place, slice) else None
        return Symbol(kernels.part, (self,), length, self.rows, {"place": place})

    def sum(self, axis: int) -> Value:
        """The sum of a vector's elements, which lie along axis 0."""
        assert axis == 0
        return sum_elements(self)

    def any(self) -> bool:
        """Whether a scope must allow for it: a value may turn out NaN, but it is never refused."""
        return self.operation is np.isnan

    def __add__(self, other: Operand) -> Value:
        return add(self, other)

    def __radd__(self, other: Operand) -> Value:
        return add(other, self)

    def __sub__(self, other: Operand) -> Value:
        if isinstance(other, Symbol):
            return apply(np.subtract, self, other)
        return add(self, -other)

    def __rsub__(self, other: Operand) -> Value:
        return apply(np.subtract, other, self)

    def __mul__(self, other: Operand) -> Value:
        return multiply(self, other)

    def __rmul__(self, other: Operand) -> Value:
        return multiply(other, self)

    def __neg__(self) -> Value:
        return multiply(-1, self)

    def __truediv__(self, other: Operand) -> Value:
        if isinstance(other, Symbol):
            return apply(np.divide, self, other)
        return multiply(self, 1 / _as_array(other))

    def __rtruediv__(self, other: Operand) -> Value:
        return apply(np.divide, other, self)

    def __pow__(self, other: Operand) -> Value:
        if _is_number(other, 1):
            return self
        if _is_number(other, 2):
            return apply(np.square, self)
        return apply(np.power, self, other)

    def __rpow__(self, other: Operand) -> Value:
        return apply(np.power, other, self)

    def __rmod__(self, other: Operand) -> Value:
        return apply(np.mod, other, self)

    def __rfloordiv__(self, other: Operand) -> Value:
        return apply(np.floor_divide, other, self)

    def _apply(self, operation: Operation, *others: Operand) -> Value:
        return apply(operation, self, *others)

    __mod__ = partialmethod(_apply, np.mod)
    __floordiv__ = partialmethod(_apply, np.floor_divide)
    __lt__ = partialmethod(_apply, np.less)
    __le__ = partialmethod(_apply, np.less_equal)
    __gt__ = partialmethod(_apply, np.greater)
    __ge__ = partialmethod(_apply, np.greater_equal)
    __and__ = __rand__ = partialmethod(_apply, np.logical_and)
    __or__ = __ror__ = partialmethod(_apply, np.logical_or)
    __invert__ = partialmethod(_apply, np.logical_not)
    # As with arrays, equality is elementwise. A dictionary still finds a symbol by its identity.
    __eq__ = partialmethod(_apply, np.equal)  # type: ignore[assignment]
    __ne__ = partialmethod(_apply, np.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__


def length_of(value: Value) -> int | None:
    """The number of elements, or None if it is not a vector."""
    return len(value) if value.ndim == 4 else None


def rows_of(value: Value) -> int:
    """The number of rows, which is 1 if it is the same in them all."""
    if isinstance(value, Symbol):
        return value.rows
    return value.shape[-1] if value.ndim else 1


def apply(operation: Operation, *operands: Operand, **options: object) -> Value:
    """An elementwise operation, whose operands broadcast."""
    values = [as_value(operand) for operand in operands]
    length = max(length_of(value) or 0 for value in values) or None
    return record(operation, values, length, max(map(rows_of, values)), **options)


def record(
    operation: Operation,
    operands: Sequence[Value],
    length: int | None,
    rows: int,
    /,
    **options: object,
) -> Value:
    """Any operation, with the shape of its result. Without a symbol, it is computed at once."""
    if any(isinstance(operand, Symbol) for operand in operands):
        return Symbol(operation, tuple(operands), length, rows, options)
    return np.asarray(operation(*operands, **options))


def add(x: Operand, y: Operand) -> Value:
    """x + y, with no step for adding 0."""
    if _is_number(x, 0):
        return as_value(y)
    if _is_number(y, 0):
        return as_value(x)
    return apply(np.add, x, y)


def multiply(x: Operand, y: Operand) -> Value:
    """x y, with no step for a factor of 1. Constant factors are joined, and come first."""
    if isinstance(x, Symbol) and isinstance(y, Symbol):
        (a, x), (b, y) = _factored(x), _factored(y)
        return multiply(a * b, apply(np.multiply, x, y))
    if isinstance(x, Symbol):
        return multiply(y, x)
    if _is_number(x, 1):
        return as_value(y)
    if isinstance(y, Symbol) and y.operation is np.multiply:
        factor, rest = y.operands
        if not isinstance(factor, Symbol):
            return multiply(x * factor, rest)
    return apply(np.multiply, x, y)


def linear(
    operation: Operation,
    operands: Sequence[Value],
    length: int | None,
    rows: int,
    /,
    **options: object,
) -> Value:
    """`record` for an operation that is linear in its first operand, whose factor it passes on."""
    factor, first = _factored(operands[0])
    return multiply(factor, record(operation, [first, *operands[1:]], length, rows, **options))


def _factored(value: Value) -> tuple[float, Value]:
    """A number and the rest of a product. Numbers that move outwards meet, and become one."""
    if isinstance(value, Symbol) and value.operation is np.multiply:
        factor, rest = value.operands
        if isinstance(factor, np.ndarray) and factor.ndim == 0:
            return float(factor), rest
    return 1.0, value


def sum_rows(value: Value) -> Value:
    """The sum over rows, where there are several."""
    if rows_of(value) == 1:
        return value
    return linear(kernels.sum_rows, [value], length_of(value), 1)


def sum_elements(value: Value) -> Value:
    """The sum over a vector's elements, if it is one."""
    if length_of(value) is None:
        return value
    return linear(kernels.sum_elements, [value], None, rows_of(value))


def assemble(parts: Sequence[Value], places: Iterable[Place], length: int) -> Value:
    """A vector of zeros, with each part added at its place."""
    shaped = [x if x.ndim else _as_array(x).reshape(1, 1, 1) for x in parts]
    rows = max(map(rows_of, parts))
    return record(kernels.assemble, shaped, length, rows, places=tuple(places), length=length)


def concatenate(parts: Sequence[Value]) -> Value:
    """One vector of these elements and vectors, in their order."""
    if len(parts) == 1 and length_of(parts[0]):
        return parts[0]
    places: list[Place] = []
    length = 0
    for part in parts:
        count = length_of(part)
        places.append(slice(length, length + count) if count else length)
        length += count or 1
    return assemble(parts, places, length)


def in_order(results: Iterable[Value]) -> list[Symbol]:
    """The symbols that the results are made from, and themselves, each after its operands."""
    ordered: dict[Symbol, None] = {}
    # A stack takes the place of recursion, since a long sum is a deep graph.
    stack = [result for result in results if isinstance(result, Symbol)]
    while stack:
        waiting = [x for x in stack[-1].operands if isinstance(x, Symbol) and x not in ordered]
        if waiting:
            stack += waiting
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def as_value(operand: Operand) -> Value:
    """A number as an array, and anything else as it is."""
    return operand if isinstance(operand, Symbol) else np.asarray(operand)


def _as_array(operand: object) -> FloatArray:
    return np.asarray(operand, dtype=float)


def _is_number(operand: Operand, number: float) -> bool:
    return not isinstance(operand, Symbol) and np.ndim(operand) == 0 and bool(operand == number)


class SymbolicBackend(Backend):
    """The `Backend` on which expressions give symbols. `SYMBOLIC` is the one instance."""

    expit = staticmethod(partial(apply, kernels.expit))
    lgamma = staticmethod(partial(apply, kernels.lgamma))
    xlogy = staticmethod(partial(apply, kernels.x_log_y))
    negative = staticmethod(partial(multiply, -1))

    def __getattr__(self, name: str) -> Callable[..., Value]:
        return partial(apply, getattr(NUMPY, name))

    def number(self, value: object) -> Value:
        """A number, an array or a condition, as floats of the same shape."""
        if isinstance(value, Symbol):
            return apply(kernels.as_float, value)
        return _as_array(value)

    def softplus(self, x: Value) -> Value:
        """log(1 + exp(x)), elementwise and without overflow."""
        return apply(kernels.softplus, x)

    def dot(self, first: Value, second: Value) -> Value:
        """The inner product of two vectors."""
        if isinstance(first, Symbol) or isinstance(second, Symbol):
            return sum_elements(apply(np.multiply, first, second))
        return NUMPY.dot(first, second)

    def stack_broadcast(self, items: list[Value]) -> Value:
        """A vector of the items."""
        return concatenate(items)

    def item(self, vector: Value, index: Value) -> Value:
        """The item at each `index`. A group's parameter is found in one step."""
        is_parameter = isinstance(vector, Symbol) and vector.rows == 1
        is_column = isinstance(index, np.ndarray) and index.ndim == 3 and not np.isnan(index).any()
        if is_parameter and is_column:
            return record(kernels.gather, [vector, index], None, rows_of(index))
        items: Value = super().item(vector, index)
        return items


SYMBOLIC = SymbolicBackend()
