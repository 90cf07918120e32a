"""The operations on arrays that NumPy has no one call for.

None picks its formula by looking at the whole array, so no element's rounding depends on another.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstudy.expressions import special
from simstudy.interfaces import AnyArray, BoolArray, FloatArray

#: The place of an element in a vector, or of a shorter vector.
Place = int | slice

#: A product of this many factors 1 + exp(x) is finite unless x averages over 35.
_FACTORS = 20

lgamma = special("gammaln")
digamma = special("digamma")


def trigamma(x: FloatArray) -> FloatArray:
    """The second derivative of `lgamma`."""
    return special("zeta")(2, x)


def as_float(is_true: AnyArray) -> FloatArray:
    """1 for true and 0 for false."""
    return np.asarray(is_true, dtype=float)


def expit(x: FloatArray) -> FloatArray:
    """1 / (1 + exp(-x)), in one array."""
    values: FloatArray = np.asarray(np.negative(x))
    np.exp(values, out=values)
    values += 1
    np.divide(1, values, out=values)
    return values


def softplus(x: FloatArray) -> FloatArray:
    """log(1 + exp(x)), which is x where the exponential overflows."""
    values: FloatArray = np.asarray(np.exp(x))
    np.log1p(values, out=values)
    if values.max() < np.inf:
        return values
    return np.where(values == np.inf, x, values)


def sum_softplus(x: FloatArray) -> FloatArray:
    """`sum_rows` of `softplus`, as the logarithms of products of 1 + exp(x), which are fewer."""
    factors: FloatArray = np.exp(x)
    factors += 1
    *others, rows = factors.shape
    whole = rows - rows % _FACTORS
    products = factors[..., :whole].reshape(*others, _FACTORS, -1).prod(axis=-2)
    total = sum_rows(np.log(products))
    total += np.log(factors[..., whole:].prod(axis=-1, keepdims=True))
    has_overflowed = total[..., 0] == np.inf
    if has_overflowed.any():
        total[has_overflowed] = sum_rows(softplus(x[has_overflowed]))
    return total


def x_log_y(x: FloatArray, y: FloatArray) -> FloatArray:
    """x log(y), which is 0 where both are 0."""
    return _zero_at_origin(x * np.log(y), x, y)


def x_over_y(x: FloatArray, y: FloatArray) -> FloatArray:
    """x / y, which is 0 where both are 0."""
    return _zero_at_origin(x / y, x, y)


def _zero_at_origin(values: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    if np.isnan(values).any():
        return np.where((x == 0) & (y == 0), 0, values)
    return values


def log_indicator(x: FloatArray, *, holds: Callable[[FloatArray], BoolArray]) -> FloatArray:
    """0 where a condition holds, and minus infinity elsewhere."""
    return np.where(holds(x), 0.0, -np.inf)


def sum_rows(values: FloatArray) -> FloatArray:
    """From `(..., rows)` to `(..., 1)`."""
    total: FloatArray = np.add.reduce(values, axis=-1, keepdims=True)
    return total


def sum_elements(vector: FloatArray) -> FloatArray:
    """From `(p, ...)` to `(...)`, adding the elements in their order."""
    # NumPy adds a lone column in pairs, which would round a block of one differently.
    if vector.size == len(vector):
        return vector.cumsum(axis=0)[-1:].reshape(vector.shape[1:])
    total: FloatArray = np.add.reduce(vector, axis=0)
    return total


def part(vector: FloatArray, *, place: Place) -> FloatArray:
    """An element of a vector, or a run of them."""
    return vector[place]


def assemble(*parts: FloatArray, places: tuple[Place, ...], length: int) -> FloatArray:
    """A vector of zeros, with each part added at its place."""
    shape = map(max, (1, 1, 1), *[values.shape[-3:] for values in parts if values.ndim])
    vector = np.zeros((length, *shape))
    for values, place in zip(parts, places):
        vector[place] += values
    return vector


def predict(coefficients: FloatArray, design: FloatArray) -> FloatArray:
    """X b, `(replicates, draws, rows)`, for the vector b and X' as `(replicates, p, rows)`."""
    by_replicate = coefficients[..., 0].transpose(1, 0, 2)
    if by_replicate.shape[-1] > design.shape[-1]:
        # NumPy is quickest along the axis that is last in memory, so that should be the longer.
        return (design.mT @ by_replicate).mT
    return np.ascontiguousarray(by_replicate.mT) @ design


def cross_product(values: FloatArray, design: FloatArray) -> FloatArray:
    """The vector X'v, which is the transpose of `predict`."""
    return np.ascontiguousarray((values @ design.mT).transpose(2, 0, 1))[..., None]


def gather(vector: FloatArray, index: FloatArray) -> FloatArray:
    """Each row's element of a vector, `(replicates, draws, rows)`."""
    by_draw = vector[..., 0].transpose(1, 2, 0)
    return np.take_along_axis(by_draw, index.astype(np.intp), axis=2)


def scatter(values: FloatArray, index: FloatArray, *, length: int) -> FloatArray:
    """The vector of sums over the rows of each index, which is the transpose of `gather`."""
    replicates, draws, rows = np.broadcast_shapes(values.shape, index.shape)
    count = replicates * draws
    bins = index.astype(np.intp) * count + np.arange(count).reshape(replicates, draws, 1)
    weights = np.broadcast_to(values, (replicates, draws, rows))
    sums = np.bincount(bins.ravel(), weights.ravel(), length * count)
    return as_float(sums).reshape(length, replicates, draws, 1)
