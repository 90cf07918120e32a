"""`keep`: drawing rows until n of them meet the condition.

Only what the condition depends on is drawn for the rows that are screened. The rest is drawn for
the rows kept, so `randomize()` balances those.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from simstudy.interfaces import FloatArray, InputError, IntArray
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.draws import of_replicate
from simstudy_plugins.generators.parametric.worlds import World
from simstudy_plugins.numerics.noise import Noise

Key = TypeVar("Key", bound=Hashable)

_LEAST_ROWS_AT_ONCE = 256
_MOST_ROWS_AT_ONCE = 2**18
#: The search is given up after this many rows for each that has been found, and one more.
_MOST_ROWS_FOR_ONE = 1_000_000


class Screened(NamedTuple):
    """The rows kept: their `variables` so far, and the `noise` behind those, by name."""

    variables: dict[str, FloatArray]
    noise: dict[Hashable, FloatArray]


def screen(declaration: Declaration, noise: Noise, fixed: Mapping[str, FloatArray]) -> Screened:
    """The first n rows that each replicate keeps, where `noise.shape` is `(replicates, n)`."""
    replicates = []
    for position, generator in enumerate(noise.generators):
        its_fixed = {name: _as_block(value, position) for name, value in fixed.items()}
        replicates.append(_screen_one(declaration, generator, its_fixed, noise.shape[1]))
    return _joined(replicates, axis=-2)


def _as_block(value: FloatArray, position: int) -> FloatArray:
    """One replicate's fixed value, as that of a block of one."""
    return value if value.ndim == 0 else of_replicate(value, position)[..., None, :]


def _screen_one(
    declaration: Declaration,
    generator: np.random.Generator,
    fixed: Mapping[str, FloatArray],
    n: int,
) -> Screened:
    assert declaration.keep is not None
    rounds = []
    kept = screened = 0
    while kept < n:
        if screened > _MOST_ROWS_FOR_ONE * (kept + 1):
            raise InputError(f'"keep" holds for only {kept} of {screened:,} rows', "keep")
        rows_for_one = (screened + 2) / (kept + 1)
        rows = int(np.clip(rows_for_one * (n - kept), _LEAST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE))
        world = World(declaration, Noise([generator], rows), fixed)
        chosen = np.flatnonzero(world.is_kept(declaration.keep))[: n - kept]
        variables = {name: world[name] for name in declaration.causes_of_keeping}
        rounds.append(
            Screened(_in_rows(variables, chosen, rows), _in_rows(world.noise.by_name, chosen, rows))
        )
        kept += len(chosen)
        screened += rows
    return _joined(rounds, axis=-1)


def _in_rows(
    arrays: Mapping[Key, FloatArray], chosen: IntArray, rows: int
) -> dict[Key, FloatArray]:
    return {
        name: np.broadcast_to(values, (*values.shape[:-2], 1, rows))[..., chosen]
        for name, values in arrays.items()
    }


def _joined(parts: Sequence[Screened], axis: int) -> Screened:
    def join(arrays: Sequence[Mapping[Key, FloatArray]]) -> dict[Key, FloatArray]:
        return {name: np.concatenate([part[name] for part in arrays], axis) for name in arrays[0]}

    return Screened(join([part.variables for part in parts]), join([part.noise for part in parts]))
