"""A model's parameters, and the coordinates in which each is fitted."""

from __future__ import annotations

import math
from typing import Literal

import attrs
import numpy as np

from simstudy.expressions import NUMPY, ArrayOrTensor, Backend
from simstudy.interfaces import BoolArray, FloatArray

Representation = Literal["identity", "log", "logit"]

#: A search starts this far off centre, since a point of symmetry may be a saddle.
_OFF_CENTRE = 0.01


@attrs.frozen
class Parameter:
    """One parameter, which may be a vector. Its value is a function of its coordinates x:

        identity    x
        log         origin + exp(x)
        logit       origin + length * expit(x)

    Attributes:
        name: Its name under `priors`.
        span: Its coordinates' place in a point.
        is_vector: Whether expressions see a vector, even one of length 1.
        low: The lower end of the prior's support, which may be infinite.
        high: The upper end.
        representation: Which of the three functions applies.
    """

    name: str
    span: slice
    is_vector: bool
    low: float
    high: float
    representation: Representation

    @property
    def labels(self) -> list[str]:
        """A name for each coordinate, such as `b[0]`."""
        if not self.is_vector:
            return [self.name]
        return [f"{self.name}[{index}]" for index in range(self.span.stop - self.span.start)]

    @property
    def place(self) -> int | slice:
        """The index that takes its coordinates from a point: a vector's span, or one position."""
        return self.span if self.is_vector else self.span.start

    def is_inside(self, value: FloatArray) -> BoolArray:
        """Whether each value is strictly between the bounds."""
        return (value > self.low) & (value < self.high)

    @property
    def is_bounded(self) -> bool:
        """Whether the prior's support is less than the real line."""
        return self.low > -math.inf or self.high < math.inf

    @property
    def origin(self) -> float:
        """The lower bound, or 0 if there is none."""
        return self.low if self.low > -math.inf else 0.0

    @property
    def length(self) -> float:
        """The distance from the origin to the upper bound, or to 1 if there is none."""
        top = self.high if self.high < math.inf else 1.0
        return top - self.origin

    def value_at(self, x: ArrayOrTensor, xp: Backend = NUMPY) -> ArrayOrTensor:
        """The parameter's value at coordinates `x`, in their shape."""
        if self.representation == "log":
            return self.origin + xp.exp(x)
        if self.representation == "logit":
            return self.origin + self.length * xp.expit(x)
        return x

    def log_jacobian(self, x: ArrayOrTensor, xp: Backend) -> ArrayOrTensor:
        """log |d value / dx| for the log or the logit, in the shape of `x`."""
        if self.representation == "log":
            return x
        return math.log(self.length) - xp.softplus(x) - xp.softplus(-x)

    def coordinates_of(self, value: FloatArray) -> FloatArray:
        """The inverse of `value_at`."""
        if self.representation == "log":
            return np.log(value - self.origin)
        if self.representation == "logit":
            log_odds: FloatArray = NUMPY.logit((value - self.origin) / self.length)
            return log_odds
        return value

    @property
    def start(self) -> float:
        """The coordinate of a value well inside the support, at which a search can start."""
        if self.high < math.inf or self.representation == "logit":
            value = self.origin + (0.5 + _OFF_CENTRE) * self.length
        elif self.low > -math.inf or self.representation == "log":
            value = self.origin + (1 + _OFF_CENTRE)
        else:
            value = _OFF_CENTRE
        return float(self.coordinates_of(np.array(value)))


def default_representation(low: float, high: float) -> Representation:
    """The one that maps the real line onto a support."""
    if high < math.inf:
        return "logit"
    return "log" if low > -math.inf else "identity"
