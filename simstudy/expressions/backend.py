"""The array operations that expressions are computed with, and their NumPy forms."""

from __future__ import annotations

import abc
import math
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from simstudy.data import FloatArray
from simstudy.expressions import functions

#: A NumPy array of floats or a PyTorch tensor, whichever the `Backend` in use makes. The two share
#: their operators but no static type, so a caller that knows which it has should annotate it.
ArrayOrTensor: TypeAlias = Any


class Backend(abc.ABC):
    """An array library, so that one formula serves both NumPy and PyTorch.

    It is `NUMPY` or `tensor_backend()`, and formulas call it `xp`, as in `xp.log(x)`. Both have the
    methods below, and `expit`, `logit`, `normal_cdf`, `normal_quantile`, `lgamma` and `xlogy`. Any
    other name is the library's own.
    """

    _library: ModuleType

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._library, name)

    @abc.abstractmethod
    def number(self, value: object) -> ArrayOrTensor:
        """A number or an array, as this library's array of floats of the same shape."""

    @abc.abstractmethod
    def softplus(self, x: ArrayOrTensor) -> ArrayOrTensor:
        """log(1 + exp(x)), elementwise and without overflow."""

    @abc.abstractmethod
    def dot(self, first: ArrayOrTensor, second: ArrayOrTensor) -> ArrayOrTensor:
        """The inner product over the first axis: from two of shape (p, ...) to (...)."""

    @abc.abstractmethod
    def stack_broadcast(self, items: list[ArrayOrTensor]) -> ArrayOrTensor:
        """A vector of p items, broadcast to one shape: (p, ...)."""

    def item(self, vector: ArrayOrTensor, index: ArrayOrTensor) -> ArrayOrTensor:
        """From a vector, (p, ...), the item at each `index`, or NaN where that is NaN: (...)."""
        items = math.nan
        for position in range(len(vector)):
            items = self.where(index == position, vector[position], items)
        return items


class NumPyBackend(Backend):
    """The `Backend` of NumPy arrays in double precision. `NUMPY` is the one instance."""

    _library = np

    expit = staticmethod(functions.expit)
    logit = staticmethod(functions.logit)
    normal_cdf = staticmethod(functions.normal_cdf)
    normal_quantile = staticmethod(functions.normal_quantile)
    lgamma = staticmethod(functions.special("gammaln"))

    def number(self, value: object) -> FloatArray:
        """A number or an array, as an array of floats of the same shape."""
        return np.asarray(value, dtype=float)

    def xlogy(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """x log(y), which is 0 where x is 0."""
        log_y: FloatArray = np.log(y)
        if np.isfinite(log_y).all():
            return x * log_y
        return functions.special("xlogy")(x, y)

    def softplus(self, x: FloatArray) -> FloatArray:
        """log(1 + exp(x)), elementwise and without overflow."""
        if x.ndim == 0 or not x.max(initial=0) < functions.LARGEST_EXPONENT:
            return np.logaddexp(0, x)
        # Where nothing overflows, this is several times as quick as `logaddexp`.
        values: FloatArray = np.exp(x)
        np.log1p(values, out=values)
        return values

    def dot(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """The inner product over the first axis: from two of shape (p, ...) to (...)."""
        # Data of shape (p, replicates, 1, n) and coefficients of shape (p, replicates, draws, 1)
        # make a matrix product, which is much quicker.
        for data, coefficients in ((first, second), (second, first)):
            if data.ndim == 4 and data.shape[2] == 1 and coefficients.shape[3] == 1:
                return coefficients[..., 0].transpose(1, 2, 0) @ data[:, :, 0].transpose(1, 0, 2)
        product: FloatArray = np.einsum("p...,p...->...", first, second)
        return product

    def stack_broadcast(self, items: list[FloatArray]) -> FloatArray:
        """A vector of p items, broadcast to one shape: (p, ...)."""
        return np.stack(np.broadcast_arrays(*items))


NUMPY = NumPyBackend()
