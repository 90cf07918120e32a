"""Which terms separate the responses of a logistic or Poisson regression.

A number v for each row separates them if, for some c, v >= c wherever the response is above its
least possible value, and v <= c wherever it is below its greatest (Albert and Anderson, 1984).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.newton import Likelihood

#: Values this close, as a fraction of their range, are tied but for rounding.
_TIED = 1e-7
_MOST_NAMES = 5


def describe_separation(likelihood: Likelihood, directions: Sequence[FloatArray]) -> str | None:
    """A message for one replicate, whose coefficients may run off in one of `directions`, `(p,)`.

    It names each term that separates by itself, or else the terms that do so together. It is None
    where the design has no names, or where they do not separate in those directions.
    """
    design, y = likelihood.design, likelihood.response[0]
    rows = np.full(len(y), True) if likelihood.weights is None else likelihood.weights[0] > 0
    greatest = 1 if likelihood.family == "logistic" else np.inf
    is_above_least, is_below_greatest = y[rows] > 0, y[rows] < greatest
    if not is_above_least.any() or not is_below_greatest.any():
        return "separation: the response is the same in every row"
    if not design.names:
        return None

    def separates(values: FloatArray) -> BoolArray:
        """Whether each row of `values`, `(k, n)`, does."""
        spread = np.ptp(values, axis=1)
        varies = spread > _TIED * np.abs(values).max(axis=1)
        overlap = values[:, is_below_greatest].max(axis=1) - values[:, is_above_least].min(axis=1)
        is_separating: BoolArray = varies & (overlap <= _TIED * spread)
        return is_separating

    terms = design.centred_terms()[0][:, rows]
    alone = np.flatnonzero(separates(terms) | separates(-terms))
    if len(alone):
        return _message(design.names, alone, "each")

    for direction in directions:
        slopes = (direction @ design.transform[0])[1:]
        largest_first = np.argsort(-np.abs(slopes) * terms.std(axis=1))
        partial_sums = np.cumsum(slopes[largest_first, None] * terms[largest_first], axis=0)
        enough = np.flatnonzero(separates(partial_sums))
        if len(enough):
            return _message(design.names, np.sort(largest_first[: enough[0] + 1]), "together")
    return None


def _message(names: tuple[str, ...], chosen: IntArray, adverb: str) -> str:
    listed = ", ".join(f'"{names[index]}"' for index in chosen[:_MOST_NAMES])
    if len(chosen) > _MOST_NAMES:
        listed += f" and {len(chosen) - _MOST_NAMES} more"
    verb = "predicts" if len(chosen) == 1 else f"{adverb} predict"
    return f"separation: {listed} {verb} some responses perfectly"
