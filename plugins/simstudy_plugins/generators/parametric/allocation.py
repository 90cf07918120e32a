"""`randomize()`: allocation to treatment with the arms' sizes fixed, within strata and blocks."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from simstudy.expressions import DISTRIBUTIONS, whole_number
from simstudy.interfaces import BoolArray, FloatArray, InputError, IntArray
from simstudy_plugins.numerics.noise import Noise


def allocate(
    noise: Noise,
    noise_name: Hashable,
    p: FloatArray,
    values: FloatArray | None,
    strata: FloatArray | None,
    block: FloatArray | None,
) -> FloatArray:
    """Give each arm its fraction of each block of each stratum, `(replicates, n)`.

    `p` is the fraction treated, or a vector with that of every arm. A block is `block` successive
    units of a stratum, or else all of it. Its units are shuffled and then sampled systematically,
    so each unit's chance is exactly p, and an arm's size is within one of its expectation.
    """
    differs_by_unit = p.ndim > 0 and (p != p[..., :1]).any()
    if differs_by_unit and strata is None:
        raise InputError("randomize() needs one share for everyone in a stratum")

    # From here on, a position is one in the order of the strata.
    stratum = np.where(noise.is_padding, np.inf, 0.0 if strata is None else strata)
    unit_at = np.argsort(stratum, axis=1, kind="stable")
    block_start = _block_starts(np.take_along_axis(stratum, unit_at, axis=1), block)
    place_in_block = np.arange(noise.shape[1]) - block_start

    # Noise under 1 cannot carry a unit out of its block.
    shuffle = np.argsort(block_start + noise.uniform(noise_name), axis=1)
    unit_at = np.take_along_axis(unit_at, shuffle, axis=1)
    offset = np.take_along_axis(noise.uniform((noise_name, "start")), block_start, axis=1)

    def by_unit(by_position: FloatArray) -> FloatArray:
        reordered = np.empty(noise.shape)
        np.put_along_axis(reordered, unit_at, by_position, axis=1)
        return noise.padded(reordered)

    if p.ndim < 3 and values is None:
        # The units lie end to end, each of length p. Those that cover a whole number are treated.
        length = np.take_along_axis(np.broadcast_to(p, noise.shape), unit_at, axis=1)
        left_end = place_in_block * length + offset
        return by_unit(np.floor(left_end + length) - np.floor(left_end))

    # The units are evenly spaced from 0 to 1, and each arm takes its part of that interval.
    evenly_spaced = by_unit((place_in_block + offset) / _block_sizes(block_start))
    draw = DISTRIBUTIONS["randomize"].transform
    assert draw is not None
    return draw(evenly_spaced, p=p, values=values)


def _block_sizes(block_start: IntArray) -> IntArray:
    """For each position, the number of units in its block, `(replicates, n)`."""
    replicates, n = block_start.shape
    block = block_start + n * np.arange(replicates)[:, None]
    sizes: IntArray = np.bincount(block.ravel())[block]
    return sizes


def _block_starts(sorted_strata: FloatArray, block: FloatArray | None) -> IntArray:
    """For each position, the position at which its block begins, `(replicates, n)`."""
    position = np.arange(sorted_strata.shape[1])

    def latest(is_start: BoolArray) -> IntArray:
        return np.maximum.accumulate(np.where(is_start, position, 0), axis=1)

    stratum_start = latest(np.diff(sorted_strata, axis=1, prepend=np.nan) != 0)
    if block is None:
        return stratum_start
    return latest((position - stratum_start) % whole_number(block) == 0)
