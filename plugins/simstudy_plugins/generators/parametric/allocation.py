"""`randomize()`: allocation to treatment with the arms' sizes fixed, within strata and blocks."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from simstudy.expressions import whole_number
from simstudy.interfaces import BoolArray, FloatArray, InputError, IntArray
from simstudy_plugins.numerics.noise import Noise


def allocate(
    noise: Noise,
    noise_name: Hashable,
    p: FloatArray,
    strata: FloatArray | None,
    block: FloatArray | None,
) -> FloatArray:
    """Treat a fraction `p` of each block of each stratum: 0 or 1, of shape `(replicates, n)`.

    A block is `block` successive units of a stratum, or else all of it. Its units are shuffled and
    laid end to end, each with length p, from a uniform start. Those that cover a whole number are
    treated. This is systematic sampling: each unit's chance is exactly p, and the number treated
    is within one of its expectation.
    """
    differs_by_unit = p.ndim > 0 and (p != p[..., :1]).any()
    if differs_by_unit and strata is None:
        raise InputError("randomize() needs one share for everyone in a stratum")

    # From here on, a position is one in the order of the strata.
    stratum = np.broadcast_to(0.0 if strata is None else strata, noise.shape)
    unit_at = np.argsort(stratum, axis=1, kind="stable")
    block_start = _block_starts(np.take_along_axis(stratum, unit_at, axis=1), block)
    place_in_block = np.arange(noise.shape[1]) - block_start

    # Noise under 1 cannot carry a unit out of its block.
    shuffle = np.argsort(block_start + noise.uniform(noise_name), axis=1)
    unit_at = np.take_along_axis(unit_at, shuffle, axis=1)

    length = np.take_along_axis(np.broadcast_to(p, noise.shape), unit_at, axis=1)
    offset = np.take_along_axis(noise.uniform((noise_name, "start")), block_start, axis=1)
    left_end = place_in_block * length + offset
    is_treated = np.floor(left_end + length) - np.floor(left_end)

    treatment = np.empty(noise.shape)
    np.put_along_axis(treatment, unit_at, is_treated, axis=1)
    return treatment


def _block_starts(sorted_strata: FloatArray, block: FloatArray | None) -> IntArray:
    """For each position, the position at which its block begins, `(replicates, n)`."""
    position = np.arange(sorted_strata.shape[1])

    def latest(is_start: BoolArray) -> IntArray:
        return np.maximum.accumulate(np.where(is_start, position, 0), axis=1)

    stratum_start = latest(np.diff(sorted_strata, axis=1, prepend=np.nan) != 0)
    if block is None:
        return stratum_start
    return latest((position - stratum_start) % whole_number(block) == 0)
