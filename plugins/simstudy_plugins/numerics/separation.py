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

#: The least and the greatest values that some numbers take in a set of rows.
_Extremes = tuple[FloatArray, FloatArray]


def describe_separation(likelihood: Likelihood, directions: Sequence[FloatArray]) -> str | None:
    """A message for one replicate, whose coefficients may run off in one of `directions`, `(p,)`.

    It names each term that separates by itself, or else the terms that do so together. It is None
    where the design has no names, or where they do not separate in those directions.
    """
    design, y = likelihood.design, likelihood.response[0]
    rows = np.full(len(y), True) if likelihood.weights is None else likelihood.weights[0] > 0
    greatest = 1 if likelihood.family == "logistic" else np.inf
    is_above_least, is_below_greatest = rows & (y > 0), rows & (y < greatest)
    if not is_above_least.any() or not is_below_greatest.any():
        return "separation: the response is the same in every row"
    if not design.names:
        return None

    above, below = design.term_extremes(is_above_least), design.term_extremes(is_below_greatest)
    alone = np.flatnonzero(_separates(above, below) | _separates(below, above))
    if len(alone):
        return _message(design.names, alone, "each")

    sds = np.array([design.term(index + 1)[0, rows].std() for index in range(len(design.names))])
    for direction in directions:
        slopes = design.term_coefficients(direction[None])[0, 1:]
        largest_first = np.argsort(-np.abs(slopes) * sds)
        partial_sum = np.zeros((1, len(y)))
        for count, index in enumerate(largest_first, start=1):
            partial_sum += slopes[index] * design.term(index + 1)
            above = _extremes(partial_sum, is_above_least)
            if _separates(above, _extremes(partial_sum, is_below_greatest)):
                return _message(design.names, np.sort(largest_first[:count]), "together")
    return None


def _extremes(values: FloatArray, rows: BoolArray) -> _Extremes:
    chosen = values[:, rows]
    return chosen.min(axis=1), chosen.max(axis=1)


def _separates(upper: _Extremes, lower: _Extremes) -> BoolArray:
    """Whether each number varies, and is no less in the `upper` rows than in the `lower` ones."""
    (upper_least, upper_greatest), (lower_least, lower_greatest) = upper, lower
    least = np.minimum(upper_least, lower_least)
    greatest = np.maximum(upper_greatest, lower_greatest)
    spread = greatest - least
    varies = spread > _TIED * np.maximum(np.abs(least), np.abs(greatest))
    is_separating: BoolArray = varies & (lower_greatest - upper_least <= _TIED * spread)
    return is_separating


def _message(names: tuple[str, ...], chosen: IntArray, adverb: str) -> str:
    listed = ", ".join(f'"{names[index]}"' for index in chosen[:_MOST_NAMES])
    if len(chosen) > _MOST_NAMES:
        listed += f" and {len(chosen) - _MOST_NAMES} more"
    verb = "predicts" if len(chosen) == 1 else f"{adverb} predict"
    return f"separation: {listed} {verb} some responses perfectly"
