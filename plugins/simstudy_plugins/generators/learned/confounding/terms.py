"""Curves, steps and products of the encoded columns, and sums of them.

Inputs are `(..., inputs, n)`, as `ColumnEncoder` writes them. Knots are fixed normal scores, so a
term holds no value of the table.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.network import Float32Array


class Ramp(NamedTuple):
    """An input, held between two limits: a line, a hinge, or if they are close a step."""

    input: int
    low: float = -math.inf
    high: float = math.inf

    def at(self, inputs: Float32Array) -> Float32Array:
        """Its values, `(..., n)`. They are 0 below `low`, or if there is none, above `high`."""
        x = inputs[..., self.input, :]
        if math.isfinite(self.low):
            x = x.clip(self.low, self.high) - np.float32(self.low)
        elif math.isfinite(self.high):
            x = x.clip(max=self.high) - np.float32(self.high)
        return x


#: A product of ramps. The empty one is the intercept.
Term: TypeAlias = tuple[Ramp, ...]
#: A sum of terms, each with its coefficient.
Combination: TypeAlias = Mapping[Term, float]


def term_values(term: Term, inputs: Float32Array) -> Float32Array:
    """A term's values, `(..., n)`."""
    if not term:
        return np.ones_like(inputs, shape=(*inputs.shape[:-2], inputs.shape[-1]))
    values = term[0].at(inputs)
    for ramp in term[1:]:
        values = values * ramp.at(inputs)
    return values


def term_matrix(terms: Sequence[Term], inputs: Float32Array) -> Float32Array:
    """The terms in one table: from `(inputs, n)` to `(terms, n)`."""
    matrix = np.empty_like(inputs, shape=(len(terms), inputs.shape[-1]), order="C")
    for row, term in zip(matrix, terms):
        row[:] = term_values(term, inputs)
    return matrix


def combination_values(combination: Combination, inputs: Float32Array) -> FloatArray:
    """A sum of terms, `(..., n)`."""
    total = np.zeros_like(inputs, shape=(*inputs.shape[:-2], inputs.shape[-1]))
    for term, coefficient in combination.items():
        total += np.float32(coefficient) * term_values(term, inputs)
    return total.astype(float)


@attrs.frozen(eq=False)
class Correction:
    """What is added to a model's score, or to its linear predictor.

    Attributes:
        combination: A sum of terms.
        limits: The sum is held within these, which span its values in the table. A product could
            otherwise be huge for covariates that were never seen together.
    """

    combination: Combination
    limits: tuple[float, float]

    def at(self, inputs: Float32Array) -> FloatArray:
        """Its values, `(..., n)`."""
        return combination_values(self.combination, inputs).clip(*self.limits)

    def to_stored(self) -> dict[str, Any]:
        """Its facts in a stored fit. JSON has no infinity, so a ramp lists its finite limits."""
        terms = [
            [{key: x for key, x in ramp._asdict().items() if math.isfinite(x)} for ramp in term]
            for term in self.combination
        ]
        coefficients = list(self.combination.values())
        return {"terms": terms, "coefficients": coefficients, "limits": list(self.limits)}

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any]) -> Correction:
        """The inverse of `to_stored`."""
        terms = [tuple(Ramp(**fields) for fields in term) for term in facts["terms"]]
        return cls(dict(zip(terms, facts["coefficients"])), tuple(facts["limits"]))
