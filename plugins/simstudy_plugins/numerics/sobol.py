"""Sobol's points, with Matoušek's (1998) linear scrambling and a digital shift.

They are the points of `scipy.stats.qmc.Sobol`, which takes longer to import than a small study
takes to run. A coordinate is a fraction of 30 binary digits, held as a whole number.
"""

from __future__ import annotations

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simstudy.interfaces import FloatArray

_Fractions = NDArray[np.uint32]

_DIGITS = 30
#: The value of each digit, from the first after the point.
_PLACES = np.uint32(1) << np.arange(_DIGITS, dtype=np.uint32)[::-1]
_TABLE = Path(__file__).with_name("sobol.txt")
_TABULATED_DIMENSIONS = 1111


def scrambled_sobol(dimensions: int, points: int, seed: int) -> FloatArray:
    """The first points of one scrambling, `(dimensions, points)`, strictly between 0 and 1."""
    rng = np.random.default_rng(seed).spawn(1)[0]
    fractions = _scrambled(min(dimensions, _TABULATED_DIMENSIONS), points, rng)
    # Further dimensions come from other scramblings, in a random order (Owen, 1998).
    while len(fractions) < dimensions:
        more = _scrambled(min(dimensions - len(fractions), _TABULATED_DIMENSIONS), points, rng)
        fractions = np.concatenate([fractions, rng.permutation(more, axis=1)])
    # Half of the last digit keeps a point off 0, whose normal quantile is -inf.
    uniform: FloatArray = np.add(fractions, 0.5, dtype=np.float64)
    uniform *= 2.0**-_DIGITS
    return uniform


def _scrambled(dimensions: int, points: int, rng: np.random.Generator) -> _Fractions:
    """The first points, `(dimensions, points)`, in the order of the Gray code."""
    doublings = (points - 1).bit_length()
    shift = rng.integers(2, size=(dimensions, _DIGITS), dtype=np.uint32) @ _PLACES[::-1]
    directions = _mixed(_direction_numbers(dimensions)[:, :doublings], rng)

    fractions = np.empty((dimensions, 2**doublings), dtype=np.uint32)
    fractions[:, 0] = shift
    for k in range(doublings):
        reflected = fractions[:, 2**k - 1 :: -1]
        np.bitwise_xor(reflected, directions[:, k, None], out=fractions[:, 2**k : 2 ** (k + 1)])
    return fractions[:, :points]


def _mixed(directions: _Fractions, rng: np.random.Generator) -> _Fractions:
    """Each digit plus a random choice of those before it, modulo 2: one choice a dimension."""
    coins = rng.integers(2, size=(len(directions), _DIGITS, _DIGITS), dtype=np.uint32)
    choices = (np.tril(coins, -1) @ _PLACES) | _PLACES
    digits = np.bitwise_count(directions[:, :, None] & choices[:, None, :]) % 2
    mixed: _Fractions = digits @ _PLACES
    return mixed


@lru_cache(maxsize=8)
def _direction_numbers(dimensions: int) -> _Fractions:
    """v_k = m_k / 2**k, `(dimensions, digits)`. In the first dimension every m_k is 1."""
    rows = [[1] * _DIGITS, *map(_odd_numbers, _table()[: dimensions - 1])]
    return np.array(rows, dtype=np.uint32) * _PLACES


def _odd_numbers(line: str) -> list[int]:
    """A dimension's m_k, from the first few by the recurrence of its polynomial."""
    polynomial, *m = map(int, line.split())
    degree = len(m)
    lags = [lag for lag in range(1, degree + 1) if polynomial >> (degree - lag) & 1]
    while len(m) < _DIGITS:
        following = m[-degree]
        for lag in lags:
            following ^= m[-lag] << lag
        m.append(following)
    return m


@cache
def _table() -> list[str]:
    lines = _TABLE.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]
